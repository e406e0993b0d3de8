"""File locks. The kernel drops them when their holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from weakref import WeakSet

from worker.runtime.embedded.folders import open_private

_open_files: WeakSet[FileIO] = WeakSet()


def _close_inherited() -> None:
    # A forked child shares its parent's locks, and would hold them after the parent's death.
    for file in list(_open_files):
        file.close()


os.register_at_fork(after_in_child=_close_inherited)


def acquire(path: Path, operation: int = fcntl.LOCK_EX) -> FileIO:
    """The lock lasts until the file is closed, here and in any program it was passed to."""
    file = open_private(path, "a")
    _open_files.add(file)
    try:
        fcntl.flock(file, operation)
    except BaseException:
        file.close()
        raise
    return file


@contextmanager
def holding(path: Path) -> Iterator[FileIO]:
    with acquire(path) as file:
        try:
            yield file
        finally:
            release(file)


def release(file: FileIO) -> None:
    """Unlock at once, even if a child that was forked a moment ago still has the file open."""
    if not file.closed:
        fcntl.flock(file, fcntl.LOCK_UN)
        file.close()


def is_held(path: Path) -> bool:
    try:
        release(acquire(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
    except BlockingIOError:
        return True
    return False

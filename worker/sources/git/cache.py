"""This machine's clones, each in a folder of its own, within a limit on their size together."""

import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from worker import limits
from worker.errors import PassingError
from worker.settings import PREFIX, Settings

LOCK, URL, PACKS = "lock", "url", "objects/pack"
_DOOMED = ".doomed"
_SMALL_FILES = 48 * 1024  # what a clone takes besides its packs
_SPARE_BYTES = 64 * limits.MIB  # the embedded Postgres may be on the same disk


class Cache:
    def __init__(self, settings: Settings) -> None:
        self.root = settings.data_folder / "clones"
        self.limit = int(settings.cache_gb * 1e9)
        self.silence_seconds = settings.request_seconds  # after which a fetch must be frozen

    def folder(self, url: str) -> Path:
        """Nothing of a URL becomes a path, since a commit may have chosen it."""
        return self.root / hashlib.sha256(url.encode()).hexdigest()[:32]

    def urls(self) -> list[str]:
        found = []
        for folder in self._folders():
            with suppress(OSError):
                found.append((folder / URL).read_text(errors="replace"))
        return found

    def drop(self, url: str, *, unless_used: bool = False) -> None:
        """Whoever is using it starts again."""
        with unless_in_use(self.folder(url)) as is_free:
            if is_free or not unless_used:
                discard(self.folder(url))

    def make_room(self, own: Path, needed: int) -> None:
        """Drops the clones that were used least, until `own` can hold so many bytes."""
        sizes = {folder: size_of(folder) for folder in self._folders() if folder != own}
        for folder in sorted(sizes, key=_last_used):
            if sum(sizes.values()) + needed <= self.limit and self._has_disk():
                return
            with unless_in_use(folder) as is_free:
                if is_free:
                    discard(folder)
                    del sizes[folder]
        if not self._has_disk():
            raise PassingError(f"The disk that holds {self.root} is full. Free some of it.")
        if sum(sizes.values()) + needed > self.limit:
            raise PassingError(
                f"The cache is full of clones that are in use. Wait, or raise {PREFIX}CACHE_GB."
            )

    def _has_disk(self) -> bool:
        return shutil.disk_usage(self.root).free > _SPARE_BYTES

    def _folders(self) -> list[Path]:
        try:
            return [Path(entry) for entry in os.scandir(self.root) if entry.is_dir()]
        except OSError:
            return []


def size_of(folder: Path) -> int:
    size = _SMALL_FILES
    with suppress(OSError):
        for entry in os.scandir(folder / PACKS):
            with suppress(OSError):
                size += entry.stat().st_size
    return size


def discard(folder: Path) -> None:
    """Renames it first, so that no one meets half a clone. What a kill leaves goes first."""
    doomed = folder.with_name(uuid.uuid4().hex + _DOOMED)
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(doomed), ignore_errors=True)


@contextmanager
def unless_in_use(folder: Path) -> Iterator[bool]:
    """Gives True if no one else has the clone open, and then keeps them out."""
    try:
        lock = (folder / LOCK).open("rb")
    except OSError:
        yield True
        return
    with lock:
        yield try_lock(lock.fileno(), fcntl.LOCK_EX)


def try_lock(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _last_used(folder: Path) -> float:
    with suppress(OSError):
        return 0 if folder.name.endswith(_DOOMED) else (folder / LOCK).stat().st_mtime
    return 0

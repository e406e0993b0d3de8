"""Folders and files with the modes that they need, whatever the umask."""

import os
import stat
from contextlib import suppress
from io import FileIO
from pathlib import Path

from worker.errors import ServiceError

APPLICATION = "gitiles-ingest"


def make_folders(path: Path, mode: int) -> None:
    """Create what is missing of a path. Folders that exist keep their modes."""
    for folder in (*reversed(path.parents), path):
        if not folder.exists():
            with suppress(FileExistsError):
                folder.mkdir(mode)
                folder.chmod(mode)


def make_private(path: Path) -> None:
    """Leave a folder at this path that only this user can enter."""
    refuse_planted(path)
    make_folders(path, 0o700)
    status = path.stat()
    if {status.st_uid, path.lstat().st_uid} != {os.geteuid()}:
        raise ServiceError(
            f"{path} belongs to another user. "
            "Run as that user, or set GITILES_INGEST_HOME to a folder of your own."
        )
    if stat.S_IMODE(status.st_mode) != 0o700:
        path.chmod(0o700)


def refuse_planted(path: Path) -> None:
    """Whoever made a folder first in a place like /tmp could swap all that is below it."""
    for folder in (path, *path.parents):
        with suppress(FileNotFoundError):
            foreign = folder.lstat().st_uid not in (0, os.geteuid())
            if foreign and folder.parent.stat().st_mode & stat.S_IWOTH:
                raise ServiceError(
                    f"{folder} belongs to another user, in a place where anyone can write. "
                    "Set GITILES_INGEST_HOME and XDG_CACHE_HOME to folders of your own."
                )


def open_private(path: Path, mode: str) -> FileIO:
    file = FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
    if stat.S_IMODE(os.fstat(file.fileno()).st_mode) != 0o600:
        os.fchmod(file.fileno(), 0o600)
    return file


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

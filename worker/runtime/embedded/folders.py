"""Folders and files with the modes that they need, and short paths to the sockets in them."""

import os
import re
import socket
import stat
import tempfile
from contextlib import suppress
from io import FileIO
from pathlib import Path

from worker.errors import ServiceError

APPLICATION = "gitiles-ingest"


# A socket's path holds 103 bytes on macOS; this leaves room for what is below the folder.
_USABLE = re.compile(r"[A-Za-z0-9_./-]{1,78}")
_RECORD = "shortcut"
_LINK = "servers"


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


def short_path(folder: Path) -> Path:
    """The folder's own path if that will do, or else a link to it from a private place."""
    if _USABLE.fullmatch(str(folder)):
        return folder
    # The recorded place comes first, so that addresses stay the same from run to run.
    place = _recorded(folder)
    if place is None or not _link(place, folder):
        place = _new_place()
        (place / _LINK).symlink_to(folder)
        with open_private(folder / _RECORD, "w") as record:
            record.write(bytes(place))
    return place / _LINK


def remove_short_path(folder: Path) -> None:
    place = _recorded(folder)
    with suppress(OSError):
        if place and _is_private(place) and (place / _LINK).readlink() == folder:
            (place / _LINK).unlink()
            place.rmdir()


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:
            return True  # Its queue of connections is full.
        except (FileNotFoundError, ConnectionRefusedError):
            return False
    return True


def _recorded(folder: Path) -> Path | None:
    try:
        text = (folder / _RECORD).read_text(errors="replace")
    except FileNotFoundError:
        return None
    return Path(text) if _USABLE.fullmatch(text) else None


def _link(place: Path, folder: Path) -> bool:
    """False if the place was taken meanwhile, by another user or by a copy of this home."""
    try:
        with suppress(FileExistsError):
            place.mkdir(0o700)
            place.chmod(0o700)
        if not _is_private(place):
            return False
        with suppress(FileExistsError):
            (place / _LINK).symlink_to(folder)
        return (place / _LINK).readlink() == folder
    except OSError:
        return False


def _new_place() -> Path:
    parent = os.environ.get("TMPDIR", "")
    example = f"{parent}/{APPLICATION}-12345678/{_LINK}"
    if not (parent.startswith("/") and _USABLE.fullmatch(example) and os.access(parent, os.W_OK)):
        parent = "/tmp"
    place = Path(tempfile.mkdtemp(prefix=f"{APPLICATION}-", dir=parent))
    place.chmod(0o700)
    return place


def _is_private(place: Path) -> bool:
    status = place.lstat()
    is_own_folder = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    return is_own_folder and not status.st_mode & 0o077

"""Puts a backup in the place of an earlier one of the same database, and of no other file."""

import fcntl
import glob
import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import IO

import msgspec

from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.runtime.backup.layout import END_OF_ROWS, START, Header
from worker.runtime.embedded.folders import sync
from worker.settings import PREFIX

_COMMITS = b"COPY ingest.commits ("
_STORED_THEN = "SELECT true FROM ingest.commits WHERE sha = %(sha)s AND ingested_at = %(at)s"


def require_earlier_backup(tx: Transaction, file: Path, now: Header) -> None:
    """Refuses a file whose loss the new backup would not make up for."""
    if not (file.is_file() and file.stat().st_size):
        return
    with (
        suppress(EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError),
        gzip.open(file) as lines,
    ):
        if lines.readline(len(START)) == START:
            then = msgspec.json.decode(lines.readline(), type=Header)
            is_same = then.database == now.database and then.cursor <= now.cursor
            if is_same or _has_newest_commit(tx, io.BufferedReader(lines)):
                return
    raise UsageError(
        f"{file} is not an earlier backup of this database, so it was left as it is. Check "
        f"{PREFIX}DATABASE_URL and {PREFIX}HOME, name another file, or add --force to replace it."
    )


def _has_newest_commit(tx: Transaction, script: Iterator[bytes]) -> bool:
    """For a database that was restored or moved since, and a backup that does not name its own.

    Only a database that goes on from the backup has stored that commit at the same microsecond.
    """
    statement = next((line for line in script if line.startswith(_COMMITS)), b"")
    names = statement.removeprefix(_COMMITS).partition(b")")[0].decode().split(", ")
    rows = takewhile(END_OF_ROWS.__ne__, script)
    commits = (dict(zip(names, row.rstrip(b"\n").split(b"\t"), strict=False)) for row in rows)
    times = ((commit.get("ingested_at", b""), commit.get("sha", b"")) for commit in commits)
    at, sha = max(times, default=(b"", b""))  # written in UTC, so they sort as text
    return bool(sha and tx.value(_STORED_THEN, sha=sha.decode(), at=at.decode()))


@contextmanager
def replacing(file: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """A file is replaced only once the new one is whole and on the disk."""
    if not isinstance(file, Path):
        yield file
        file.flush()
    elif file.exists() and not file.is_file():  # a pipe or a device
        with file.open("wb") as stream:
            yield stream
    else:
        file = file.resolve()
        _delete_abandoned_drafts(file)
        descriptor, name = tempfile.mkstemp(".partial", f"{file.name}.", file.parent)
        try:
            with os.fdopen(descriptor, "wb") as draft:
                fcntl.flock(draft, fcntl.LOCK_EX)
                yield draft
                draft.flush()
                os.fsync(descriptor)
                Path(name).replace(file)
            sync(file.parent)
        finally:
            Path(name).unlink(missing_ok=True)


def _delete_abandoned_drafts(file: Path) -> None:
    """Those of backups that were killed. One that still runs holds a lock on its own."""
    for path in file.parent.glob(f"{glob.escape(file.name)}.{'[a-z0-9_]' * 8}.partial"):
        with suppress(OSError), path.open("r+b") as draft:
            fcntl.flock(draft, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()

"""Writes a backup, as of one moment, in the place of an earlier one and of no other file."""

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
import psycopg

from worker.db import schema
from worker.db.connection import OUTAGES, Database, Transaction
from worker.errors import ServiceError, UsageError
from worker.runtime.backup import layout, programs
from worker.runtime.backup.layout import END, END_OF_ROWS, START, Header
from worker.runtime.embedded.folders import sync
from worker.settings import PREFIX
from worker.text import first_line

_BUFFER_BYTES = 1 << 20
_SKIP = "To leave them out, add --skip-other-schemas."

# A restore makes the schema anew, so the last part tells a restored copy from its original.
_STATE = """
SELECT concat_ws('/', system_identifier, d.oid, 'ingest'::regnamespace::oid), cursor, commits
FROM pg_control_system(), pg_database d, ingest.feed_counter WHERE datname = current_database()
"""

_COMMITS = b"COPY ingest.commits ("
_STORED_THEN = "SELECT true FROM ingest.commits WHERE sha = %(sha)s AND ingested_at = %(at)s"


def back_up(
    database: Database,
    url: str,
    file: Path | IO[bytes],
    *,
    other_schemas: bool,
    force: bool = False,
) -> int:
    """Returns the number of commits. With `force`, any file is replaced."""
    try:
        with database.transaction() as tx:
            tx.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            layout.prepare(tx)
            if (revision := schema.revision(tx)) is None:
                raise UsageError("The database has no schema yet, so there is nothing to back up.")
            if others := layout.other_objects(tx) if other_schemas else []:
                # pg_dump would leave its settings, such as an empty search path, in the pool.
                tx.driver.require_direct(f"back up your own objects, such as {others[0]},", _SKIP)
            [(identity, cursor, commits)] = tx.rows(_STATE)
            header = Header(revision, layout.indexes(tx), identity, cursor)
            if isinstance(file, Path) and not force:
                require_earlier_backup(tx, file, header)
            with (
                replacing(file) as raw,
                gzip.GzipFile("", "wb", 1, raw) as packed,
                io.BufferedWriter(packed, _BUFFER_BYTES) as output,
            ):
                output.write(START + msgspec.json.encode(header) + b"\n")
                _write_tables(tx, output)
                if others:
                    _write_other_schemas(tx, url, output, others[0])
                output.write(END)
            return int(commits)
    except OUTAGES:
        raise
    except psycopg.Error as error:
        raise ServiceError(
            f"Cannot back up: {first_line(error)}. "
            f"Check that the role in {PREFIX}DATABASE_URL owns the schema."
        ) from None
    except OSError as error:
        raise ServiceError(
            f"Cannot write the backup: {error.strerror}. Check its folder, and the free space."
        ) from None


def _write_tables(tx: Transaction, output: IO[bytes]) -> None:
    tables = layout.tables(tx)
    tx.driver.execute(f"LOCK {', '.join(tables)} IN ACCESS SHARE MODE".encode())
    for table, columns in tables.items():
        output.write(f"COPY {table} ({columns}) FROM stdin;\n".encode())
        statement = f"COPY {table} ({columns}) TO STDOUT".encode()
        with tx.driver.cursor() as cursor, cursor.copy(statement) as rows:
            output.writelines(rows)
        output.write(END_OF_ROWS)
    output.writelines(f"{statement}\n".encode() for statement in layout.sequences(tx))


def _write_other_schemas(tx: Transaction, url: str, output: IO[bytes], example: str) -> None:
    try:
        output.writelines(programs.dump_other_schemas(url, tx.value("SELECT pg_export_snapshot()")))
    except ServiceError as error:
        raise ServiceError(
            f"Cannot back up your own objects, such as {example}: {error} {_SKIP}"
        ) from None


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

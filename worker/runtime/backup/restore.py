"""Loads a backup into an empty database, in one transaction."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import msgspec
import psycopg

from worker.db import schema
from worker.db.connection import OUTAGES, Database, Transaction
from worker.errors import PermanentError, UsageError
from worker.runtime.backup import layout, programs
from worker.runtime.backup.layout import END, END_OF_ROWS, START, Header
from worker.settings import PREFIX
from worker.text import first_line

_BUFFER_BYTES, _PIECE_BYTES = 1 << 20, 8 << 20
_COPY = re.compile(rb"COPY .+ FROM stdin;\n")
# What pg_dump 18 writes for psql, or for servers newer than 15.
_NOT_PORTABLE = re.compile(rb"\\(?:un)?restrict \w+\n|SET transaction_timeout = 0;\n")
_DROP = "DROP SCHEMA IF EXISTS git, ingest CASCADE"

# A reader may hold a cursor that was given out after the backup, or after an earlier restore of
# it. None runs ahead of the clock's microseconds; the margin is for a clock that is wrong.
_SKIP_CURSORS = """
UPDATE ingest.feed_counter
SET cursor = greatest(cursor + 1e9, extract(epoch FROM clock_timestamp()) * 1e6)
"""


@dataclass(frozen=True)
class Restored:
    commits: int
    revision: str  # the backup's
    warnings: list[str]


def restore(database: Database, file: io.BufferedReader) -> Restored:
    try:
        header, script = _open(file)
        with database.transaction() as tx:
            tx.driver.require_direct("restore")  # what pg_dump writes sets up its session
            layout.prepare(tx)
            schema.take_turn(tx)
            _clear(tx)
            schema.migrate_tables(tx, header.revision)
            standard = _load_tables(tx, script)
            schema.upgrade(tx)
            _run_script(tx, script)  # people's own objects, which need today's views and functions
            warnings = _add_indexes(tx, header, standard)
            tx.run(_SKIP_CURSORS)
            commits = tx.value("SELECT commits FROM ingest.feed_counter")
        return Restored(commits, header.revision, warnings)
    except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError):
        raise PermanentError(
            "The backup is cut off or damaged, so nothing was changed. Copy it again, "
            "or restore another."
        ) from None
    except OUTAGES:
        raise
    except (psycopg.Error, OSError) as error:
        raise PermanentError(
            f"Cannot restore, so nothing was changed: {first_line(error)}. Check that the file "
            f"is whole, and that the role in {PREFIX}DATABASE_URL owns the database."
        ) from None


def _open(file: io.BufferedReader) -> tuple[Header, Iterator[bytes]]:
    header, start = None, file.peek(64)
    if start.startswith(b"\x1f\x8b"):
        lines = io.BufferedReader(gzip.GzipFile(fileobj=file), _BUFFER_BYTES)
        if lines.readline(len(START)) == START:
            header, script = msgspec.json.decode(lines.readline(), type=Header), _to_end(lines)
    elif start.startswith(b"PGDMP") and (path := Path(str(file.name))).is_file():
        revision, script = programs.archive_revision(path), programs.archive_script(path)
        header = Header(revision) if revision else None
    if header is None:
        raise UsageError(
            "The file is no backup of gitiles-ingest, so nothing was changed. Name a file that "
            "`gitiles-ingest db backup` or `pg_dump --format=custom` wrote, as it was written."
        )
    if header.revision not in schema.REVISIONS:
        raise UsageError(
            f"The backup is too new ({header.revision}; this version knows up to "
            f"{schema.REVISIONS[-1]}), so nothing was changed. Upgrade gitiles-ingest."
        )
    return header, script


def _to_end(lines: Iterable[bytes]) -> Iterator[bytes]:
    """A backup to a pipe that failed half way is whole as gzip, so the last line decides."""
    line = b""
    for line in lines:
        yield line
    if line != END:
        raise EOFError


def _clear(tx: Transaction) -> None:
    """Any command gives an embedded database its schema, so a new schema counts as empty."""
    if others := layout.other_objects(tx):
        raise _in_use(f"it is not empty: it has {others[0]}")
    if (revision := schema.revision(tx)) is None:
        return
    # Without a lock, so that a mistaken restore does not hold up a cluster that is in use.
    if tx.value("SELECT EXISTS (TABLE ingest.repositories) OR EXISTS (TABLE ingest.commits)"):
        raise _in_use("it is not empty")
    if tx.value("SELECT true FROM ingest.processes WHERE expires_at > now()"):
        raise _in_use("a worker or a scheduler is using it")
    tx.run(f"LOCK {', '.join(layout.tables(tx))}")
    _run(tx, "DELETE FROM ingest.processes", "DELETE FROM ingest.time_marks")
    found = _row_counts(tx)
    tx.run(_DROP)
    schema.migrate_tables(tx, revision)
    for table, _ in sorted(found - _row_counts(tx)):  # migrations write some rows themselves
        raise _in_use(f"it is not empty: {table} has rows")
    tx.run(_DROP)


def _row_counts(tx: Transaction) -> set[tuple[str, int]]:
    return {(table, tx.value(f"SELECT count(*) FROM {table}")) for table in layout.tables(tx)}


def _in_use(cause: str) -> UsageError:
    return UsageError(
        f"Cannot restore into this database, since {cause}. Name a new database in "
        f"{PREFIX}DATABASE_URL, or for the embedded one a new folder in {PREFIX}HOME."
    )


def _load_tables(tx: Transaction, script: Iterator[bytes]) -> set[str]:
    """Reads the script as far as the product's rows go, and returns the names of their indexes.

    Indexes are built, and foreign keys checked, once at the end: it is several times faster.
    """
    tables, indexes, keys = layout.tables(tx), layout.indexes(tx), layout.foreign_keys(tx)
    _run(tx, *keys, *(f"DROP INDEX {name}" for name in indexes), f"TRUNCATE {', '.join(tables)}")
    _run(tx, *(f"ALTER TABLE {table} DISABLE TRIGGER USER" for table in tables))
    _run_script(tx, script, until=programs.START_OF_DUMP)
    _run(tx, *(f"ALTER TABLE {table} ENABLE TRIGGER USER" for table in tables))
    _run(tx, *indexes.values(), *keys.values())
    _run(tx, f"ANALYZE {', '.join(tables)}")
    return set(indexes)


def _add_indexes(tx: Transaction, header: Header, standard: set[str]) -> list[str]:
    """Builds those that were made on request or by the owner. Returns a warning for each loss."""
    warnings = []
    for name in sorted(header.indexes.keys() - standard):
        try:
            with tx.driver.transaction():
                _run(tx, header.indexes[name])
        except psycopg.ProgrammingError as error:  # it may need an extension
            warnings.append(f"The index {name} was left out: {first_line(error)}.")
    _run(tx, "ANALYZE ingest.commits")  # for the search index, whose expression has statistics
    return warnings


def _run(tx: Transaction, *statements: str) -> None:
    tx.driver.execute(";".join(statements).encode())


def _run_script(tx: Transaction, lines: Iterator[bytes], until: bytes = b"") -> None:
    pending: list[bytes] = []
    for line in takewhile(lambda line: line != until, lines):
        if _COPY.fullmatch(line):
            tx.driver.execute(b"".join(pending))
            pending.clear()
            _copy(tx, line, lines)
        elif not _NOT_PORTABLE.fullmatch(line):
            pending.append(line)
    tx.driver.execute(b"".join(pending))
    _run(tx, "RESET check_function_bodies", "RESET search_path", "RESET row_security")
    layout.prepare(tx)


def _copy(tx: Transaction, statement: bytes, lines: Iterator[bytes]) -> None:
    """A statement for each piece, since libpq buffers without limit for a server that is slower."""
    rows = bytearray()
    for line in lines:
        if line != END_OF_ROWS:
            rows += line
        if line == END_OF_ROWS or len(rows) > _PIECE_BYTES:
            with tx.driver.cursor() as cursor, cursor.copy(statement) as copy:
                copy.write(rows)
            rows = bytearray()
        if line == END_OF_ROWS:
            return
    raise EOFError

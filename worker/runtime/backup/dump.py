"""Writes a backup, as of one moment, while workers run."""

import gzip
import io
from pathlib import Path
from typing import IO

import msgspec
import psycopg

from worker.db import schema
from worker.db.connection import OUTAGES, Database, Transaction
from worker.errors import ServiceError, UsageError
from worker.runtime.backup import catalog, programs
from worker.runtime.backup.layout import END, END_OF_ROWS, START, Header
from worker.runtime.backup.replacing import replacing, require_earlier_backup
from worker.settings import PREFIX
from worker.text import first_line

_BUFFER_BYTES = 1 << 20
_SKIP = "To leave them out, add --skip-other-schemas."

# A restore makes the schema anew, so the last part tells a restored copy from its original.
_STATE = """
SELECT concat_ws('/', system_identifier, d.oid, 'ingest'::regnamespace::oid), cursor, commits
FROM pg_control_system(), pg_database d, ingest.feed_counter WHERE datname = current_database()
"""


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
            catalog.prepare(tx)
            if (revision := schema.revision(tx)) is None:
                raise UsageError("The database has no schema yet, so there is nothing to back up.")
            if others := catalog.other_objects(tx) if other_schemas else []:
                # pg_dump would leave its settings, such as an empty search path, in the pool.
                tx.driver.require_direct(f"back up your own objects, such as {others[0]},", _SKIP)
            [(identity, cursor, commits)] = tx.rows(_STATE)
            header = Header(revision, catalog.indexes(tx), identity, cursor)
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
    tables = catalog.tables(tx)
    tx.driver.execute(f"LOCK {', '.join(tables)} IN ACCESS SHARE MODE".encode())
    for table, columns in tables.items():
        output.write(f"COPY {table} ({columns}) FROM stdin;\n".encode())
        statement = f"COPY {table} ({columns}) TO STDOUT".encode()
        with tx.driver.cursor() as cursor, cursor.copy(statement) as rows:
            output.writelines(rows)
        output.write(END_OF_ROWS)
    output.writelines(f"{statement}\n".encode() for statement in catalog.sequences(tx))


def _write_other_schemas(tx: Transaction, url: str, output: IO[bytes], example: str) -> None:
    try:
        output.writelines(programs.dump_other_schemas(url, tx.value("SELECT pg_export_snapshot()")))
    except ServiceError as error:
        raise ServiceError(
            f"Cannot back up your own objects, such as {example}: {error} {_SKIP}"
        ) from None

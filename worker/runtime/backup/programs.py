"""The embedded pg_dump and pg_restore, for what the migrations cannot make."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from worker.errors import PermanentError, ServiceError
from worker.runtime.embedded import programs
from worker.text import as_text

# In a backup's script, this ends the product's rows and begins people's own objects.
START_OF_DUMP = b"-- PostgreSQL database dump\n"

_OTHER_SCHEMAS = ("--exclude-schema=git", "--exclude-schema=ingest", "--no-owner", "--no-acl")
_NOT_PORTABLE = ("--no-tablespaces", "--no-publications", "--no-subscriptions")
_REVISION = re.compile(rb"[0-9]{4}\n")


def dump_other_schemas(url: str, snapshot: str) -> Iterator[bytes]:
    """As an SQL script."""
    parameters = conninfo_to_dict(url)
    password = parameters.pop("password", None)  # which other users could read in a command line
    arguments = [f"--snapshot={snapshot}", "--encoding=UTF8", "--no-password"]
    return _lines(
        "pg_dump",
        [
            *arguments,
            *_OTHER_SCHEMAS,
            *_NOT_PORTABLE,
            f"--dbname={make_conninfo('', **parameters)}",
        ],
        {"PGPASSWORD": str(password)} if password else {},
    )


def archive_revision(path: Path) -> str | None:
    """Of the schema in an archive of pg_dump's."""
    lines = list(_read(path, "--data-only", "--schema=ingest", "--table=alembic_version"))
    return next((line.decode().strip() for line in lines if _REVISION.fullmatch(line)), None)


def archive_script(path: Path) -> Iterator[bytes]:
    yield from islice(_read(path, "--data-only", "--schema=ingest"), 2, None)  # past START_OF_DUMP
    made_already = (b"CREATE SCHEMA git;\n", b"CREATE SCHEMA ingest;\n")
    others = _read(path, *_OTHER_SCHEMAS, *_NOT_PORTABLE)
    yield from (line for line in others if line not in made_already)


def _read(path: Path, *options: str) -> Iterator[bytes]:
    try:
        yield from _lines("pg_restore", [*options, "--file=-", str(path.absolute())], {})
    except ServiceError as error:
        raise PermanentError(f"Cannot read the dump, so nothing was changed: {error}") from None


def _lines(program: str, arguments: list[str], environment: dict[str, str]) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [programs() / program, *arguments],
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process:
            assert process.stdout is not None
            yield from process.stdout
        if process.returncode:
            errors.seek(0)
            cause = as_text(errors.read(1000)).readline().strip().rstrip(".")
            raise ServiceError(f"{cause or f'{program} was killed'}.")

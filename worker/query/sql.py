"""Runs a user's query so that it cannot write, and gives its values as Postgres prints them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from worker.db.connection import Database
from worker.errors import PermanentError, UsageError

# The first query fixes the mode: nothing after it can make the transaction writable.
_BEGIN = b"""
SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1;
SELECT set_config('search_path', 'git, ' || current_setting('search_path'), true)
"""
AS_JSON = "row_to_json(result.*)"
_WRAPPED = "SELECT {} FROM (\n{}\n) AS result"
_OPENING = re.compile(r"(?>\s|\(|--.*\n|/\*(?s:.*?)\*/)*+(\w*)")
_FINAL_SEMICOLON = re.compile(r";\s*+(?>--[^\n']*+\s*+)*+\Z")
_READS, _DESCRIBES = ("select", "with", "table", "values"), ("explain", "show")
_NUMBERS = {
    psycopg.postgres.types[name].oid
    for name in ("int2", "int4", "int8", "float4", "float8", "numeric")
}
_TYPES = {type_.oid: type_.regtype for type_ in psycopg.postgres.types}
_TYPES |= {type_.array_oid: f"{type_.regtype}[]" for type_ in psycopg.postgres.types}


@dataclass(frozen=True)
class Result:
    names: list[str]
    numeric: list[bool]
    types: list[str]  # as SQL names them
    rows: Iterable[Sequence[str | None]]


class _Text(Loader):
    """Python's own types cannot hold every value, such as a time in the year 10000."""

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8")


class _Boolean(Loader):
    def load(self, data: Buffer) -> str:
        return "true" if data == b"t" else "false"


@contextmanager
def run_read_only(database: Database, query: str, *, select: str | None = None) -> Iterator[Result]:
    """`select` is what to give of each row, named `result`. It is never committed."""
    opening = _OPENING.match(query)
    verb = opening[1].lower() if opening else ""
    if verb not in _READS + _DESCRIBES:
        raise UsageError("`sql` is read-only. Give one SELECT, or EXPLAIN or SHOW.")
    if select and verb in _DESCRIBES:
        raise UsageError(f"{verb.upper()} cannot be printed in that format. Use table or csv.")
    query = _FINAL_SEMICOLON.sub("", query)
    with closing(database.connect()) as connection:
        connection.begin()
        connection.execute(_BEGIN)
        _load_as_text(connection)
        # A server-side cursor streams, and like a pipeline it takes one statement alone.
        cursor = connection.cursor() if verb in _DESCRIBES else connection.cursor("result")
        text = (_WRAPPED.format(select, query) if select else query).encode(errors="replace")
        try:
            with cursor:
                if verb in _DESCRIBES:
                    with connection.pipeline():
                        cursor.execute(text)
                else:
                    cursor.execute(text)
                columns = cursor.description or []
                yield Result(
                    [column.name for column in columns],
                    [column.type_code in _NUMBERS for column in columns],
                    [_TYPES.get(column.type_code, "") for column in columns],
                    (row for rows in iter(lambda: cursor.fetchmany(2000), []) for row in rows),
                )
        except psycopg.Error as error:
            if connection.broken or not error.sqlstate:
                raise
            raise _refusal(error) from None


def _load_as_text(connection: psycopg.Connection[Any]) -> None:
    for type_ in connection.adapters.types:
        for oid in (type_.oid, type_.array_oid):
            connection.adapters.register_loader(oid, _Text)
    connection.adapters.register_loader("bool", _Boolean)


def _refusal(error: psycopg.Error) -> Exception:
    hint = (
        error.diag.message_hint
        or "`sql` runs one read-only query; docs/reference/schema.md has the views."
    )
    message = f"Postgres refused the query: {error.diag.message_primary} ({error.sqlstate}). {hint}"
    wrong_call = str(error.sqlstate).startswith(("42", "25", "0A"))
    return UsageError(message) if wrong_call else PermanentError(message)

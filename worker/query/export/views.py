"""The views of schema git, and their rows as Postgres's COPY gives them."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import BinaryIO

import psycopg
from psycopg.abc import Buffer
from psycopg.sql import SQL, Composable, Identifier, Literal

from worker import limits
from worker.db.connection import Transaction

_CHUNK_BYTES = 8 * limits.MIB

# From the catalogue, so that a new view is exported with no change here. Views that users have
# added are left out: ours read schema ingest, and theirs have no business there.
_VIEWS = """
SELECT c.relname, json_object_agg(a.attname, a.atttypid::regtype ORDER BY a.attnum)
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
WHERE c.relnamespace = 'git'::regnamespace AND c.relkind = 'v' AND EXISTS (
    SELECT FROM pg_rewrite r
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
    JOIN pg_class used ON d.refclassid = 'pg_class'::regclass AND used.oid = d.refobjid
    WHERE r.ev_class = c.oid AND used.relnamespace = 'ingest'::regnamespace)
GROUP BY 1 ORDER BY 1
"""

_HELD = SQL("SELECT sha FROM git.repository_commits WHERE repository = {repository}")
_NEWS = SQL("""
SELECT {columns} FROM (
    SELECT r.url AS repository, c.sha, f.cursor FROM ingest.feed f
    JOIN ingest.commits c ON c.id = f.commit_id JOIN ingest.repositories r ON r.id = f.repository_id
) feed WHERE cursor > {after} AND (repository = {repository}) IS NOT FALSE
""")

# JSON never holds these two characters unescaped, so COPY passes it on as it is.
_VERBATIM = SQL(r"FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02'")


@dataclass(frozen=True)
class View:
    name: str
    columns: dict[str, str]  # each with its SQL type

    @property
    def is_about_commits(self) -> bool:
        """Whether the feed tells of its changes."""
        return "sha" in self.columns and self.name != "refs"


@dataclass(frozen=True)
class Scope:
    repository: str | None  # its canonical URL
    after: int | None


def listing(tx: Transaction) -> list[View]:
    return [View(*row) for row in tx.rows(_VIEWS)]


def select(view: View, scope: Scope, values: Sequence[Composable]) -> Composable:
    """`values` are expressions over the view's columns. The view itself is called `v`."""
    conditions: list[Composable] = [SQL("true")]
    repository = Literal(scope.repository)
    owner = "url" if view.name == "repositories" else "repository"
    if scope.repository and owner in view.columns:
        conditions.append(SQL("{} = {}").format(Identifier(owner), repository))
    if scope.after is not None and view.is_about_commits:
        key = SQL("repository, sha" if owner in view.columns else "sha")
        news = _NEWS.format(columns=key, after=scope.after, repository=repository)
        conditions.append(SQL("({}) IN ({})").format(key, news))
    elif scope.repository and owner not in view.columns and view.is_about_commits:
        conditions.append(SQL("sha IN ({})").format(_HELD.format(repository=repository)))
    return SQL("SELECT {} FROM {} v WHERE {}").format(
        SQL(", ").join(values), Identifier("git", view.name), SQL(" AND ").join(conditions)
    )


def chunks(tx: Transaction, query: Composable, options: SQL) -> Generator[bytearray]:
    """Whole rows, a few MiB at a time however long they are."""
    chunk = bytearray()
    statement = SQL("COPY ({}) TO STDOUT ({})").format(query, options)
    with tx.driver.cursor() as cursor, cursor.copy(statement) as copy:
        for row in _rows(copy):
            chunk += row
            if len(chunk) > _CHUNK_BYTES:
                yield chunk
                chunk = bytearray()
    if chunk:
        yield chunk


def _rows(copy: psycopg.Copy) -> Iterator[Buffer]:
    """As iterating `copy`, but rows that have arrived come straight from libpq, far quicker."""
    libpq = copy.connection.pgconn
    while True:
        size, row = libpq.get_copy_data(1)
        if size > 0:
            yield row
        elif size < 0:
            break
        elif awaited := copy.read():
            yield awaited
        else:
            return
    for result in list(iter(libpq.get_result, None)):
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)


def write_jsonl(tx: Transaction, view: View, scope: Scope, file: BinaryIO) -> int:
    query, rows = select(view, scope, [SQL("row_to_json(v.*)")]), 0
    with closing(chunks(tx, query, _VERBATIM)) as copied:
        for chunk in copied:
            file.write(chunk)
            rows += chunk.count(b"\n")
    return rows

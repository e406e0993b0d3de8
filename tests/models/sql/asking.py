"""Queries on an open connection, whose errors leave its transaction usable."""

import re

import psycopg
import pytest

BETWEEN = "SELECT sha FROM git.commits_between(%s, %s, %s)"
IS_ANCESTOR = "SELECT git.is_ancestor(%s, %s)"
CONTAINING = "SELECT name FROM git.refs_containing(%s, %s)"
HISTORY = "SELECT sha FROM git.file_history(%s, %s, %s)"
RESOLVE = "SELECT git.resolve(%s, %s)"
_PAGE = """
SELECT l.* FROM (SELECT ingest.repository_id(%s), %s::text, %s::text) r (id, old, new),
    ingest.log(id, old, new,
               (SELECT jsonb_agg(d) FROM ingest.range_dependencies(id, old, new, NULL) d),
               NULL, %s, %s) l
"""


def ask(connection, query, *parameters) -> list:
    with connection.transaction():
        return [row[0] for row in connection.execute(query, parameters or None)]


def assert_pages_add_up(connection, url, old, new, size):
    """Each page is worked out by itself, and must still be a slice of git.log."""
    whole = connection.execute(
        "SELECT * FROM git.log(%s, %s, %s, true)", [url, old, new]
    ).fetchall()
    for skip in range(0, len(whole) + size, size):
        rows = connection.execute(_PAGE, [url, old, new, skip, size]).fetchall()
        assert rows == whole[skip : skip + size]


def refusal(connection, sqlstate, query, *parameters) -> str:
    with pytest.raises(psycopg.errors.lookup(sqlstate)) as raised:
        ask(connection, query, *parameters)
    return raised.value.diag.message_primary


def named_commit(message: str) -> str:
    return re.search("[0-9a-f]{40}", message)[0]


def forget(connection, shas) -> None:
    """As if a crawl had never got these commits."""
    connection.execute(
        """WITH gone AS (DELETE FROM ingest.commits WHERE sha = ANY (%s) RETURNING id)
           DELETE FROM ingest.merge_parents WHERE commit_id IN (TABLE gone)""",
        [list(shas)],
    )
    connection.execute("DELETE FROM ingest.mainline")
    connection.execute("UPDATE ingest.refs SET history_complete = false")

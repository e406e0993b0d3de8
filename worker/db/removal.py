"""Deletes what is stored of a repository, in steps that are short enough to run beside workers.

The tables come from the models, so a new one with a `repository_id` or `commit_id` is covered.
"""

from sqlalchemy import Table

from models import Base
from worker.db import feed
from worker.db.connection import Transaction, id_array

_ROWS = 10_000
_CURSORS = 50_000

# These have steps of their own. Jobs outlive their repository, so that a waiter learns the cause.
APART = ("repository_commits", "feed", "repository_tallies", "jobs")

# Statistics lag behind a large deletion, and a scan would hold the locks many times longer.
_BY_INDEX = "SET LOCAL enable_seqscan = off"

_DELETE_ROWS = f"""
DELETE FROM {{0}} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {{0}} WHERE repository_id = %(repository)s LIMIT {_ROWS}))
"""
_DELETE_ENTRIES = """
DELETE FROM ingest.feed
WHERE cursor > %(after)s AND cursor <= %(until)s AND repository_id = %(repository)s
"""
_CURSOR_AHEAD = f"""
SELECT max(cursor) FROM (
    SELECT cursor FROM ingest.feed WHERE cursor > %(after)s ORDER BY cursor LIMIT {_CURSORS}) next
"""

_HELD = """
SELECT commit_id FROM ingest.repository_commits
WHERE repository_id = %(repository)s AND commit_id > %(after)s ORDER BY commit_id LIMIT %(most)s
"""
_THESE = "= ANY (%(ids)s::bigint[])"
# A store that adopts or completes a commit locks it too: see commits.pin.
_LOCK = f"SELECT id FROM ingest.commits WHERE id {_THESE} FOR UPDATE SKIP LOCKED"
_RELEASE = f"""
DELETE FROM ingest.repository_commits WHERE repository_id = %(repository)s AND commit_id {_THESE}
"""
_DELETE_UNHELD = f"""
DELETE FROM ingest.commits c WHERE id {_THESE}
  AND (SELECT true FROM ingest.repository_commits WHERE commit_id = c.id LIMIT 1) IS NULL
RETURNING id
"""
_TALLY = """
WITH own AS (
    UPDATE ingest.repository_tallies SET commits = commits - %(released)s
    WHERE repository_id = %(repository)s
)
UPDATE ingest.feed_counter SET commits = commits - %(deleted)s
"""
_DELETE_REPOSITORY = """
WITH tally AS (DELETE FROM ingest.repository_tallies WHERE repository_id = %(repository)s)
DELETE FROM ingest.repositories WHERE id = %(repository)s
"""


def repository_tables() -> list[Table]:
    """Refs come first, so that none stands above a history that is going."""
    tables = [
        table
        for table in reversed(Base.metadata.sorted_tables)
        if "repository_id" in table.columns and table.name not in APART
    ]
    return sorted(tables, key=lambda table: table.name != "refs")


def commit_tables() -> list[Table]:
    return [
        table
        for table in reversed(Base.metadata.sorted_tables)
        if "commit_id" in table.columns and "repository_id" not in table.columns
    ]


def delete_rows(tx: Transaction, table: Table, repository_id: int) -> bool:
    """True if there may be more."""
    tx.lift_time_limits()
    tx.run(_BY_INDEX)
    return tx.run(_DELETE_ROWS.format(table.fullname), repository=repository_id) == _ROWS


def delete_entries(tx: Transaction, repository_id: int, after: int) -> int | None:
    """From the next stretch of the feed. Returns its last cursor, or None at the end."""
    until: int | None = tx.value(_CURSOR_AHEAD, after=after)
    tx.run(_DELETE_ENTRIES, repository=repository_id, after=after, until=until)
    return until


def held(tx: Transaction, repository_id: int, after: int, most: int) -> list[int]:
    return tx.column(_HELD, repository=repository_id, after=after, most=most)


def delete_commits(
    tx: Transaction, repository_id: int, ids: list[int], cursor: int
) -> tuple[int, int]:
    """Takes these from the repository, but for those that a store is using, and deletes those that
    no other holds. The feed is clear up to `cursor`. Returns how many went, and the new cursor."""
    tx.lift_time_limits()
    tx.run(_BY_INDEX)
    locked = id_array(tx.column(_LOCK, ids=id_array(ids)))
    released = tx.run(_RELEASE, repository=repository_id, ids=locked)
    # A statement of its own, whose snapshot has every adoption that came before the locks.
    deleted = tx.column(_DELETE_UNHELD, ids=locked)
    for table in commit_tables():
        tx.run(f"DELETE FROM {table.fullname} WHERE commit_id {_THESE}", ids=id_array(deleted))
    # A commit that another job completes enters the feed again, for every repository that holds it.
    last = feed.lock(tx)
    tx.run(_DELETE_ENTRIES, repository=repository_id, after=cursor, until=last)
    tx.run(_TALLY, repository=repository_id, released=released, deleted=len(deleted))
    return len(deleted), last


def delete_repository(tx: Transaction, repository_id: int) -> None:
    """It holds no commit by now."""
    for table in repository_tables():
        while delete_rows(tx, table, repository_id):
            pass
    tx.run(_DELETE_REPOSITORY, repository=repository_id)

"""The feed. Its cursors come from one row, locked last, so none appears out of order."""

from dataclasses import dataclass, field

from worker.db.connection import Transaction, id_array
from worker.errors import ServiceError

CHANNEL = "git_feed"

_LOCK = "SELECT cursor FROM ingest.feed_counter FOR UPDATE"

# Holders of a changed commit are read only after the lock, so that a repository which gains
# the commit at the same moment is either seen here, or enters the feed after this change.
_APPEND = f"""
WITH added AS (
    SELECT * FROM unnest(%(commits)s::bigint[], %(repositories)s::int[])
        AS a (commit_id, repository_id)
), entries AS (
    INSERT INTO ingest.feed (cursor, commit_id, repository_id)
    SELECT %(cursor)s + row_number() OVER (), * FROM (
        SELECT * FROM added
        UNION
        SELECT commit_id, repository_id FROM ingest.repository_commits
        WHERE commit_id = ANY (%(changed)s::bigint[])
        ORDER BY 1, 2) pairs
    RETURNING cursor
), by_repository AS (
    INSERT INTO ingest.repository_tallies AS t
    SELECT repository_id, count(*) FROM added GROUP BY 1
    ON CONFLICT (repository_id) DO UPDATE SET commits = t.commits + excluded.commits
), by_minute AS (
    INSERT INTO ingest.minute_tallies AS t
    SELECT date_trunc('minute', clock_timestamp()), %(new)s WHERE %(new)s > 0
    ON CONFLICT (minute) DO UPDATE SET commits = t.commits + excluded.commits
)
UPDATE ingest.feed_counter
SET cursor = cursor + (SELECT count(*) FROM entries), commits = commits + %(new)s
RETURNING CASE WHEN cursor > %(cursor)s THEN pg_notify('{CHANNEL}', cursor::text) END
"""

_IS_READ_ONLY = "SELECT current_setting('transaction_read_only')::boolean"

_CONSUMER = "name = %(name)s AND repository_id = %(repository)s"
_BOOKMARK = f"SELECT cursor FROM ingest.feed_consumers WHERE {_CONSUMER}"

# A rename that merges two repositories deletes their bookmarks, so that their readers start over.
# So one is added before any reading, once such a rename has ended, and moving it never adds it.
_WAIT_FOR_RENAME = "SELECT FROM ingest.repositories WHERE id = %(repository)s FOR KEY SHARE"
_ADD_BOOKMARK = """
INSERT INTO ingest.feed_consumers (name, repository_id, cursor) VALUES (%(name)s, %(repository)s, 0)
ON CONFLICT DO NOTHING
"""
_MOVE_BOOKMARK = f"""
UPDATE ingest.feed_consumers SET cursor = greatest(cursor, %(cursor)s) WHERE {_CONSUMER}
"""


@dataclass
class News:
    """What one transaction has done, by row ID."""

    commits: set[int] = field(default_factory=set)
    pairs: set[tuple[int, int]] = field(default_factory=set)  # commit, repository
    changed: set[int] = field(default_factory=set)

    def publish(self, tx: Transaction) -> None:
        """The last thing before the commit, since every other writer waits for it."""
        if self.commits or self.pairs or self.changed:
            tx.run(
                _APPEND,
                commits=id_array(commit for commit, _ in self.pairs),
                repositories=id_array(repository for _, repository in self.pairs),
                changed=id_array(self.changed),
                new=len(self.commits),
                cursor=lock(tx),
            )


def lock(tx: Transaction) -> int:
    """Returns the last cursor. Every store waits from here until the commit."""
    return int(tx.value(_LOCK))


def is_read_only(tx: Transaction) -> bool:
    return bool(tx.value(_IS_READ_ONLY))


def bookmark(tx: Transaction, consumer: str, repository_id: int | None) -> int:
    """The consumer's cursor. It is refused where it could not be moved afterwards."""
    if is_read_only(tx):
        raise ServiceError(
            "The database is read-only, as a replica is, so it cannot keep a consumer's cursor. "
            "Use the primary, or keep the cursor yourself and give --after CURSOR."
        )
    key = {"name": consumer, "repository": repository_id or 0}
    cursor: int | None = tx.value(_BOOKMARK, **key)
    if cursor is None:
        tx.run(_WAIT_FOR_RENAME, **key)
        tx.run(_ADD_BOOKMARK, **key)
    return cursor or 0


def mark_read(tx: Transaction, consumer: str, repository_id: int | None, cursor: int) -> None:
    tx.run(_MOVE_BOOKMARK, name=consumer, repository=repository_id or 0, cursor=cursor)

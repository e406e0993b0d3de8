"""Reads the feed from a cursor, whole or for one repository."""

from msgspec import Struct

from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.query.commits import Commit, read_many

POLL_SECONDS = 0.2

# A quiet repository's entries may lie far apart, and a reader must still move on in bounded time.
_REACH = 500_000

_LAST = "SELECT cursor FROM ingest.feed_counter"
_NEXT = "SELECT min(cursor) FROM ingest.feed WHERE cursor > %(after)s"
_IS_REPLICA = "SELECT pg_is_in_recovery()"
_REPOSITORY = "SELECT ingest.repository_id(%(repository)s)"

_ENTRIES = """
SELECT f.cursor,
       (SELECT url FROM ingest.repositories WHERE id = f.repository_id),
       (SELECT sha FROM ingest.commits WHERE id = f.commit_id)
FROM (SELECT * FROM ingest.feed
      WHERE cursor > %(after)s AND cursor <= %(end)s
        AND (repository_id = %(repository)s::int) IS NOT FALSE
      ORDER BY cursor LIMIT %(limit)s) f
ORDER BY f.cursor
"""


class FeedEntry(Struct, frozen=True, omit_defaults=True):
    """A commit that a repository has gained, or whose rows have changed."""

    cursor: int
    repository: str
    sha: str
    commit: Commit | None = None  # as it is now, if whole commits were asked for


class FeedPage(Struct, frozen=True):
    """Entries in order. Go on from `next`, which also passes those of other repositories."""

    items: list[FeedEntry]
    next: int
    more: bool


def last_cursor(tx: Transaction) -> int:
    return int(tx.value(_LAST))


def repository_id(tx: Transaction, repository: str | None) -> int | None:
    return None if repository is None else int(tx.value(_REPOSITORY, repository=repository))


def read(
    tx: Transaction, after: int, limit: int, *, repository: str | None = None, commits: bool = False
) -> FeedPage:
    last, only = last_cursor(tx), repository_id(tx, repository)
    if after > last and not tx.value(_IS_REPLICA):  # which may only be behind
        raise UsageError(
            f"The feed ends at {last}, so {after} is no cursor of this database, and reading on "
            "from it would skip entries. Check the database, or start again from an earlier cursor."
        )
    # Counted from the next entry, since a restore leaves a gap far wider than the reach.
    end = last if only is None else min(last, (tx.value(_NEXT, after=after) or last) + _REACH)
    rows = tx.rows(_ENTRIES, after=after, end=end, repository=only, limit=limit)
    whole = {each.sha: each for each in read_many(tx, [row[2] for row in rows])} if commits else {}
    entries = [FeedEntry(cursor, url, sha, whole.get(sha)) for cursor, url, sha in rows]
    reached = entries[-1].cursor if len(entries) == limit else max(end, after)
    return FeedPage(entries, reached, reached < last)

"""Reads one commit with all that is known of it."""

from dataclasses import dataclass
from typing import Any

from psycopg.errors import NoDataFound, TooManyRows

from worker.db import repositories
from worker.db.connection import Transaction
from worker.errors import UsageError

Row = dict[str, Any]

_RESOLVE = "SELECT sha FROM git.commits WHERE sha = (SELECT ingest.resolve(%(id)s, %(revision)s))"
_STORED_BY = "SELECT progress -> 'stored' FROM ingest.jobs WHERE id = %(id)s"


def _local_time(column: str, offset: str) -> str:
    # As text, since Python's own type ends with the year 9999.
    return f"({column} AT TIME ZONE 'UTC' + make_interval(mins => coalesce({offset}, 0)))::text"


_COMMIT = f"""
SELECT sha, parents, is_merge, message, files_known, times_exact,
       author_name, author_email, author_utc_offset,
       committer_name, committer_email, committer_utc_offset,
       {_local_time("authored_at", "author_utc_offset")} AS author_time,
       {_local_time("committed_at", "committer_utc_offset")} AS committer_time
FROM git.commits WHERE sha = %(sha)s
"""

_FILES = """
SELECT position, change, path, old_path, lines_added, lines_deleted
FROM git.file_changes WHERE sha = %(sha)s
UNION ALL
SELECT position, change, path, old_path, lines_added, lines_deleted
FROM git.merge_changes WHERE sha = %(sha)s
ORDER BY position
"""

_LINKS = """
SELECT link.*, (SELECT subject FROM git.commits c WHERE c.sha = link.sha) FROM (
    SELECT false AS incoming, kind, target_sha AS sha FROM git.commit_links WHERE sha = %(sha)s
    UNION ALL
    SELECT true, kind, sha FROM git.commit_links WHERE target_sha = %(sha)s) link
ORDER BY incoming, kind, sha
"""

_BUGS = "SELECT bug, fixes FROM git.commit_bugs WHERE sha = %(sha)s"
_POSITIONS = "SELECT ref, number FROM git.commit_positions WHERE sha = %(sha)s"

_HOLDERS = """
SELECT r.url, refs.names, refs.missing
FROM ingest.commits c
JOIN ingest.repository_commits m ON m.commit_id = c.id
JOIN ingest.repositories r ON r.id = m.repository_id,
LATERAL ingest.containing(r.id, c.sha) refs
WHERE c.sha = %(sha)s AND (r.url = %(url)s) IS NOT FALSE
ORDER BY r.url
"""


@dataclass(frozen=True)
class Details:
    commit: Row
    files: list[Row]
    links: list[Row]
    bugs: list[Row]
    positions: list[Row]
    holders: list[Row]  # repositories, each with the refs that contain it


def find(tx: Transaction, url: str | None, revision: str) -> str | None:
    """The stored commit that a revision names, in that repository or else in any."""
    id_ = repositories.find(tx, url) if url else None
    if url and id_ is None:
        return None
    try:
        with tx.driver.transaction():
            sha: str | None = tx.value(_RESOLVE, id=id_, revision=revision)
    except NoDataFound:
        return None
    except TooManyRows as error:
        advice = "Give one of those" if url else "Give one of those, or add --repo URL"
        raise UsageError(f"The {error.diag.message_primary}. {advice}.") from None
    return sha


def stored_by(tx: Transaction, job_id: int) -> list[str]:
    """The commits that the job of one commit, or of one document, has itself brought."""
    return tx.value(_STORED_BY, id=job_id) or []


def read(tx: Transaction, url: str | None, sha: str) -> Details:
    return Details(
        tx.records(_COMMIT, sha=sha)[0],
        tx.records(_FILES, sha=sha),
        tx.records(_LINKS, sha=sha),
        tx.records(_BUGS, sha=sha),
        tx.records(_POSITIONS, sha=sha),
        tx.records(_HOLDERS, sha=sha, url=url),
    )

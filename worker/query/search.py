"""Commits by the words of their messages."""

from dataclasses import dataclass

from worker.db.connection import Transaction
from worker.errors import UsageError

BUILD_INDEX = "gitiles-ingest search --build-index"

# Times are text, since Python's own type ends with the year 9999.
_SEARCH = """
SELECT sha, subject, author_name, author_email, to_json(committed_at) #>> '{}',
       ARRAY(SELECT m.repository FROM git.repository_commits m WHERE m.sha = hit.sha ORDER BY 1)
FROM git.search(%(words)s, %(repository)s, %(limit)s, %(after)s) WITH ORDINALITY hit
ORDER BY ordinality
"""


@dataclass(frozen=True)
class Hit:
    """A commit whose message has the words, and the repositories that hold it."""

    sha: str
    subject: str
    author_name: str | None
    author_email: str | None
    committed_at: str | None
    repositories: list[str]


def search(
    tx: Transaction,
    words: str,
    repository: str | None = None,
    limit: int | None = None,
    after: str | None = None,
) -> list[Hit]:
    """Newest first. `after` is the ID of the last hit on the page before."""
    if any(c == "\0" or "\ud800" <= c <= "\udfff" for c in f"{words}{repository}{after}"):
        raise UsageError("The search holds a NUL, or bytes that are not UTF-8. Type it again.")
    rows = tx.rows(_SEARCH, words=words, repository=repository, limit=limit, after=after)
    return [Hit(*row) for row in rows]


def is_indexed(tx: Transaction) -> bool:
    return bool(tx.value("SELECT ingest.search_is_indexed()"))

"""Commits by the words of their messages."""

from dataclasses import dataclass

from worker.db.connection import Transaction, as_array

BUILD_INDEX = "gitiles-ingest search --build-index"

# Times are text, since Python's own type ends with the year 9999.
_HIT = """
SELECT sha, subject, author_name, author_email, to_json(committed_at) #>> '{}',
       ARRAY(SELECT m.repository FROM git.repository_commits m WHERE m.sha = hit.sha ORDER BY 1)
"""
_BY_ID = f"{_HIT} FROM ingest.commits hit WHERE sha = ANY (%(shas)s::text[])"
_SEARCH = f"""{_HIT}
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
    rows = tx.rows(_SEARCH, words=words, repository=repository, limit=limit, after=after)
    return [Hit(*row) for row in rows]


def as_hits(tx: Transaction, shas: list[str]) -> list[Hit]:
    """Those of these full IDs that are stored, in the order given."""
    found = {row[0]: Hit(*row) for row in tx.rows(_BY_ID, shas=as_array(shas))}
    return [found[sha] for sha in shas if sha in found]


def is_indexed(tx: Transaction) -> bool:
    return bool(tx.value("SELECT ingest.search_is_indexed()"))

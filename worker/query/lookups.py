"""Small reads: what a piece of text names among what is stored."""

import re
from dataclasses import dataclass

from worker import versions
from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.formats.messages import names
from worker.query import commits, repositories
from worker.query.commits import Commit
from worker.query.stories import RefStatus
from worker.targets import is_full_id
from worker.text import brief

# Gerrit ends a merged commit with the address of its review.
_NAMED = """
SELECT sha FROM ingest.readings(NULL, %(text)s)
UNION
SELECT sha FROM git.trailers WHERE key IN ('reviewed-on', 'change-id') AND value = %(text)s
LIMIT %(limit)s
"""

_OF_REVIEW = """
SELECT (SELECT sha FROM ingest.commits WHERE id = commit_id) FROM ingest.commit_names
WHERE name = 'review:' || %(number)s AND kind = 'own' LIMIT %(limit)s
"""

_OF_BUG = """
SELECT m.sha, bool_or(m.fixes) FROM git.bug_mentions(%(bug)s) m GROUP BY m.sha
ORDER BY (SELECT committed_at FROM ingest.commits WHERE sha = m.sha) DESC NULLS LAST, m.sha
"""

_REFS = """
SELECT r.url, f.name, f.sha
FROM ingest.repositories r, unnest(ingest.spellings(%(name)s)) spelling
JOIN ingest.refs f ON f.name = spelling COLLATE "C"
WHERE f.repository_id = r.id ORDER BY r.url, f.name LIMIT %(limit)s
"""

_REPOSITORIES = """
SELECT url FROM ingest.repositories
WHERE name = %(name)s OR right(url, length(%(name)s) + 1) = '/' || %(name)s
ORDER BY url LIMIT %(limit)s
"""

_STATUSES = "SELECT ref, status, sha, evidence FROM git.fix_status(%(repository)s, %(revision)s)"

_PEOPLE = """
SELECT role, name, email, is_bot FROM git.commit_people
WHERE sha = %(sha)s AND repository = %(repository)s
"""

_MOST = 100


@dataclass(frozen=True)
class Ref:
    repository: str
    name: str
    sha: str


@dataclass(frozen=True)
class Participant:
    role: str
    name: str | None
    email: str | None
    is_bot: bool


def commit(tx: Transaction, revision: str, repository: str | None = None) -> Commit:
    """The stored commit that a revision names, in that repository or else in any."""
    url = repositories.stored_url(tx, repository) if repository else None
    sha = revision if is_full_id(revision) and not url else commits.find(tx, url, revision)
    if found := sha and commits.read_many(tx, [sha]):
        return found[0]
    place = f" of {url}" if url else ""
    raise NotStoredError(
        f"{brief(revision)} names no stored commit{place}. "
        f"To fetch it: gitiles-ingest ingest {url or 'REPOSITORY'}/+/ID"
    )


def ref_statuses(tx: Transaction, repository: str, revision: str) -> list[RefStatus]:
    """The rows of git.fix_status, in version order."""
    rows = tx.rows(_STATUSES, repository=repository, revision=revision)
    return sorted((RefStatus(*row) for row in rows), key=lambda row: versions.order(row.ref))


def commits_named(tx: Transaction, text: str) -> list[str]:
    """By a short or full ID, a position, a Change-Id or a review's URL."""
    return tx.column(_NAMED, text=text, limit=_MOST)


def commits_of_review(tx: Transaction, link: str) -> list[str]:
    """By the link's number alone, which a review on another host may have too."""
    review = re.fullmatch(names.REVIEW + r"(?:[/?\#].*)?", link, names.FLAGS)
    return tx.column(_OF_REVIEW, number=review["review"], limit=_MOST) if review else []


def commits_of_bug(tx: Transaction, bug: str) -> dict[str, bool]:
    """Newest first, each with whether it says that it fixes the bug."""
    return dict(tx.rows(_OF_BUG, bug=bug))


def bug_key(tx: Transaction, bug: str) -> str:
    return str(tx.value("SELECT git.bug_key(%(bug)s)", bug=bug))


def refs_named(tx: Transaction, name: str) -> list[Ref]:
    return [Ref(*row) for row in tx.rows(_REFS, name=name, limit=_MOST)]


def repositories_named(tx: Transaction, name: str) -> list[str]:
    """By their whole name, or by how their URL ends."""
    return tx.column(_REPOSITORIES, name=name.strip("/"), limit=_MOST)


def people(tx: Transaction, repository: str, sha: str) -> list[Participant]:
    return [Participant(*row) for row in tx.rows(_PEOPLE, repository=repository, sha=sha)]

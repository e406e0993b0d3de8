"""Small reads: what a piece of text names among what is stored."""

import re
from dataclasses import dataclass

from worker.db.connection import Transaction
from worker.formats.messages import names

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

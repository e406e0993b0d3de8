"""Small reads: what a piece of text names among what is stored."""

import re
from dataclasses import dataclass

from worker.db.connection import Transaction
from worker.formats.messages import names

# Gerrit ends a merged commit with the address of its review.
_NAMED = """
SELECT sha FROM ingest.readings(NULL, %(text)s)
UNION
SELECT sha FROM git.trailers
WHERE key IN ('reviewed-on', 'pr-url', 'change-id') AND value = %(text)s
UNION
SELECT sha FROM git.trailers WHERE key = 'change-id' AND value ^@ %(change)s
LIMIT %(limit)s
"""

_OF_REVIEW = """
SELECT (SELECT sha FROM ingest.commits WHERE id = commit_id) FROM ingest.commit_names
WHERE name = 'review:' || %(number)s AND kind = 'own' LIMIT %(limit)s
"""

# The condition is that of the index, as in git.bug_mentions.
_OF_BUG_NUMBER = """
SELECT git.bug_key(b.bug), c.sha, bool_or(b.fixes), EXISTS (
    SELECT FROM git.repository_commits m
    WHERE m.sha = c.sha AND right(lower(m.repository), length(%(project)s)) = %(project)s)
FROM ingest.commit_bugs b, LATERAL (
    SELECT sha, committed_at FROM ingest.commits WHERE id = b.commit_id OFFSET 0) c
WHERE substring(b.bug, '([0-9]{1,11})(?:#c[a-z]*[0-9]+)?[^0-9]*$')
    = substring(%(key)s, '([0-9]{1,11})[^0-9]*$')
GROUP BY 1, 2, c.committed_at ORDER BY c.committed_at DESC NULLS LAST, c.sha
"""

# With no index, looking for the letters is a hundred times as quick as a search for the words.
_SPELLING_OUT = """
SELECT sha FROM {} WHERE strpos(message, %(key)s) > 0 AND message ~ %(pattern)s
ORDER BY committed_at DESC NULLS LAST, sha LIMIT %(limit)s
"""
_BY_INDEX, _BY_SCAN = map(_SPELLING_OUT.format, ("git.search(%(number)s)", "ingest.commits"))

_WITH_FILE = """
SELECT DISTINCT (SELECT url FROM ingest.repositories WHERE id = m.repository_id)
FROM (SELECT f.commit_id FROM ingest.paths p JOIN ingest.file_changes f ON f.path_id = p.id
      WHERE p.path = %(path)s LIMIT 100 * %(limit)s) f
JOIN ingest.repository_commits m USING (commit_id) ORDER BY 1 LIMIT %(limit)s
"""

# A crawl's refs, and else what the host has said of the name.
_REFS = """
SELECT r.url, f.name, f.sha FROM ingest.repositories r, LATERAL (
    WITH crawled AS (
        SELECT name, sha FROM ingest.refs
        WHERE repository_id = r.id AND name = ANY (ingest.spellings(%(name)s) COLLATE "C"))
    SELECT * FROM crawled
    UNION ALL
    SELECT name, sha FROM ingest.asked_name(r.id, %(name)s)
    WHERE name ^@ 'refs/' AND sha IS NOT NULL AND NOT EXISTS (SELECT FROM crawled)) f
ORDER BY r.url, f.name LIMIT %(limit)s
"""

_REPOSITORIES = """
SELECT url FROM ingest.repositories
WHERE %(name)s IN (name, url) OR right(url, length(%(name)s) + 1) = '/' || %(name)s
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
    """By a short or full ID, a position, a short or full Change-Id, or a review's URL."""
    change = text if re.fullmatch("I[0-9a-f]{6,40}", text) else None
    return tx.column(_NAMED, text=text, change=change, limit=_MOST)


def commits_of_review(tx: Transaction, link: str) -> list[str]:
    """By the link's number alone, which a review on another host may have too."""
    review = re.fullmatch(names.REVIEW + r"(?:[/?\#].*)?", link, names.FLAGS)
    return tx.column(_OF_REVIEW, number=review["review"], limit=_MOST) if review else []


def bugs_named(tx: Transaction, text: str) -> dict[str, dict[str, bool]]:
    """Each bug's commits, newest first, with whether they say that they fix it.

    `65952` and `#65952` may be in any tracker, and `go#65952` is short for `golang/go#65952`.
    In the repository `go` itself, that bug is also written `#65952`.
    """
    key, is_bare = bug_key(tx, text), text.removeprefix("#").isdigit()
    bugs: dict[str, dict[str, bool]] = {}
    project = f"/{key.partition('#')[0]}"
    for other, sha, fixes, is_own in tx.rows(_OF_BUG_NUMBER, key=key, project=project):
        if is_bare or f"/{other}".endswith(f"/{key}") or (is_own and other.startswith("#")):
            bugs.setdefault(other, {})[sha] = fixes
    return bugs


def commits_spelling_out(tx: Transaction, key: str, *, by_index: bool) -> list[str]:
    """Those with a bug's key anywhere in the message. A short number says too little."""
    number = re.search(r"[0-9]+$", key)
    if not number or len(key) < 6:
        return []
    pattern = rf"(?<!@\{{#)\m{re.escape(key)}\M"  # and not as a commit position
    given = {"key": key, "number": number[0], "pattern": pattern, "limit": _MOST}
    return tx.column(_BY_INDEX if by_index else _BY_SCAN, **given)


def repositories_with_file(tx: Transaction, path: str) -> list[str]:
    return tx.column(_WITH_FILE, path=path, limit=_MOST)


def bug_key(tx: Transaction, bug: str) -> str:
    return str(tx.value("SELECT git.bug_key(%(bug)s)", bug=bug))


def refs_named(tx: Transaction, name: str) -> list[Ref]:
    return [Ref(*row) for row in tx.rows(_REFS, name=name, limit=_MOST)]


def repositories_named(tx: Transaction, name: str) -> list[str]:
    """By their name, their URL, or how that ends."""
    return tx.column(_REPOSITORIES, name=name.strip("/"), limit=_MOST)


def people(tx: Transaction, repository: str, sha: str) -> list[Participant]:
    return [Participant(*row) for row in tx.rows(_PEOPLE, repository=repository, sha=sha)]

"""A change with its picks, reverts and relands, and the refs that have it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from worker import versions
from worker.db.connection import Transaction
from worker.jobs.crawl.listings import Coverage

Role = Literal["original", "cherry-pick", "revert", "reland"]
Evidence = Literal["message", "change-id", "author", "files", "subject"]
Status = Literal["has", "reverted", "lacks", "unknown"]
STATUSES: tuple[Status, ...] = ("has", "reverted", "lacks", "unknown")

_RESOLVE = """
SELECT id, (SELECT url FROM ingest.repositories r WHERE r.id = here.id),
       ingest.resolve(id, %(revision)s)
FROM ingest.repository_id(%(repository)s) here (id)
"""

_MEMBERS = """
SELECT root, sha, role, of_sha, evidence,
       (SELECT c.subject FROM ingest.commits c WHERE c.id = m.id)
FROM ingest.stories_of(%(id)s, %(sha)s) m ORDER BY place
"""

_STATUS = "SELECT ref, status, sha, evidence FROM ingest.fix_status(%(id)s, %(sha)s, %(root)s)"

_OLDEST_FIRST = """
SELECT f.name FROM ingest.refs f WHERE f.repository_id = %(id)s AND f.name = ANY (%(refs)s)
ORDER BY (SELECT c.committed_at FROM ingest.commits c WHERE c.sha = f.sha), f.name
"""


@dataclass(frozen=True)
class Member:
    """A commit of a story, what it does, to which commit, and how that is known."""

    sha: str
    role: Role
    of_sha: str | None
    evidence: Evidence | None
    subject: str


@dataclass(frozen=True)
class Story:
    """A change, named by its first commit (which need not be stored), and its stored commits."""

    change: str
    members: list[Member]


@dataclass(frozen=True)
class RefStatus:
    """Whether a ref has a change, and the commit that decides it."""

    ref: str
    status: Status
    sha: str | None
    evidence: Evidence | None


@dataclass(frozen=True)
class Change:
    """A story, the refs in version order, and the first in each series of releases to have it."""

    story: Story
    first: list[str]
    counts: dict[Status, int]
    refs: list[RefStatus]


@dataclass(frozen=True)
class Containment:
    """Where a commit's change is. A commit that reverts or picks several has several changes."""

    repository: str
    sha: str
    changes: list[Change]


def stories(tx: Transaction, repository: str, revision: str) -> list[Story]:
    ((id_, _, sha),) = tx.rows(_RESOLVE, repository=repository, revision=revision)
    return _stories(tx, id_, sha)


def contains(
    tx: Transaction, repository: str, revision: str, globs: Sequence[str] = ()
) -> Containment:
    """With `globs`, as for `ingest --ref`, only those refs count."""
    ((id_, url, sha),) = tx.rows(_RESOLVE, repository=repository, revision=revision)
    covered, changes = Coverage(globs), []
    for story in _stories(tx, id_, sha):
        rows = tx.rows(_STATUS, id=id_, sha=sha, root=story.change)
        refs = [RefStatus(*row) for row in rows if not globs or row[0] in covered]
        refs.sort(key=lambda ref: versions.order(ref.ref))
        counts = Counter(ref.status for ref in refs)
        first = _first([ref.ref for ref in refs if ref.status == "has"])
        first = tx.column(_OLDEST_FIRST, id=id_, refs=first)
        changes.append(Change(story, first, {name: counts[name] for name in STATUSES}, refs))
    return Containment(url, sha, changes)


def runs(refs: Sequence[RefStatus]) -> list[list[RefStatus]]:
    """Neighbours in one series that one commit decides, so that thousands make a few lines."""
    alike = groupby(refs, lambda ref: (versions.series(ref.ref), ref.status, ref.sha))
    return [list(run) for _, run in alike]


def _stories(tx: Transaction, repository_id: int, sha: str) -> list[Story]:
    rows = tx.rows(_MEMBERS, id=repository_id, sha=sha)
    by_root = groupby(rows, lambda row: row[0])
    return [Story(root, [Member(*row[1:]) for row in members]) for root, members in by_root]


def _first(refs: list[str]) -> list[str]:
    """Releases are tags with a number in them, or else such branches. Previews come second."""
    numbered = [ref for ref in refs if re.search("[0-9]", ref)]
    releases = [ref for ref in numbered if ref.startswith("refs/tags/")] or numbered
    releases = [ref for ref in releases if not versions.is_preview(ref)] or releases
    return list({versions.series(ref): ref for ref in reversed(releases)}.values())

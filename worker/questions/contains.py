"""Which refs have a change, through its picks, reverts and relands."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from worker import versions
from worker.db.connection import Transaction
from worker.errors import AmbiguousError, NotStoredError, UsageError
from worker.jobs.crawl.listings import Coverage
from worker.jobs.crawl.refs import known
from worker.jobs.question import Need
from worker.questions import ask, resolve
from worker.questions import refs as crawls
from worker.text import command_line

Role = Literal["original", "cherry-pick", "revert", "reland"]
Evidence = Literal["message", "change-id", "author", "files", "subject"]
Status = Literal["has", "reverted", "lacks", "unknown"]
STATUSES: tuple[Status, ...] = ("has", "reverted", "lacks", "unknown")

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
    covers: list[str]  # the globs of the refs that it speaks for; `*` is every branch and tag
    as_of: str | None  # when the host last confirmed all of those

    def only_change(self) -> Change:
        if len(self.changes) > 1:
            changes = ", ".join(change.story.change for change in self.changes)
            raise AmbiguousError(
                f"Commit {self.sha} is in the stories of several changes: {changes}. "
                "Ask about one of those."
            )
        return self.changes[0]


class Question(ask.Question[Containment], frozen=True):
    """With `refs`, which are globs as for `ingest --ref`, only those refs are listed."""

    revision: str
    refs: tuple[str, ...] = ()

    def urls(self, tx: Transaction) -> list[str]:
        if self.repository:
            return super().urls(tx)
        sha = resolve.revision(tx, None, self.revision).require()
        match resolve.holders(tx, sha):
            case []:
                raise UsageError(f"Commit {sha} is in no stored repository. Add --repo URL.")
            case [url]:
                return [url]
            case urls:
                raise UsageError(f"Commit {sha} is in {', '.join(urls)}. Choose one with --repo.")

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        (url,) = self.urls(tx)
        found = resolve.revision(tx, url, self.revision)
        if found.needs and not found.sha:  # a mistyped commit must not start a crawl
            yield found.needs
            found.require()
        yield [crawls.crawled(tx, *resolve.stored_repository(tx, url)).refresh(tx, self.refs)]
        yield found.needs

    def answer(self, tx: Transaction) -> Containment:
        (url,) = self.urls(tx)
        answer = read(tx, url, resolve.revision(tx, url, self.revision).require(), self.refs)
        if not answer.changes[0].refs:
            wanted = f"matches {' or '.join(self.refs)}" if self.refs else "is stored"
            crawl = command_line("ingest", url)
            raise NotStoredError(f"No ref of {url} {wanted}. To crawl it: {crawl}")
        return answer


def read(tx: Transaction, url: str, sha: str, globs: Sequence[str] = ()) -> Containment:
    """For a stored commit. Its stories are known even if no ref is."""
    crawled = crawls.crawled(tx, *resolve.stored_repository(tx, url))
    covered, changes = Coverage(globs), []
    for story in stories(tx, crawled.id, sha):
        rows = tx.rows(_STATUS, id=crawled.id, sha=sha, root=story.change)
        refs = [RefStatus(*row) for row in rows if not globs or row[0] in covered]
        refs.sort(key=lambda ref: versions.order(ref.ref))
        counts = Counter(ref.status for ref in refs)
        first = _first([ref.ref for ref in refs if ref.status == "has"])
        first = tx.column(_OLDEST_FIRST, id=crawled.id, refs=first)
        changes.append(Change(story, first, {name: counts[name] for name in STATUSES}, refs))
    as_of = crawls.as_text(crawled.as_of(ref.ref for ref in changes[0].refs))
    return Containment(url, sha, changes, crawled.globs(known(tx, crawled.id)), as_of)


def runs(refs: Sequence[RefStatus]) -> list[list[RefStatus]]:
    """Neighbours in one series that one commit decides, so that thousands make a few lines."""
    alike = groupby(refs, lambda ref: (versions.series(ref.ref), ref.status, ref.sha))
    return [list(run) for _, run in alike]


def stories(tx: Transaction, repository_id: int, sha: str) -> list[Story]:
    rows = tx.rows(_MEMBERS, id=repository_id, sha=sha)
    by_root = groupby(rows, lambda row: row[0])
    return [Story(root, [Member(*row[1:]) for row in members]) for root, members in by_root]


def _first(refs: list[str]) -> list[str]:
    """Releases are tags with a number in them, or else such branches. Previews come second."""
    numbered = [ref for ref in refs if re.search("[0-9]", ref)]
    releases = [ref for ref in numbered if ref.startswith("refs/tags/")] or numbered
    releases = [ref for ref in releases if not versions.is_preview(ref)] or releases
    return list({versions.series(ref): ref for ref in reversed(releases)}.values())

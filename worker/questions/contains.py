"""Which refs have a change, through its picks, reverts and relands."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, get_args

from worker import versions
from worker.db.connection import Transaction
from worker.errors import AmbiguousError, NotStoredError, UsageError
from worker.jobs.crawl.listings import TAGS, Coverage
from worker.jobs.crawl.refs import known
from worker.jobs.question import Need
from worker.questions import ask, resolve
from worker.questions import refs as crawls
from worker.questions.by_files import refs as by_files
from worker.questions.by_files.judge import Proposal
from worker.text import command_line

Role = Literal["original", "cherry-pick", "revert", "reland"]
Evidence = Literal["message", "change-id", "author", "files", "subject"]
Status = Literal["has", "partial", "reverted", "lacks", "unknown"]
STATUSES: tuple[Status, ...] = get_args(Status)

_NAMED = re.compile(r"refs/(?!changes/)[^/*?\[]+(/|$)")

_MEMBERS = """
SELECT m.root, m.sha, m.role, m.of_sha, m.evidence, c.subject, to_json(c.committed_at) #>> '{}'
FROM ingest.stories_of(%(id)s, %(sha)s) m,
    LATERAL (SELECT * FROM ingest.commits c WHERE c.id = m.id OFFSET 0) c
ORDER BY m.place
"""

_STATUS = "SELECT * FROM ingest.contains(%(id)s, %(sha)s, %(root)s)"
_PROPOSED = "SELECT * FROM ingest.history_status(%(id)s, %(sha)s, %(root)s, %(names)s::text[])"
_DEFAULT = "SELECT default_branch FROM ingest.repositories WHERE id = %(id)s"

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
    committed_at: str | None


@dataclass(frozen=True)
class Story:
    """A change, named by its first commit (which need not be stored), and its stored commits."""

    change: str
    members: list[Member]

    def called(self, member: Member) -> str:
        """Its role, which for a copy of a revert says that too."""
        is_copy = any(m.sha == member.of_sha and m.role == member.role for m in self.members)
        return "picked revert" if member.role == "revert" and is_copy else member.role


@dataclass(frozen=True)
class RefStatus:
    """Whether a ref has a change, and the commit that decides it. Unless it is `confirmed` by the
    ref's files, that is by history alone; unless it is `checked`, they have not been read."""

    ref: str
    status: Status
    sha: str | None
    evidence: Evidence | None
    checked: bool
    confirmed: bool
    paths: list[str]  # the files that lack their part of a `partial` change


@dataclass(frozen=True)
class Change:
    """A story, the refs in version order, and the first in each series of releases to have it."""

    story: Story
    first: list[str]
    counts: dict[Status, int]
    refs: list[RefStatus]
    default: RefStatus | None  # the default branch, whichever refs were asked for


@dataclass(frozen=True)
class Containment:
    """Where a commit's change is. A commit that reverts or picks several has several changes."""

    repository: str
    sha: str
    changes: list[Change]
    covers: list[str]  # the globs of the refs that it speaks for; `*` is every branch and tag
    as_of: str | None  # when the host last confirmed all of those
    twins: list[str]  # the short names that are both a branch's and a tag's

    def label(self, ref: str) -> str:
        name = versions.short_name(ref)
        kind = "tag" if ref.startswith(f"{TAGS}/") else "branch"
        return f"{name} ({kind})" if name in self.twins else name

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
        crawled, sha = crawls.crawled(tx, *resolve.stored_repository(tx, url)), found.require()
        proposals = {
            story.change: _proposals(tx, crawled, story, sha, self.refs)
            for story in stories(tx, crawled.id, sha)
        }
        yield from by_files.check(tx, crawled.id, url, proposals)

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
    covered, changes, default = Coverage(globs), [], tx.value(_DEFAULT, id=crawled.id)
    names = known(tx, crawled.id)
    covers = crawled.globs(names)
    is_release = _releases(covers)
    for story in stories(tx, crawled.id, sha):
        every = [
            RefStatus(*row) for row in tx.rows(_STATUS, id=crawled.id, sha=sha, root=story.change)
        ]
        every.sort(key=lambda ref: versions.order(ref.ref))
        refs = [ref for ref in every if ref.ref in covered] if globs else every
        counts = Counter(ref.status for ref in refs)
        first = _first([ref.ref for ref in every if ref.status == "has" and is_release(ref.ref)])
        first = tx.column(_OLDEST_FIRST, id=crawled.id, refs=first)
        own = next((ref for ref in every if ref.ref == default), None)
        changes.append(Change(story, first, {name: counts[name] for name in STATUSES}, refs, own))
    as_of = crawls.as_text(crawled.as_of(ref.ref for ref in changes[0].refs))
    shorts = Counter(map(versions.short_name, names))
    return Containment(url, sha, changes, covers, as_of, [n for n in shorts if shorts[n] > 1])


def _proposals(
    tx: Transaction, crawled: crawls.Crawled, story: Story, sha: str, globs: Sequence[str]
) -> list[Proposal]:
    """History's answers: the default branch's first, and then the newest releases'."""
    applying = [member.sha for member in story.members if member.role != "revert"]
    undoing = [member.sha for member in story.members if member.role == "revert"]
    names, covered = known(tx, crawled.id), Coverage(globs)
    asked = [name for name in names if name in covered] if globs else None
    rows = tx.rows(_PROPOSED, id=crawled.id, sha=sha, root=story.change, names=asked)
    is_release = _releases(crawled.globs(names))
    by_ref = {
        ref: Proposal(
            tip,
            status,
            decider,
            applying[0] if applying else "",
            tuple(reversed(undoing if status == "has" else applying)),
            evidence == "subject",
        )
        for ref, tip, status, decider, evidence in rows
    }
    default = tx.value(_DEFAULT, id=crawled.id)
    newest = tx.column(_OLDEST_FIRST, id=crawled.id, refs=list(by_ref))[::-1]
    newest.sort(key=lambda ref: (ref != default, not (is_release(ref) and _is_numbered(ref))))
    return list(dict.fromkeys(by_ref[ref] for ref in newest))


def runs(refs: Sequence[RefStatus]) -> list[list[RefStatus]]:
    """Neighbours in one series that one commit decides, so that thousands make a few lines."""
    alike = groupby(refs, lambda ref: (versions.series(ref.ref), gist(ref)))
    return [list(run) for _, run in alike]


def gist(ref: RefStatus) -> tuple[object, ...]:
    """What is said of it, however surely."""
    return ref.status, ref.sha, *ref.paths


def stories(tx: Transaction, repository_id: int, sha: str) -> list[Story]:
    rows = tx.rows(_MEMBERS, id=repository_id, sha=sha)
    by_root = groupby(rows, lambda row: row[0])
    return [Story(root, [Member(*row[1:]) for row in members]) for root, members in by_root]


def _releases(globs: Sequence[str]) -> Callable[[str], bool]:
    """Branches, tags, and what a crawl was asked for by its name or its folder's, reviews aside."""
    asked = Coverage(["*", *(glob for glob in globs if _NAMED.match(glob))])
    return asked.__contains__


def _is_numbered(ref: str) -> bool:
    return re.search("[0-9]", ref) is not None


def _first(refs: list[str]) -> list[str]:
    """Releases are tags with a number in them, or else such branches. Previews come second."""
    numbered = list(filter(_is_numbered, refs))
    releases = [ref for ref in numbered if ref.startswith("refs/tags/")] or numbered
    releases = [ref for ref in releases if not versions.is_preview(ref)] or releases
    return list({versions.series(ref): ref for ref in reversed(releases)}.values())

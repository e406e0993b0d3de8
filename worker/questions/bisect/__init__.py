"""The next build to test in a range and its rolls, or the commit that broke it."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from worker.db import sources
from worker.db.connection import Transaction, as_array
from worker.errors import NotStoredError, UsageError
from worker.jobs.question import Need
from worker.questions import ask, log, resolve
from worker.questions.bisect import builds, checkout
from worker.questions.bisect.builds import Change
from worker.questions.bisect.search import Progress, Search, Spot, Verdict
from worker.text import brief

_CANDIDATES = 50

_ABOUT = "SELECT subject, author_name FROM ingest.commits WHERE sha = %(sha)s"
_MOVED = """
SELECT m.path FROM ingest.pin_moves m JOIN ingest.repositories r ON r.id = m.repository_id
WHERE r.url = %(url)s AND m.sha = %(sha)s ORDER BY m.position
"""
_SOURCES = """
SELECT DISTINCT pin.value ->> 'source'
FROM unnest(%(shas)s::text[]) sha, jsonb_each(ingest.pins_at(%(id)s, sha) -> 'pins') pin
"""
_IS_UNREAD = """
SELECT true FROM ingest.range_dependencies(%(id)s, %(old)s, %(new)s, '{}') WHERE path = '.'
"""
_IS_UNSETTLED = """
SELECT true FROM ingest.range_dependencies(%(id)s, %(old)s, %(new)s, NULL) WHERE NOT settled LIMIT 1
"""


@dataclass(frozen=True)
class Test:
    """A build: the top repository at `sha`, with each path of `pins` at another commit."""

    id: str  # what to mark
    sha: str
    pins: dict[str, str]
    subject: str | None  # of the commit that it is at, which is the last of `pins` if it has any
    commands: list[str]  # for a POSIX shell in the checkout
    edits: list[str]  # paths in `pins` that no command moves: edit the file that pins them


@dataclass(frozen=True)
class Culprit:
    """If it is `removed`, what broke the build is its absence, as after a rollback."""

    repository: str
    sha: str
    url: str | None  # its page, if the host has any
    dependency: str | None
    rolled_by: str | None
    rolls: list[str]  # every roll that it came by, the top repository's first
    removed: bool
    subject: str | None
    author_name: str | None
    unopened: list[str]  # dependencies that it moves, and whose commits were not tried


@dataclass(frozen=True)
class Bisection:
    """It has a `test`, or a `culprit`, or else the `candidates` that skipped builds leave."""

    repository: str
    old: str
    new: str
    old_sha: str
    new_sha: str
    test: Test | None
    culprit: Culprit | None
    remaining: int  # the commits that may still be the culprit
    steps: int  # about how many tests are left
    candidates: list[Culprit] = field(default_factory=list)  # newest first, and at most 50
    as_of: str | None = None


class Question(ask.Question[Bisection], frozen=True):
    """A mark is a test's `id` or a commit's. `A..B` skips the builds after A, up to B."""

    old: str
    new: str
    good: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    deps: bool = True

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        yield from self._log.missing(tx)
        span = self._log.span(tx)
        progress = self._progress(tx, self._search(tx, span), lenient=True)
        # A roll that was later undone is not opened with the range, and may yet be to blame.
        if self.deps and progress.test is None:
            spans = list(dict.fromkeys(step.span for step in progress.steps if step.span))
            for old, new in spans[:_CANDIDATES]:
                if tx.value(_IS_UNSETTLED, id=span.id, old=old, new=new):
                    yield from log.Question(span.url, old, new, deps=True).missing(tx)

    def answer(self, tx: Transaction) -> Bisection:
        span = self._log.span(tx)
        search = self._search(tx, span)
        progress = self._progress(tx, search)
        left = [] if progress.test else progress.remaining[::-1][:_CANDIDATES]
        candidates = [_culprit(tx, change, progress) for change in left]
        return Bisection(
            repository=span.url,
            old=span.ends[0].name,
            new=span.ends[1].name,
            old_sha=span.old,
            new_sha=span.new,
            test=progress.test and _test(tx, span, search, progress.test),
            culprit=candidates[0] if len(candidates) == 1 else None,
            remaining=len(progress.remaining),
            steps=max(1, (len(progress.remaining) - 1).bit_length()) if progress.test else 0,
            candidates=candidates if len(candidates) > 1 else [],
            as_of=resolve.as_of(*span.ends),
        )

    @property
    def _log(self) -> log.Question:
        return log.Question(self.repository, self.old, self.new, deps=self.deps)

    def _search(self, tx: Transaction, span: log.Span) -> Search:
        if span.ends[1].path:
            raise UsageError("`bisect` takes no path, since any commit may be the cause. Drop it.")
        if span.old == span.new:
            raise UsageError("Both ends are one commit. Give a good one, and a bad one: GOOD..BAD.")
        if not span.require(tx, both_ways=True).size:
            raise UsageError(
                "The range is backwards: its first end is the newer. Swap the two. To find a "
                "fix and not a failure, also mark the builds that have the fix as bad."
            )
        if self.deps and tx.value(_IS_UNREAD, id=span.id, old=span.old, new=span.new):
            raise NotStoredError(
                "The pins of this range have not been read. Ask again with fetching, or without "
                "dependencies (--no-deps)."
            )
        steps = builds.steps(tx, span.id, span.url, span.old, span.new, deps=self.deps)
        if not steps:
            raise UsageError("The two ends share no history, so no builds lie between them.")
        return Search(span.old, steps)

    def _progress(self, tx: Transaction, search: Search, *, lenient: bool = False) -> Progress:
        marks: list[tuple[Spot, Verdict]] = []
        given: dict[Verdict, tuple[str, ...]] = {
            "good": self.good,
            "bad": self.bad,
            "skip": self.skip,
        }
        for verdict, texts in given.items():
            for text in texts:
                ends = [self._spot(tx, search, end) for end in text.split("..", verdict == "skip")]
                if None not in ends:
                    marks += [(spot, verdict) for spot in search.between(*filter(None, ends))]
                elif not lenient:
                    raise UsageError(
                        brief(f"{text} is no build of this range. Mark the ID that `bisect` gave.")
                    )
        return search.progress(marks)

    def _spot(self, tx: Transaction, search: Search, text: str) -> Spot | None:
        if (spot := search.find(text)) is None:
            with suppress(NotStoredError, UsageError):  # a tag, or a position
                found = resolve.revision(tx, self.repository, text.strip(), bound=True)
                return search.find(found.require())
        return spot


def _test(tx: Transaction, span: log.Span, search: Search, spot: Spot) -> Test:
    build = search.builds[spot]
    formats = tx.column(_SOURCES, id=span.id, shas=as_array([span.old, span.new]))
    return Test(
        id=search.ids[spot],
        sha=build.sha,
        pins={pin.path: pin.sha for pin in build.overrides},
        subject=tx.value(_ABOUT, sha=build.key[-1]),
        commands=checkout.commands(build, formats),
        edits=checkout.unmade(build),
    )


def _culprit(tx: Transaction, change: Change, progress: Progress) -> Culprit:
    ((subject, author),) = tx.rows(_ABOUT, sha=change.sha)
    unopened = next((step.unopened for step in progress.steps if step.change == change), None)
    if unopened is None:  # a merge brought it, and the rolls on side branches are single steps
        moved = tx.column(_MOVED, url=change.repository, sha=change.sha)
        unopened = [posixpath.join(change.dependency or "", path) for path in moved]
    return Culprit(
        repository=change.repository,
        sha=change.sha,
        url=sources.commit_page(tx, change.repository, change.sha),
        dependency=change.dependency,
        rolled_by=change.rolls[-1] if change.rolls else None,
        rolls=list(change.rolls),
        removed=change.removed,
        subject=subject,
        author_name=author,
        unopened=list(unopened),
    )

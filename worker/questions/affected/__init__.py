"""The commit that brought a flaw in, and the refs that have the flaw and lack its fix."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from worker.db import sources
from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.formats.messages.causes import causes
from worker.jobs import content
from worker.jobs.question import Need
from worker.questions import ask, contains, log, resolve
from worker.questions.affected.candidates import Guess, guesses
from worker.questions.affected.history import StoredHistory
from worker.questions.contains import Containment
from worker.text import SHORT_ID

Evidence = Literal["given", "message", "code"]
Status = Literal["affected", "fixed", "unaffected", "unknown"]
STATUSES: tuple[Status, ...] = ("affected", "fixed", "unaffected", "unknown")

_Extent = Literal["whole", "part", "none", "unknown"]

_CANDIDATES = 5

_ABOUT = """
SELECT subject, to_json(committed_at) #>> '{}', message FROM ingest.commits WHERE sha = %(sha)s
"""
_FOLLOWS = "SELECT (ingest.ancestry(%(fix)s, %(sha)s)).verdict"
_MEMBERS = """
SELECT root, sha, applies, of_sha FROM ingest.stories_of(%(id)s, %(sha)s) ORDER BY place
"""
# A squashed pull request has its number at the end of its subject.
_NAMED = """
SELECT c.sha FROM ingest.commits c WHERE c.sha <> %(sha)s AND ingest.holds(%(id)s, c.id)
  AND c.sha = (SELECT CASE WHEN %(name)s !~ ':' THEN %(name)s ELSE coalesce(
      ingest.named(%(id)s, %(sha)s, %(name)s),
      (SELECT p.sha FROM ingest.repository_commits m JOIN ingest.commits p ON p.id = m.commit_id
       WHERE %(name)s ^@ 'pull:' AND m.repository_id = %(id)s
         AND p.subject LIKE '%%(#' || substr(%(name)s, 6) || ')'
       ORDER BY p.committed_at LIMIT 1)) END) COLLATE "C"
"""


@dataclass(frozen=True)
class Introduced:
    """With the evidence `code`, it is a guess: the first of the candidates."""

    sha: str
    evidence: Evidence
    subject: str


@dataclass(frozen=True)
class Candidate:
    sha: str
    subject: str
    committed_at: str | None
    reasons: list[str]


@dataclass(frozen=True)
class RefVerdict:
    ref: str
    status: Status


@dataclass(frozen=True)
class Affected:
    """A fix, the commits that the answer takes to have brought the flaw in, and each ref."""

    repository: str
    sha: str
    url: str | None  # the fix's page, if the host has any
    subject: str
    introduced: list[Introduced]
    candidates: list[Candidate]  # from the code alone, likeliest first
    counts: dict[Status, int]
    refs: list[RefVerdict]  # in version order
    opening: list[str]  # every commit that brings the flaw: picks, relands, reverts of the fix
    closing: list[str]  # and every one that takes it away
    history_complete: bool  # else the cause may lie in what is not stored
    unread: int  # patches and files that may change the answer, once they are fetched
    unchecked: int  # refs that are judged by history alone, since their files were not read
    covers: list[str]  # the globs of the refs that it speaks for
    as_of: str | None


class Question(ask.Question[Affected], frozen=True):
    """With `refs`, which are globs as for `ingest --ref`, only those refs are listed."""

    revision: str
    introduced: tuple[str, ...] = ()
    refs: tuple[str, ...] = ()

    def urls(self, tx: Transaction) -> list[str]:
        return self._contains(self.repository, self.revision).urls(tx)

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        (url,) = self.urls(tx)
        given = [resolve.revision(tx, url, text) for text in self.introduced]
        yield [need for one in given for need in one.needs]
        for one in given:  # a mistyped commit must not start a crawl
            one.require()
        yield from self._contains(url, self.revision).missing(tx)
        fix = _Fix(tx, url, resolve.revision(tx, url, self.revision).require())
        if not fix.history.is_whole(fix.sha):  # as for a change that is still in review
            yield from log.Question(url, "HEAD", fix.sha).missing(tx)
        found = fix.guesses()
        yield content.needs(tx, url, fix.history.asked)
        for cause in fix.introduced(self.introduced, found):
            yield from self._contains(url, cause.sha).missing(tx)

    def answer(self, tx: Transaction) -> Affected:
        (url,) = self.urls(tx)
        fixed = self._contains(url, self.revision).answer(tx)
        fix = _Fix(tx, url, fixed.sha)
        found = fix.guesses()
        introduced = fix.introduced(self.introduced, found)
        flaws = [self._contains(url, one.sha).answer(tx) for one in introduced]
        mends, brings = fix.effect(fixed), [fix.effect(flaw) for flaw in flaws]
        refs = [RefVerdict(ref, _status(ref, mends, brings)) for ref in mends.refs]
        counts = Counter(ref.status for ref in refs)
        opening = [*(sha for effect in brings for sha in effect.alike), *mends.opposite]
        closing = [*mends.alike, *(sha for effect in brings for sha in effect.opposite)]
        return Affected(
            repository=url,
            sha=fix.sha,
            url=sources.commit_page(tx, url, fix.sha),
            subject=fix.subject,
            introduced=introduced,
            candidates=[_candidate(tx, guess) for guess in found[:_CANDIDATES]],
            counts={status: counts[status] for status in STATUSES},
            refs=refs,
            opening=list(dict.fromkeys(opening)),
            closing=list(dict.fromkeys(closing)),
            history_complete=fix.history.is_whole(fix.sha),
            unread=fix.history.unread(),
            unchecked=len(mends.unchecked.union(*(effect.unchecked for effect in brings))),
            covers=fixed.covers,
            as_of=fixed.as_of,
        )

    def _contains(self, repository: str | None, revision: str) -> contains.Question:
        return contains.Question(repository, revision, self.refs)


@dataclass(frozen=True)
class _Effect:
    """Where what a commit does is in effect, be that to make a change or to revert it."""

    refs: dict[str, _Extent]
    alike: list[str]  # the commits that do the same
    opposite: list[str]
    unchecked: set[str]


class _Fix:
    def __init__(self, tx: Transaction, url: str, sha: str) -> None:
        self._tx, self._url, self.sha = tx, url, sha
        self._id = resolve.stored_repository(tx, url)[0]
        self.subject, _, self._message = tx.rows(_ABOUT, sha=sha)[0]
        self.history = StoredHistory(tx, self._id)

    def guesses(self) -> list[Guess]:
        commit = self.history.commit(self.sha)
        return guesses(commit, self.history.patch(commit) or {}, self.history)

    def introduced(self, given: Sequence[str], found: list[Guess]) -> list[Introduced]:
        shas = [resolve.revision(self._tx, self._url, text).require() for text in given]
        for sha in shas:
            if self._tx.value(_FOLLOWS, fix=self.sha, sha=sha):
                raise UsageError(
                    f"{sha[:SHORT_ID]} does not come before the fix, so it cannot have brought "
                    "the flaw in. Name an earlier commit, or swap the two."
                )
        evidence: Evidence = "given"
        if not shas:
            shas, evidence = self._named(), "message"
        if not shas and not self.history.is_waiting():
            shas, evidence = [guess.commit.sha for guess in found[:1]], "code"
        return [
            Introduced(sha, evidence, self._tx.value(_ABOUT, sha=sha))
            for sha in dict.fromkeys(shas)
        ]

    def effect(self, answer: Containment) -> _Effect:
        members = self._tx.rows(_MEMBERS, id=self._id, sha=answer.sha)
        applies = {root: does for root, sha, does, _ in members if sha == answer.sha}
        doing = {sha: does == applies[root] for root, sha, does, _ in members}
        # What a revert undoes came before it, and does not bring the flaw back.
        first = {sha for _, sha, _, of in members if not of}
        seen: dict[str, set[str]] = {}
        for change in answer.changes:
            whole = "has" if applies[change.story.change] else "reverted"
            for ref in change.refs:
                seen.setdefault(ref.ref, set()).add("whole" if ref.status == whole else ref.status)
                if ref.sha and ref.status in ("has", "reverted"):  # the files may name others
                    doing.setdefault(ref.sha, ref.status == whole)
        return _Effect(
            {ref: _extent(statuses) for ref, statuses in seen.items()},
            [sha for sha in doing if doing[sha]],
            [sha for sha in doing if not doing[sha] and sha not in first],
            {ref.ref for change in answer.changes for ref in change.refs if not ref.checked},
        )

    def _named(self) -> list[str]:
        """What it reverts, or else what its message blames."""
        where = {"id": self._id, "sha": self.sha}
        members = self._tx.rows(_MEMBERS, **where)
        reverted = [root for root, sha, applies, _ in members if sha == self.sha and not applies]
        names = reverted or causes(self._message)
        return [sha for name in names for sha in self._tx.column(_NAMED, **where, name=name)]


def _candidate(tx: Transaction, guess: Guess) -> Candidate:
    ((subject, time, _),) = tx.rows(_ABOUT, sha=guess.commit.sha)
    return Candidate(guess.commit.sha, subject, time, guess.reasons())


def _extent(statuses: set[str]) -> _Extent:
    if statuses == {"whole"}:
        return "whole"
    return (
        "part"
        if statuses & {"whole", "partial"}
        else "unknown"
        if "unknown" in statuses
        else "none"
    )


def _status(ref: str, fix: _Effect, flaws: list[_Effect]) -> Status:
    extents = {flaw.refs[ref] for flaw in flaws}
    if fix.refs[ref] == "whole":
        return "fixed"
    if extents == {"none"}:
        return "unaffected"
    return "affected" if extents & {"whole", "part"} and fix.refs[ref] != "unknown" else "unknown"

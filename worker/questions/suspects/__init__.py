"""A range's commits, through its rolls, with the likeliest cause of a failure first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from msgspec.structs import force_setattr

from worker import limits
from worker.db import contents, repositories
from worker.db.connection import Transaction, as_array
from worker.db.contents import File, Patch, Wanted
from worker.errors import UsageError
from worker.formats import diffs, failures
from worker.jobs import content
from worker.jobs.question import Need
from worker.questions import ask, contains, log
from worker.questions.log import Dependency, Log, LogEntry
from worker.questions.suspects import ranking
from worker.questions.suspects.ranking import Change, Ranked, Ranking

_REASONS, _STRONG = 3, 1.2
_GITLINK = 0o160000

# A roll's own paths are those of its pins. OFFSET 0 keeps a probe for each commit and path.
_COMMITS = f"""
SELECT c.sha, left(c.message, 4000), f.paths, f.blobs, f.added,
       ARRAY(SELECT l.path FROM unnest(f.paths, f.links) l (path, is_link) WHERE l.is_link)
FROM ingest.commits c, LATERAL (
    SELECT coalesce(array_agg(p.path), '{{}}') AS paths,
           array_agg(encode(f.new_id, 'hex')) AS blobs,
           array_agg(p.path) FILTER (WHERE f.change = 'add') AS added,
           array_agg(f.new_mode = {_GITLINK}) AS links
    FROM ingest.file_changes f,
        LATERAL (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id OFFSET 0) p
    WHERE f.commit_id = c.id) f
WHERE c.sha = ANY (%(shas)s::text[] COLLATE "C")
"""
_ROLLED = """
SELECT member.* FROM ingest.range_dependencies(%(id)s, %(old)s, %(new)s, NULL) d,
    unnest(d.added || d.removed, d.added_by || d.removed_by) member
"""
_MOVES = """
SELECT sha, path FROM ingest.pin_moves
WHERE repository_id = %(id)s AND sha = ANY (%(shas)s::text[] COLLATE "C")
"""


@dataclass(frozen=True)
class Suspect:
    """If it is `removed`, the range took it out, and its absence is what is suspected."""

    repository: str
    sha: str
    dependency: str | None
    rolled_by: str | None
    rolls: list[str]  # every roll that it came by, the top repository's first; or none
    reasons: list[str]  # strongest first
    lines: list[str]  # the failure's, that those rest on
    reverted_by: str | None
    reverted_later: bool  # that revert lies after the range, and has no part in the order
    removed: bool
    net: bool | None  # as in a log
    subject: str | None
    author_name: str | None
    committed_at: str | None
    score: float  # to compare within one answer


@dataclass(frozen=True)
class Suspects:
    """Of the range's `commits`, so many `matched` the failure. Without one, all are in order of
    size. `unread` patches and files may change the order, once they are fetched."""

    repository: str
    old: str
    new: str
    old_sha: str
    new_sha: str
    paths: list[str]
    ranked_by: Literal["failure", "size"]
    commits: int
    matched: int
    suspects: list[Suspect]
    dependencies: list[Dependency] = field(default_factory=list)
    unread: int = 0
    near_paths: list[str] = field(default_factory=list)
    as_of: str | None = None
    no_gitiles: list[str] = field(default_factory=list)

    @property
    def is_weak(self) -> bool:
        """No more than words, folders or the kind of file speak for any of them."""
        return self.ranked_by == "failure" and all(one.score < _STRONG for one in self.suspects)


class Question(ask.Question[Suspects], frozen=True):
    """`failure` is any text: a stack, a build's or a test's output, a list of files."""

    old: str
    new: str
    failure: str = ""
    paths: tuple[str, ...] = ()
    deps: bool = True
    limit: int | None = 10

    def __post_init__(self) -> None:
        if len(self.failure) > limits.FAILURE_CHARACTERS:
            raise UsageError(
                f"The failure is longer than {limits.FAILURE_CHARACTERS:,} characters. "
                "Give only its part of the log: the stack, or the first errors."
            )
        force_setattr(self, "failure", failures.cleaned(self.failure))

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        yield from self._log.missing(tx)
        wanted: dict[str, list[Wanted]] = defaultdict(list)
        for url, one in _Case(tx, self._log.answer(tx), self.failure).wanted():
            wanted[url].append(one)
        yield [need for url in wanted for need in content.needs(tx, url, wanted[url])]

    def answer(self, tx: Transaction) -> Suspects:
        listed = self._log.answer(tx)
        if listed.backwards:
            raise UsageError("The range is backwards: its first end is the newer. Swap the two.")
        case = _Case(tx, listed, self.failure)
        ranked, unread = case.rank()
        return Suspects(
            repository=listed.repository,
            old=listed.old,
            new=listed.new,
            old_sha=listed.old_sha,
            new_sha=listed.new_sha,
            paths=listed.paths,
            ranked_by="failure" if self.failure.strip() else "size",
            commits=len(case.entries),
            matched=len(ranked),
            suspects=[case.suspect(each) for each in ranked[: self.limit or None]],
            dependencies=listed.dependencies,
            unread=unread,
            near_paths=listed.near_paths,
            as_of=listed.as_of,
            no_gitiles=listed.no_gitiles,
        )

    @property
    def messages_of(self) -> str | None:
        return self._log.messages_of

    @property
    def _log(self) -> log.Question:
        asked = self.repository, self.old, self.new, self.paths, self.deps
        return log.Question(*asked, merges=not self.paths)


class _Case:
    """A range's commits and a failure."""

    def __init__(self, tx: Transaction, listed: Log, failure: str) -> None:
        self._tx, self._listed = tx, listed
        self._id = repositories.find(tx, listed.repository)
        self.entries: dict[Change, LogEntry] = {}
        self._blobs: dict[tuple[str, str], str | None] = {}
        entries = [entry for entry in listed.entries if entry.sha]
        self._shas = {entry.sha or "" for entry in entries}
        shas = as_array(self._shas)
        commits = {row[0]: row[1:] for row in tx.rows(_COMMITS, shas=shas)}
        moves = defaultdict(list)
        for sha, path in tx.rows(_MOVES, id=self._id, shas=shas):
            moves[sha].append(path)
        opened = {dependency.path for dependency in listed.dependencies if dependency.opened}
        for entry in entries:
            sha = entry.sha or ""
            message, paths, blobs, added, links = commits[sha]
            self._blobs |= {
                (sha, path): blob for path, blob in zip(paths, blobs or (), strict=True)
            }
            moved = dict.fromkeys(() if entry.dependency else moves[sha] + links)
            change = Change(
                sha,
                message,
                [path for path in paths if path not in links],
                entry.dependency or "",
                frozenset(added or ()),
                [path for path in moved if path not in opened],
                bool(entry.removed),
                entry.net is False,
            )
            self.entries[change] = entry
        self._ranking = None
        if failure.strip():
            self._ranking = Ranking(failures.failure(failure), list(self.entries))

    def wanted(self) -> list[tuple[str, Wanted]]:
        """Each with the repository to ask."""
        patches, files = self._reading()
        changes: list[tuple[Change, Wanted]] = [
            *patches.items(),
            *((change, file) for (change, _), file in files.items()),
        ]
        return [(self.entries[change].repository or "", one) for change, one in changes]

    def rank(self) -> tuple[list[Ranked], int]:
        """Also how much of what it would read is not there."""
        if not self._ranking:
            return ranking.by_size(list(self.entries)), 0
        patches, files = self._reading()
        wanted: list[Wanted] = [*patches.values(), *files.values()]
        found = contents.read(self._tx, wanted)
        ranked = self._ranking.rank(
            {c: diffs.edits(found[one].diffs()) for c, one in patches.items() if one in found},
            {key: found[one].lines() for key, one in files.items() if one in found},
        )
        return ranked, sum(one not in found or found[one].problem == "refused" for one in wanted)

    def suspect(self, ranked: Ranked) -> Suspect:
        entry, sha = self.entries[ranked.change], ranked.change.sha
        revert = entry.reverted_by or self._revert_of(entry.repository or "", sha)
        return Suspect(
            repository=entry.repository or "",
            sha=sha,
            dependency=entry.dependency,
            rolled_by=entry.rolled_by,
            rolls=self._rolls(entry),
            reasons=[evidence.reason for evidence in ranked.reasons(_REASONS)],
            lines=self._ranking.lines_behind(ranked.reasons(_REASONS)) if self._ranking else [],
            reverted_by=revert,
            reverted_later=bool(revert) and not entry.reverted_by and revert not in self._shas,
            removed=ranked.change.removed,
            net=entry.net,
            subject=entry.subject,
            author_name=entry.author_name,
            committed_at=entry.committed_at,
            score=round(ranked.score, 2),
        )

    def _reading(self) -> tuple[dict[Change, Patch], dict[tuple[Change, str], File]]:
        if not self._ranking:
            return {}, {}
        files = {
            (change, path): File(change.sha, path, blob)
            for change, path in self._ranking.worth_reading()
            if (blob := self._blobs[change.sha, path])
        }
        return {change: Patch(change.sha) for change in self._ranking.worth_a_patch()}, files

    def _rolls(self, entry: LogEntry) -> list[str]:
        rolls = [entry.rolled_by]
        while rolls[0] in self._rolled_by and self._rolled_by[rolls[0]] not in rolls:
            rolls.insert(0, self._rolled_by[rolls[0]])
        return [] if None in rolls else list(filter(None, rolls))

    @cached_property
    def _rolled_by(self) -> dict[str | None, str | None]:
        """For the commits of dependencies, also those that a path has left out."""
        listed = self._listed
        if listed.paths and listed.dependencies:
            return dict(self._tx.rows(_ROLLED, id=self._id, old=listed.old_sha, new=listed.new_sha))
        return {entry.sha: entry.rolled_by for entry in self.entries.values() if entry.dependency}

    def _revert_of(self, url: str, sha: str) -> str | None:
        id_ = repositories.find(self._tx, url)
        stories = contains.stories(self._tx, id_, sha) if id_ else []
        members = (member for story in stories for member in story.members)
        return next((m.sha for m in members if m.of_sha == sha and m.role == "revert"), None)

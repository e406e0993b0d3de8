"""The commits of a range, with what is reverted and what is the net change."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from worker.db import ranges, sources
from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.jobs.dependencies.readers import reader_of
from worker.jobs.dependencies.rolls import RollsKind, RollsState
from worker.jobs.question import Need
from worker.jobs.range import RangeKind, RangeState
from worker.questions import ask, resolve
from worker.questions.by_files import net
from worker.questions.merges import Merges
from worker.questions.paths import Paths
from worker.questions.resolve import Revision
from worker.text import command_line

_ENDS = "SELECT * FROM ingest.range_ends(%(id)s, %(old)s, %(new)s)"

# Times are text, since Python's own type ends with the year 9999.
# OFFSET 0 keeps a probe for each commit and path, where a join would read them all.
_ENTRIES = """
SELECT l.repository, l.sha, l.dependency, l.rolled_by, l.removed, l.reverted_by, l.net, l.problem,
       c.subject, c.author_name, c.author_email, to_json(c.committed_at) #>> '{}',
       ARRAY(SELECT git.bug_key(b.bug) FROM ingest.commit_bugs b WHERE b.commit_id = c.id
             GROUP BY 1 ORDER BY min(b.position)),
       (SELECT mode() WITHIN GROUP (ORDER BY coalesce(
                   substring(f.path, '^[^/]+/(?:[^/]+/)?'), '') COLLATE "C")
        FROM (SELECT (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id)
              FROM ingest.file_changes f WHERE f.commit_id = c.id OFFSET 0) f)
FROM ingest.log(%(id)s, %(old)s, %(new)s, %(deps)s::jsonb, %(paths)s::text[], %(skip)s,
                %(limit)s, %(walks)s::jsonb, %(merges)s::bigint[]) WITH ORDINALITY l
LEFT JOIN LATERAL (SELECT * FROM ingest.commits c WHERE c.sha = l.sha OFFSET 0) c ON true
ORDER BY l.ordinality
"""

_NET = """
SELECT sha FROM ingest.log(%(id)s, %(old)s, %(new)s, NULL, %(paths)s::text[],
                           walks => %(walks)s::jsonb)
WHERE (%(walks)s::jsonb ->> 'dropped') <> '{}' AND net
"""

_DEPENDENCIES = "FROM ingest.range_dependencies(%(id)s, %(old)s, %(new)s, %(paths)s::text[])"
_MOVED = f"""
SELECT to_jsonb(d)::text, path, url, nullif(old_revision, ''), nullif(new_revision, ''),
       old_sha, new_sha, rolls, added IS NOT NULL, problem, failed, parent, parent_url
{_DEPENDENCIES} d
"""
# The pins of both ends are read, as is what each commit between them has moved, and no fetch
# could add to any dependency.
_ARE_OPENED = f"""
SELECT ingest.reader_at(%(id)s, %(old)s) = %(reader)s
   AND ingest.reader_at(%(id)s, %(new)s) = %(reader)s
   AND NOT EXISTS (SELECT FROM ingest.commits c
                   WHERE c.id = ANY ((ingest.between(%(id)s, %(old)s, %(new)s)).ids)
                     AND NOT ingest.moves_known(%(id)s, c, watched, %(reader)s))
   AND NOT EXISTS (SELECT {_DEPENDENCIES} WHERE NOT settled)
FROM ingest.pin_paths(%(id)s) watched
"""
_NOTICE = """
SELECT pins ->> 'notice' FROM ingest.pins_at(%(id)s, %(new)s) pins
WHERE pins ? 'pins' OR NOT ingest.pins_at(%(id)s, %(old)s) ? 'pins'
"""


@dataclass(frozen=True)
class LogEntry:
    """A row of git.log, with its commit's subject, author, time, bugs and main directory."""

    repository: str | None
    sha: str | None
    dependency: str | None
    rolled_by: str | None
    removed: bool | None
    reverted_by: str | None
    net: bool | None
    problem: str | None
    subject: str | None
    author_name: str | None
    author_email: str | None
    committed_at: str | None
    bugs: list[str]
    directory: str | None


@dataclass(frozen=True)
class Dependency:
    """Its pins as written and as IDs. One that was added or dropped has not `failed`."""

    path: str
    url: str | None
    old: str | None
    new: str | None
    old_sha: str | None
    new_sha: str | None
    rolls: int
    opened: bool
    problem: str | None
    failed: bool
    parent: str | None  # the path of the dependency that pins it; None at the top
    parent_url: str | None  # of the repository whose commits roll it


@dataclass(frozen=True)
class Log:
    """The commits of a range, newest first."""

    repository: str
    old: str
    new: str
    old_sha: str
    new_sha: str
    paths: list[str]
    net: bool
    entries: list[LogEntry]
    dependencies: list[Dependency] = field(default_factory=list)
    as_of: str | None = None  # when the host last confirmed the refs at its ends
    backwards: bool = False  # it is empty because the newer end was given first
    more: bool = False  # entries follow the question's `limit`
    near_paths: list[str] = field(default_factory=list)  # for a path that matches nothing
    unread_merges: int = 0  # that may change a path themselves, and are left out
    unchecked: int = 0  # entries of the net change that the old end's files may yet show it has
    no_gitiles: list[str] = field(default_factory=list)  # the repositories with no such pages
    notice: str | None = None  # no pins were found, or some files that may hold them are not read


class Question(ask.Question[Log], frozen=True):
    """Only what touches one of `paths`, or a path that follows `new`, as in `v2/lib`."""

    old: str
    new: str
    paths: tuple[str, ...] = ()
    deps: bool = False
    net: bool = False  # without what was reverted, or had already shipped
    skip: int = 0
    limit: int | None = None
    merges: bool = True  # with paths, those whose version of one is no parent's

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        old, new = self._revisions(tx)
        yield old.needs + new.needs
        span = self._span(tx, old, new)
        if (walked := span.stored(tx)) is None:
            yield [span.need()]
        elif walked.size:
            if not walked.has_way_back:  # NEW..OLD shows what had already shipped
                yield [span.swapped().need(optional=not self.net)]
            for paths in self._to_open(tx, span) if self.deps else ():
                if not span.is_opened(tx, paths):
                    yield [span.open_dependencies(paths)]
            if self.merges and (paths := self._paths(tx, span).filter().paths):
                yield from Merges(tx, walked.walks, paths).needs(span.url)
            if self.net and (shas := self._unchecked(tx, span)):
                yield from net.check(tx, span.id, span.url, span.old, shas)

    def answer(self, tx: Transaction) -> Log:
        span = self.span(tx)
        walked = span.require(tx, both_ways=self.net)
        # Going back, a parent would only seem to take its dependencies' commits out.
        deps = self.deps and walked.size > 0
        typed = self._paths(tx, span)
        wanted = typed.filter()
        where = span.ids | {"paths": wanted.paths}
        given = {"skip": self.skip, "limit": self.limit and self.limit + 1, "walks": walked.walks}
        merges, unread = self._merges(tx, walked, wanted.paths)
        moved = tx.rows(_MOVED, **where) if deps else []
        within = f"[{','.join(row[0] for row in moved)}]"
        found = tx.rows(_ENTRIES, **where, **given, deps=within, merges=merges)
        rows = [LogEntry(*row) for row in found]
        entries = [row for row in rows[: self.limit] if not self.net or row.net is not False]
        own = [row.sha for row in entries if self.net and row.sha and not row.dependency]
        is_empty = not self.skip and not any(row.sha for row in rows)
        return Log(
            repository=span.url,
            old=span.ends[0].name,
            new=span.ends[1].name,
            old_sha=span.old,
            new_sha=span.new,
            paths=wanted.shown,
            net=self.net,
            entries=entries,
            dependencies=[Dependency(*row[1:]) for row in moved],
            as_of=resolve.as_of(*span.ends),
            backwards=not walked.size and span.old != span.new,
            more=self.limit is not None and len(rows) > self.limit,
            near_paths=typed.near(wanted.shown if is_empty else wanted.unmatched),
            unread_merges=unread,
            unchecked=len(net.unchecked(tx, span.id, span.old, walked.walks, own)),
            no_gitiles=sources.without_gitiles(tx, {span.url, *(r.repository or "" for r in rows)}),
            notice=tx.value(_NOTICE, **span.ids) if deps else None,
        )

    def can_open_more(self, tx: Transaction) -> bool:
        """Whether a fetch could add to its dependencies."""
        span = self.span(tx)
        return not all(span.is_opened(tx, p) for p in self._to_open(tx, span))

    @property
    def messages_of(self) -> str | None:
        return None if self.deps else self.repository

    def span(self, tx: Transaction) -> "Span":
        return self._span(tx, *self._revisions(tx))

    def _span(self, tx: Transaction, old: Revision, new: Revision) -> "Span":
        old.require(), new.require()
        id_, url = resolve.stored_repository(tx, self.repository or "")
        ends = tx.rows(_ENDS, id=id_, old=old.name, new=new.name)[0]
        return Span(id_, url, ends[0], ends[1], (old, new))

    def _revisions(self, tx: Transaction) -> tuple[Revision, Revision]:
        old = resolve.revision(tx, self.repository, self.old, bound=True)
        return old, resolve.revision(tx, self.repository, self.new)

    def _paths(self, tx: Transaction, span: "Span") -> Paths:
        return Paths(tx, span.ids | {"deps": self.deps}, span.ends[1].path, self.paths)

    def _merges(
        self, tx: Transaction, walked: ranges.Walked, paths: list[str] | None
    ) -> tuple[list[int] | None, int]:
        if not self.merges:
            return [], 0
        return Merges(tx, walked.walks, paths).listed() if paths else (None, 0)

    def _unchecked(self, tx: Transaction, span: "Span") -> list[str]:
        walks = span.require(tx, both_ways=True).walks
        given = {"walks": walks, "paths": self._paths(tx, span).filter().paths}
        return net.unchecked(tx, span.id, span.old, walks, tx.column(_NET, **span.ids, **given))

    def _to_open(self, tx: Transaction, span: "Span") -> Iterator[list[str] | None]:
        """The paths whose dependencies count. Only once the pins are read is it known that a path
        does not start at the top, and may be in any of them."""
        paths = self._paths(tx, span)
        exact = paths.exact()
        yield [exact.get(path, path) for path in paths.typed] or None
        if len(exact) < len(paths.typed):
            yield None


@dataclass(frozen=True)
class Span:
    """A range of a stored repository, by the IDs of its ends."""

    id: int
    url: str
    old: str
    new: str
    ends: tuple[Revision, Revision]

    @property
    def ids(self) -> dict[str, object]:
        return {"id": self.id, "old": self.old, "new": self.new}

    def stored(self, tx: Transaction) -> ranges.Walked | None:
        return ranges.walked(tx, self.id, self.old, self.new)

    def require(self, tx: Transaction, *, both_ways: bool) -> ranges.Walked:
        if (walked := self.stored(tx)) is None:
            raise self._refusal("Some of the range's commits are not stored.")
        if both_ways and walked.size and not walked.has_way_back:
            raise self.swapped()._refusal("The net change depends on what only the older end has.")
        return walked

    def is_opened(self, tx: Transaction, paths: list[str] | None) -> bool:
        reader = reader_of(tx, self.id).name
        return bool(tx.value(_ARE_OPENED, **self.ids, paths=paths, reader=reader))

    def swapped(self) -> "Span":
        return Span(self.id, self.url, self.new, self.old, self.ends[::-1])

    def need(self, *, optional: bool = False) -> Need:
        fields = {"stage": "store", "progress": RangeState(old=self.old, tip=self.new)}
        return Need(RangeKind.name, self.url, f"{self.old}..{self.new}", fields, optional=optional)

    def open_dependencies(self, paths: list[str] | None) -> Need:
        fields = {
            "stage": "store",
            "progress": RollsState(spans=[(self.old, self.new)], paths=paths),
        }
        return Need(RollsKind.name, self.url, f"{self.old}..{self.new}", fields, str(paths))

    def _refusal(self, cause: str) -> NotStoredError:
        return NotStoredError(
            f"{cause} To fetch that: {command_line('ingest', self.need().target)}"
        )

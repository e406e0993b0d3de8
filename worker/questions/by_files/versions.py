"""Which version of a file a commit has, as far as stored history tells, through renames.

Along first parents, a file changes only in the commits that list it, and in those that list no
files, such as merges. After one of those its version is not known, and must be asked for there.
"""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from worker.db.connection import Transaction, as_array
from worker.db.contents import File

_RENAMES = 4  # in a row
_NAMES = 8

_COLUMNS = "c.sha, m.place, coalesce(date_part('epoch', c.committed_at), 0)"
_LANDING = "LEFT JOIN LATERAL (SELECT * FROM ingest.landing(%(id)s, c.id) OFFSET 0) m ON true"
# OFFSET 0 keeps a probe for each change, where a join might read all commits.
_TOUCHES = f"""
SELECT {_COLUMNS}, f.path, f.source_path, encode(f.new_id, 'hex') FROM (
    SELECT f.commit_id, p.path, CASE WHEN f.change = 'rename' THEN f.source_path END, f.new_id
    FROM unnest(%(paths)s::text[]) name,
        LATERAL (SELECT * FROM ingest.paths p WHERE p.path = name OFFSET 0) p,
        LATERAL (SELECT * FROM ingest.file_changes f WHERE f.path_id = p.id OFFSET 0) f
    UNION
    SELECT f.commit_id, (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id), name, f.new_id
    FROM unnest(%(paths)s::text[]) name, LATERAL (
        SELECT * FROM ingest.file_changes f WHERE f.source_path = name AND f.change = 'rename'
        OFFSET 0) f
) f (commit_id, path, source_path, new_id),
LATERAL (SELECT * FROM ingest.commits c WHERE c.id = f.commit_id OFFSET 0) c {_LANDING}
WHERE ingest.holds(%(id)s, c.id)
"""
# From whichever is shorter: this repository's line, or the merges of all repositories.
_UNLISTED_ON_LINE = """
WITH line (is_long) AS (
    SELECT (SELECT count(*) FROM (SELECT FROM ingest.merge_parents LIMIT size) few) < size
    FROM (SELECT coalesce(max(place) >> 32, 0) FROM ingest.mainline
          WHERE repository_id = %(id)s) line (size)
)
SELECT c.sha, m.place, m.clock::float8 FROM (
    SELECT commit_id FROM ingest.merge_parents WHERE (TABLE line)
    UNION
    SELECT commit_id FROM ingest.mainline m
    WHERE NOT (TABLE line) AND repository_id = %(id)s AND ingest.on_line(place)
      AND (SELECT true FROM ingest.merge_parents WHERE commit_id = m.commit_id LIMIT 1)
    UNION
    SELECT id FROM ingest.commits WHERE NOT files_known AND cardinality(parents) < 2
) unlisted,
    LATERAL (SELECT * FROM ingest.landing(%(id)s, commit_id) OFFSET 0) m,
    LATERAL (SELECT c.sha FROM ingest.commits c WHERE c.id = commit_id OFFSET 0) c
WHERE ingest.on_line(m.place)
ORDER BY m.place
"""
# Down to the mainline; and unless `deep`, only to the first commit that lists no files.
_FIRST_PARENTS = f"""
WITH RECURSIVE line (sha, place, time, parent, listed) AS (
    SELECT NULL::text COLLATE "C", NULL::bigint, 0::float8, tip COLLATE "C", true
    FROM unnest(%(tips)s::text[]) tip
    UNION
    SELECT {_COLUMNS}, c.parents[1], c.files_known FROM line,
        LATERAL (SELECT * FROM ingest.commits c WHERE c.sha = line.parent OFFSET 0) c {_LANDING}
    WHERE ingest.on_line(line.place) IS NOT TRUE AND (line.listed OR %(deep)s)
)
SELECT * FROM line WHERE sha IS NOT NULL
"""


class Step(NamedTuple):
    """A commit that may change a file."""

    sha: str
    place: int | None  # on the mainline
    time: float
    blobs: Mapping[str, str | None] | None = None  # by name; None if it lists no files

    @property
    def on_line(self) -> bool:
        """As ingest.on_line."""
        return self.place is not None and not self.place & 0xFFFFFFFF


class _Commit(NamedTuple):
    step: Step
    parent: str | None
    listed: bool


def _place(step: Step) -> int:
    return step.place or 0


class Graph:
    """The first-parent lines of one repository, and the changes to some of its paths."""

    def __init__(self, tx: Transaction, repository_id: int, tips: Collection[str]) -> None:
        self._tx, self._id = tx, repository_id
        self._commits: dict[str, _Commit | None] = {}
        self._touches: dict[str, dict[str, tuple[Step, str | None]]] = {}  # by path and commit
        self._files: dict[str, Versions] = {}
        self._later: defaultdict[str, set[str]] = defaultdict(set)
        self._earlier: defaultdict[str, set[str]] = defaultdict(set)
        self.unlisted = [Step(*row) for row in tx.rows(_UNLISTED_ON_LINE, id=repository_id)]
        self._walk(tips, deep=False)

    def files(self, paths: Collection[str]) -> dict[str, "Versions"]:
        self._files |= self._follow([path for path in paths if path not in self._files])
        return {path: self._files[path] for path in paths}

    def _follow(self, paths: Collection[str]) -> dict[str, "Versions"]:
        names = {path: [path] for path in paths}
        for renames in (self._later, self._earlier):
            ends = {path: [path] for path in paths}
            for _ in range(_RENAMES):
                self._read_touches(name for found in ends.values() for name in found)
                for path, found in ends.items():
                    others = {other for name in found for other in renames[name]}
                    ends[path] = sorted(others.difference(names[path]))[: _NAMES - len(names[path])]
                    names[path] += ends[path]
        self._read_touches(name for found in names.values() for name in found)
        return {path: Versions(self, self._steps(found), found) for path, found in names.items()}

    def commit(self, sha: str) -> _Commit | None:
        """None if it is not stored."""
        if sha not in self._commits:
            self._commits[sha] = None
            self._walk([sha], deep=True)
        return self._commits[sha]

    def _walk(self, tips: Collection[str], *, deep: bool) -> None:
        rows = self._tx.rows(_FIRST_PARENTS, id=self._id, tips=as_array(tips), deep=deep)
        for sha, place, time, parent, listed in rows:
            self._commits[sha] = _Commit(Step(sha, place, time), parent, listed)

    def _read_touches(self, paths: Iterable[str]) -> None:
        new: dict[str, dict[str, tuple[Step, str | None]]] = {
            path: {} for path in paths if path not in self._touches
        }
        rows = self._tx.rows(_TOUCHES, id=self._id, paths=list(new)) if new else ()
        for sha, place, time, path, source, blob in rows:
            step = Step(sha, place, time)
            # A change of type is a deletion and an addition, and so is a swap of two names.
            if path in new and (blob or sha not in new[path]):
                new[path][sha] = step, blob
            if source in new:
                new[source].setdefault(sha, (step, None))
            if source:
                self._later[source].add(path)
                self._earlier[path].add(source)
        self._touches |= new

    def _steps(self, names: Sequence[str]) -> dict[str, Step]:
        steps: dict[str, Step] = {}
        for name in names:
            for sha, (step, blob) in self._touches[name].items():
                others = steps[sha].blobs if sha in steps else None
                steps[sha] = step._replace(blobs={**(others or {}), name: blob})
        return steps


class Versions:
    """Of one file. Its own name comes first among its `names`."""

    def __init__(self, graph: Graph, touches: Mapping[str, Step], names: Sequence[str]) -> None:
        self._graph, self.touches, self.names = graph, touches, names
        self._on_line = sorted((step for step in touches.values() if step.on_line), key=_place)

    def steps(self, tip: str) -> Iterator[Step]:
        """Newest first."""
        commit = self._graph.commit(tip)
        while commit and not commit.step.on_line:
            step, parent, listed = commit
            if step.sha in self.touches:
                yield self.touches[step.sha]
            if not listed:
                yield step
            commit = self._graph.commit(parent) if parent else None
            if parent and not commit and listed:  # history is cut here
                yield step
        if commit:
            lines = (_below(line, commit.step) for line in (self._on_line, self._graph.unlisted))
            yield from heapq.merge(*lines, key=_place, reverse=True)

    def at(self, steps: Iterable[Step]) -> File | None:
        """The version after these steps, which go newest first. None if there is no such file."""
        found: dict[str, File | None] = {}
        for step in steps:
            if step.blobs is None:
                return next(filter(None, found.values()), None) or self._likely(step, found)
            for name, blob in step.blobs.items():
                found.setdefault(name, File(step.sha, name, blob) if blob else None)
            if own := found.get(self.names[0]):
                return own
            if len(found) == len(self.names):
                break
        return next(filter(None, found.values()), None)

    def _likely(self, unlisted: Step, gone: Collection[str]) -> File | None:
        """Where to ask for it: under the name that it had when that commit landed."""
        if unlisted.on_line:
            earlier = [x for x in self.touches.values() if 0 < _place(x) < _place(unlisted)]
            earlier.sort(key=_place)
        else:
            earlier = [x for x in self.touches.values() if x.time <= unlisted.time]
            earlier.sort(key=lambda step: (step.time, step.sha))
        blobs = {name: blob for step in earlier for name, blob in (step.blobs or {}).items()}
        names = [name for name in self.names if name not in gone]
        names.sort(key=lambda name: not blobs.get(name))
        if unlisted.on_line:  # a merge brings no file that no commit below it has had
            names = [name for name in names if name in blobs]
        return File(unlisted.sha, names[0]) if names else None


def _below(line: Sequence[Step], top: Step) -> Iterator[Step]:
    return (line[n] for n in reversed(range(bisect_right(line, _place(top), key=_place))))

"""The way from a range's older end to its newer, as builds that each differ by one commit.

A roll becomes its parent with the dependency at each commit in turn, and then the roll itself.
A merge is one step, which keeps the commits that it brought for later.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from worker import limits
from worker.db.connection import Transaction, as_array
from worker.errors import UsageError

_SPAN = "SELECT * FROM ingest.pin_span(%(id)s, ARRAY[%(old)s, %(new)s])"
# OFFSET 0 keeps a probe for each commit, where a join would read them all.
_COMMITS = """
SELECT member.sha, c.parents, (SELECT digest FROM ingest.commit_pins p
                               WHERE p.repository_id = %(id)s AND p.sha = member.sha COLLATE "C")
FROM unnest(%(shas)s::text[]) member (sha) LEFT JOIN LATERAL (
    SELECT parents FROM ingest.commits c WHERE c.sha = member.sha COLLATE "C" OFFSET 0) c ON true
"""
_MOVES = """
SELECT path_at, pin, coalesce(f.followed, pin ->> 'url'),
       theirs, ingest.pinned(theirs, d.old_pin ->> 'revision'),
       ingest.pinned(theirs, d.new_pin ->> 'revision'),
       ingest.handed_down(%(via)s::jsonb, old_set, path_at, pin)::text
FROM ingest.pins_via(%(id)s, %(old)s, %(scope)s, %(prefix)s, %(via)s::jsonb) old_set
    CROSS JOIN ingest.pins_via(%(id)s, %(new)s, %(scope)s, %(prefix)s, %(via)s::jsonb) new_set
    CROSS JOIN ingest.pin_differences(old_set, new_set) d
    CROSS JOIN coalesce(d.old_pin, d.new_pin) pin
    CROSS JOIN ingest.checkout_path(%(prefix)s, d.old_path, pin) path_at
    LEFT JOIN ingest.followed(%(id)s, coalesce(d.new_pin, d.old_pin) ->> 'url', '-infinity') f
        ON true
    CROSS JOIN coalesce(f.repository_id, ingest.holder(d.new_pin ->> 'revision')) theirs
WHERE (ingest.revision_of(d.old_pin), d.old_pin -> 'label')
      IS DISTINCT FROM (ingest.revision_of(d.new_pin), d.new_pin -> 'label')
  AND NOT (coalesce(d.old_pin ? 'twin', true) AND coalesce(d.new_pin ? 'twin', true))
ORDER BY d.path COLLATE "C"
"""


@dataclass(frozen=True)
class Override:
    """A dependency at another commit than its pin, which has this `source` and `url`."""

    path: str
    sha: str
    source: str
    url: str | None
    submodule: bool


@dataclass(frozen=True)
class Build:
    key: tuple[str, ...]  # the rolls that it lies within, outermost first, and the commit it is at
    sha: str
    overrides: tuple[Override, ...] = ()


@dataclass(frozen=True)
class Change:
    """A commit that a step brings in, or takes out."""

    repository: str
    sha: str
    dependency: str | None = None
    rolls: tuple[str, ...] = ()  # outermost first
    removed: bool = False


@dataclass(frozen=True)
class Merged:
    change: Change
    build: Build  # at that commit
    parents: Sequence[str]


@dataclass(frozen=True)
class Step:
    change: Change
    build: Build  # after the change
    merged: Sequence[Merged] = ()  # parents first
    unopened: Sequence[str] = ()  # dependencies that it moves at once, not a commit at a time
    span: tuple[str, str] | None = None  # the top repository's step that it lies in, older first


@dataclass(frozen=True)
class _Place:
    """A repository in the checkout, and the build in which it is about to move."""

    above: tuple[int, ...]  # the repositories on the way down, this one last
    url: str
    scope: str
    within: Build = field(default_factory=lambda: Build((), ""))
    pin: Override | None = None
    via: str | None = None  # what its parent hands down, as JSON

    def at(self, sha: str) -> Build:
        key = (*self.within.key, sha)
        if not self.pin:
            return Build(key, sha)
        return Build(key, self.within.sha, (*self.within.overrides, replace(self.pin, sha=sha)))

    def change(self, sha: str, removed: bool) -> Change:
        return Change(self.url, sha, self.pin.path if self.pin else None, self.within.key, removed)


def steps(tx: Transaction, id_: int, url: str, old: str, new: str, *, deps: bool) -> list[Step]:
    """Empty if the two ends share no history."""
    found: list[Step] = []
    for step in _steps(tx, _Place((id_,), url, "all" if deps else "none"), old, new):
        found.append(step)
        if len(found) > limits.BISECT_STEPS:
            raise UsageError(
                f"The range has more than {limits.BISECT_STEPS:,} builds. Narrow it with "
                "--no-deps first, and then ask again with the two ends that that leaves."
            )
    return found


def _steps(tx: Transaction, place: _Place, old: str, new: str) -> Iterator[Step]:
    id_ = place.above[-1]
    added, removed = tx.rows(_SPAN, id=id_, old=old, new=new)[0]
    if added is None:
        return
    rows = tx.rows(_COMMITS, id=id_, shas=as_array(added + removed))
    parents = {sha: theirs for sha, theirs, _ in rows}
    below = {parent for sha in removed for parent in parents[sha]} | {old}
    ends = [parent for sha in added for parent in parents[sha]] or [new]
    if not (base := next((sha for sha in ends if sha in below and sha not in parents), None)):
        return
    pins = {sha: digest for sha, _, digest in rows + tx.rows(_COMMITS, id=id_, shas=[base])}
    down, up = _line(base, removed, parents), _line(base, added, parents)
    merged = _merged(down, removed, parents) | _merged(up, added, parents)
    for number, (before, after) in enumerate(pairwise([*reversed(down), *up[1:]]), 1):
        change = place.change(before, True) if number < len(down) else place.change(after, False)
        span = (after, before) if change.removed else (before, after)
        unopened: list[str] = []
        if place.scope != "none" and pins[before] and pins[after] not in (None, pins[before]):
            for step in _rolled(tx, place, change, before, after, unopened):
                yield replace(step, span=span)
        sides = [
            Merged(place.change(sha, change.removed), place.at(sha), parents[sha])
            for sha in merged[change.sha]
        ]
        yield Step(change, place.at(after), sides, unopened, span)


def _rolled(
    tx: Transaction, place: _Place, roll: Change, before: str, after: str, unopened: list[str]
) -> Iterator[Step]:
    """One dependency after the other, each staying where it ended."""
    build = replace(place.at(before), key=(*roll.rolls, roll.sha))
    prefix = f"{place.pin.path}/" if place.pin else ""
    where = {"id": place.above[-1], "scope": place.scope, "prefix": prefix, "via": place.via}
    for path, pin, url, theirs, old, new, via in tx.rows(_MOVES, **where, old=before, new=after):
        if theirs in place.above or (old and old == new):
            continue
        override = Override(path, "", pin["source"], pin.get("url"), "submodule" in pin)
        inner = _Place((*place.above, theirs), url, pin.get("nested", "none"), build, override, via)
        is_opened = False
        for step in _steps(tx, inner, old, new) if theirs and old and new else ():
            is_opened = True
            yield step
        if is_opened:
            build = replace(inner.at(new), key=build.key)
        else:
            unopened.append(path)


def _line(base: str, members: Sequence[str], parents: Mapping[str, Sequence[str]]) -> list[str]:
    """From `base` up to the first of `members`, by first parents wherever those lead there."""
    way: dict[str, str | None] = {base: None}
    for sha in reversed(members):
        if parent := next((parent for parent in parents[sha] if parent in way), None):
            way[sha] = parent
    line = [members[0] if members else base]
    while parent := way[line[-1]]:
        line.append(parent)
    return line[::-1]


def _merged(
    line: Sequence[str], members: Sequence[str], parents: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """For each commit of the line, the other members that it is the first to reach."""
    first = {sha: place for place, sha in enumerate(line)}
    merged: dict[str, list[str]] = {sha: [] for sha in line[1:]}
    for sha in members:
        for parent in parents[sha]:
            first[parent] = min(first.get(parent, first[sha]), first[sha])
    for sha in reversed(members):
        if sha not in merged:
            merged[line[first[sha]]].append(sha)
    return merged

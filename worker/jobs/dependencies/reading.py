"""Working out commits' pins with few requests.

A commit's changes lead from its first parent's layout to its own, and back. So commits that are
linked by known changes form a group, and one listing of a tree serves the whole group.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from worker.db.pins import Files, Pins, Step, steps
from worker.formats.pins import Change, Layout, Unread, pin_set
from worker.formats.pins.layouts import GITLINK, ROOT_FILES
from worker.formats.pins.records import DEPS, MANIFEST
from worker.jobs.dependencies.asking import Asker, Pending, Requests, Unavailable
from worker.jobs.dependencies.sources import SourceState

_SETS_AT_ONCE = 200  # in one transaction

Links = Mapping[str, list[tuple[str, list[Change]]]]


def read_pins(asker: Asker, url: str, shas: Collection[str], through: Collection[str]) -> None:
    """Stores the pins of `shas`. The changes of the commits in `through` may spare requests."""
    _Reader(asker, url, shas, through).read()


def read_moves(asker: Asker, url: str, members: Collection[str]) -> None:
    """Stores what each of these commits moved."""
    own = Pins(asker.tx, asker.repository_id(url))
    compared = own.read(members)
    if pending := [sha for sha in members if not compared.get(sha)]:
        try:
            _Reader(asker, url, None, members).read()
        except (Pending, Unavailable):  # after any other error the transaction is lost
            own.compare(pending, asker.batch.news)
            raise
        own.compare(pending, asker.batch.news)


class _Reader:
    def __init__(
        self, asker: Asker, url: str, wanted: Collection[str] | None, through: Collection[str]
    ) -> None:
        """With `wanted` None, it is after all the commits and their first parents."""
        self._asker, self._url, self._wanted, self._through = asker, url, wanted, through
        self._own = Pins(asker.tx, asker.repository_id(url))
        self._files = Files(asker.tx)
        self._requests: Requests = {}
        self._room = _SETS_AT_ONCE
        self._has_manifest = False

    def read(self) -> None:
        if self._wanted is not None and self._own.read(self._wanted).keys() == set(self._wanted):
            return
        known = steps(self._asker.tx, {*self._through, *(self._wanted or ())})
        links = _links(known, self._wanted or ())
        read, trees = self._own.read(links), self._own.trees(links)
        missing = set(links if self._wanted is None else self._wanted) - read.keys()
        unlisted = []
        for group in _groups(links):
            if missing.isdisjoint(group):
                continue
            if start := self._start(group, read, trees):
                self._store(_spread(*start, links, trees), missing)
            else:
                unlisted.append(group)
        self._list(unlisted, known, missing)
        self._asker.need(self._requests)

    def _start(
        self, group: list[str], read: Collection[str], trees: Mapping[str, Layout]
    ) -> tuple[str, Layout] | None:
        starts = [(sha, trees[sha]) for sha in group if sha in trees]
        if neighbour := next((sha for sha in group if sha in read), None):
            starts.append((neighbour, self._own.layout(neighbour)))
        return max(starts, key=lambda start: start[1].whole, default=None)

    def _store(self, layouts: Mapping[str, Layout], missing: Collection[str]) -> None:
        alike = defaultdict(list)
        for sha, layout in layouts.items():
            self._has_manifest |= MANIFEST in layout.entries
            if sha in missing:
                alike[id(layout)].append(sha)
        for shas in alike.values():
            layout = layouts[shas[0]]
            try:
                if not self._own.has_set(layout):
                    self._own.add_set(layout, pin_set(self._url, layout, self._files.get))
                    self._room -= 1
                self._own.assign(shas, layout)
            except Unread as unread:
                if not unread.files:
                    return self._ask(shas[0], SourceState("tree"))
                for path, version in unread.files.items():
                    self._ask(shas[0], SourceState("file", path, version))
            if not self._room:
                raise Pending
        return None

    def _list(self, groups: list[list[str]], known: Mapping[str, Step], missing: set[str]) -> None:
        """The top folder is enough unless gitlinks count. The first group shows which it is."""
        if self._wanted is None:
            rolls = {sha: step for sha, step in known.items() if self._may_roll(step)}
            missing = missing & {*rolls, *(step.parent for step in rolls.values())}
        wanted = [min(found) for group in groups if (found := missing.intersection(group))]
        begun, recursive = self._own.read_so_far()
        changes = [change for step in known.values() for change in step.changes or ()]
        if all(change.path != DEPS for change in changes):
            recursive |= any(map(_is_gitlink, changes))
        for sha in wanted if begun else wanted[: int(not self._requests)]:
            self._ask(sha, SourceState("tree" if recursive else "top"))

    def _may_roll(self, step: Step) -> bool:
        return step.changes is None or any(
            self._has_manifest or change.path in ROOT_FILES or _is_gitlink(change)
            for change in step.changes
        )

    def _ask(self, sha: str, state: SourceState) -> None:
        self._requests |= self._asker.source(self._url, sha, state)


def _is_gitlink(change: Change) -> bool:
    return any(side and side[0] == GITLINK for side in (change.old, change.new))


def _links(known: Mapping[str, Step], others: Collection[str]) -> Links:
    """Every commit and first parent, with its neighbours and the changes that lead to them."""
    links: dict[str, list[tuple[str, list[Change]]]] = {sha: [] for sha in (*known, *others)}
    for sha, (parent, changes) in known.items():
        if parent:
            links.setdefault(parent, [])
        if parent and changes is not None:
            links[parent].append((sha, changes))
            links[sha].append((parent, [change.undone() for change in changes]))
    return links


def _groups(links: Links) -> Iterator[list[str]]:
    seen = set()
    for first in sorted(links):
        if first not in seen:
            seen.add(first)
            group = [first]
            for sha in group:
                new = [other for other, _ in links[sha] if other not in seen]
                seen.update(new)
                group += new
            yield group


def _spread(
    start: str, layout: Layout, links: Links, trees: Mapping[str, Layout]
) -> dict[str, Layout]:
    layouts, pending = {start: layout}, [start]
    for sha in pending:
        for other, changes in links[sha]:
            if other not in layouts:
                derived = layouts[sha].after(changes) if changes else layouts[sha]
                listed = trees.get(other)
                layouts[other] = listed if listed and listed.whole else derived
                pending.append(other)
    return layouts

"""Working out commits' pins with few requests.

A commit's changes lead from its first parent's layout to its own, and back. So commits that are
linked by known changes form a group, and one listing of a tree serves the whole group.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from worker.db import repositories
from worker.db.pins import Files, Pins, Step, digest_of, steps
from worker.formats.pins import Change, Layout, Reader, Unread, Unwatched
from worker.formats.pins.layouts import GITLINK
from worker.jobs.dependencies.children import ChildJobs, Pending, Planner, Unavailable
from worker.jobs.dependencies.readers import reader_of
from worker.jobs.dependencies.sources import PinSourceKind, SourceState, Wanted
from worker.settings import PREFIX

FILE_KEY = "blob "  # starts the key of a request for a file

_SETS_AT_ONCE = 250  # in one transaction
_MOST_REREADS = 10

Links = Mapping[str, list[tuple[str, list[Change]]]]


def current_reader(
    planner: Planner, url: str, *, pattern: str | None = None, instead: Mapping[str, str] = {}
) -> Reader:
    """Records it for SQL, with anything that it is to learn. `Learnt` explains those."""
    id_ = planner.repository_id(url)
    own, reader = Pins(planner.tx, id_), reader_of(planner.tx, id_)
    last = own.last_reader()
    is_new = pattern or instead.items() - reader.learnt.instead.items()
    if last == (reader.name, reader.watch.read) and not is_new:
        return reader
    if last and last[0] != reader.name:
        rereads = planner.job.progress.rereads
        rereads[url] = rereads.get(url, 0) + 1
        if rereads[url] > _MOST_REREADS:
            raise Unavailable(f"the workers differ in their release or in {PREFIX}PIN_RULES")
    own.take_turn()
    reader = reader_of(planner.tx, id_)
    if instead.keys() - reader.learnt.instead.keys() and not reader.learnt.has_room:
        raise Unavailable("too many of its files have been named as files of pins")
    own.set_reader(reader := reader.having_learnt(pattern, instead))
    return reader


def read_pins(planner: Planner, url: str, shas: Collection[str], through: Collection[str]) -> None:
    """Stores the pins of `shas`. The changes of the commits in `through` may spare requests."""
    _Reading(planner, url, current_reader(planner, url), shas, through).read()


def read_moves(planner: Planner, url: str, members: Collection[str]) -> None:
    """Stores what each of these commits moved."""
    own, reader = Pins(planner.tx, planner.repository_id(url)), current_reader(planner, url)
    compared = own.read(members, reader)
    if pending := [sha for sha in members if not compared.get(sha)]:
        try:
            _Reading(planner, url, reader, None, members).read()
        except (Pending, Unavailable):  # after any other error the transaction is lost
            own.compare(pending, reader, planner.batch.news)
            raise
        own.compare(pending, reader, planner.batch.news)


class _Reading:
    def __init__(
        self,
        planner: Planner,
        url: str,
        reader: Reader,
        wanted: Collection[str] | None,
        through: Collection[str],
    ) -> None:
        """With `wanted` None, it is after all the commits and their first parents."""
        self._planner, self._url, self._wanted, self._through = planner, url, wanted, through
        self._reader, self._watch = reader, reader.watch
        self._own = Pins(planner.tx, planner.repository_id(url))
        self._files = Files(planner.tx)
        self._children: ChildJobs = {}
        self._blobs: dict[str, Wanted] = {}
        self._room = _SETS_AT_ONCE

    def read(self) -> None:
        own, wanted = self._own, self._wanted
        if wanted is not None and own.read(wanted, self._reader).keys() == set(wanted):
            return
        known = steps(self._planner.tx, {*self._through, *(wanted or ())}, self._watch)
        links = _links(known, wanted or ())
        read, trees = own.read(links, self._reader), own.trees(links, self._watch)
        missing = set(links if wanted is None else wanted) - read.keys()
        unlisted = []
        for group in _groups(links):
            if missing.isdisjoint(group):
                continue
            if start := self._start(group, read, trees):
                self._store(_spread(*start, links, trees), missing, read)
            else:
                unlisted.append(group)
        self._list(unlisted, known, missing)
        self._planner.need(self._children | self._file_children())

    def _start(
        self, group: list[str], read: Collection[str], trees: Mapping[str, Layout]
    ) -> tuple[str, Layout] | None:
        starts = [(sha, trees[sha]) for sha in group if sha in trees]
        if neighbour := next((sha for sha in group if sha in read), None):
            layout = self._own.layout(neighbour)
            starts += [(neighbour, layout)] * (layout.watch == self._watch)
        return max(starts, key=lambda start: start[1].width, default=None)

    def _store(
        self, layouts: Mapping[str, Layout], missing: set[str], read: Collection[str]
    ) -> None:
        alike = defaultdict(list)
        for sha, layout in layouts.items():
            if sha not in read:
                alike[id(layout)].append(sha)
        for shas in (shas for shas in alike.values() if not missing.isdisjoint(shas)):
            layout = layouts[shas[0]]
            digest = digest_of(layout, self._reader)
            try:
                if not self._own.has_set(digest):
                    self._own.add_set(digest, layout, self._reader.pin_set(layout, self._files.get))
                    self._room -= 1
                self._own.assign(shas, digest, self._reader)
            except Unwatched as unwatched:
                current_reader(self._planner, self._url, pattern=unwatched.pattern)
                raise Pending from None
            except Unread as unread:
                if not unread.files:
                    return self._ask_for_tree(shas[0], not unread.folder, unread.folder)
                for path, (syntax, blob) in unread.files:
                    wanted = self._blobs.setdefault(blob, Wanted(shas[0], path, blob, []))
                    wanted.syntaxes += [syntax] * (syntax not in wanted.syntaxes)
            if not self._room:
                raise Pending
        return None

    def _list(self, groups: list[list[str]], known: Mapping[str, Step], missing: set[str]) -> None:
        """The top folder is often enough. The first group shows whether it is."""
        if self._wanted is None:
            moving = {sha: step for sha, step in known.items() if self._may_roll(step)}
            missing = missing & {*moving, *(step.parent for step in moving.values())}
        wanted = [min(found) for group in groups if (found := missing.intersection(group))]
        if not wanted:
            return
        # Gitlinks that move by themselves are pinned by no file, so only the whole tree has them.
        rolls = [step.changes for step in known.values() if step.changes]
        whole = 2 * sum(all(map(_is_gitlink, changes)) for changes in rolls) > len(rolls)
        is_waiting = bool(self._children or self._blobs)
        for sha in wanted if self._own.has_begun() else wanted[: int(not is_waiting)]:
            self._ask_for_tree(sha, whole)

    def _may_roll(self, step: Step) -> bool:
        return step.changes is None or any(
            _is_gitlink(change) or re.fullmatch(self._watch.read, change.path)
            for change in step.changes
        )

    @cached_property
    def _listed_so_far(self) -> tuple[bool, set[str]]:
        return self._own.listed_so_far()

    def _ask_for_tree(self, sha: str, whole: bool, folder: str = "") -> None:
        """For as much as any of the repository's commits has needed."""
        was_whole, folders = self._listed_so_far
        state = SourceState("tree", watch=self._watch)
        if not (whole or was_whole):
            state.what, state.folders = "top", sorted({*folders, folder} - {""})
        self._children |= self._planner.source(self._url, sha, state)

    def _file_children(self) -> ChildJobs:
        """As many files to a job as the host gives for one request."""
        planner = self._planner
        children: ChildJobs = {}
        keys = {
            f"{FILE_KEY}{blob} {zlib.crc32(repr(wanted.syntaxes).encode())}": wanted
            for blob, wanted in self._blobs.items()
        }
        in_turn = sorted(keys, key=planner.has_sent)
        size = (
            repositories.files_at_once(planner.tx, planner.repository_id(self._url)) if keys else 1
        )
        for start in range(0, len(in_turn), size):
            part = in_turn[start : start + size]
            files = [keys[key] for key in part]
            state = SourceState("file", files)
            job = planner.child(
                PinSourceKind.name, self._url, revision=files[0].commit, progress=state
            )
            children |= dict.fromkeys(part, job)
        return children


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
                layouts[other] = listed if listed and listed.width > derived.width else derived
                pending.append(other)
    return layouts

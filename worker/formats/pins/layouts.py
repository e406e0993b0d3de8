"""The entries of a commit's tree that bear on its pins, from a listing or from a neighbour's."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from worker.formats import trees

GITLINK, SYMLINK, FOLDER = 0o160000, 0o120000, 0o040000

Entry = tuple[int, str]  # mode, ID


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None

    def undone(self) -> "Change":
        return Change(self.path, self.new, self.old)


class Watch(Struct, frozen=True):
    """Two patterns of paths, which Python and Postgres read alike."""

    read: str = ""
    named: str = ""  # only their names matter

    def keep(self, entries: Mapping[str, Entry]) -> dict[str, Entry]:
        kept = {}
        for path, (mode, id_) in entries.items():
            if mode == GITLINK or re.fullmatch(self.read, path):
                kept[path] = mode, id_
            elif re.fullmatch(self.named, path):
                kept[path] = 0, ""
        return kept


def pattern_of(glob: str) -> str:
    return "[^/]*".join(map(re.escape, glob.split("*")))


class Layout(Struct, frozen=True):
    """It has what `watch` keeps of the top folder and of those `listed`; if `whole`, of all."""

    entries: dict[str, Entry]
    whole: bool
    watch: Watch = Watch()
    listed: list[str] = []
    folders: list[str] = []  # at the top, in the commit that was listed

    def covers(self, folder: str) -> bool:
        """A folder that the listed commit lacked is known from the changes that filled it."""
        return (
            self.whole
            or folder.partition("/")[0] not in self.folders
            or any(f"{folder}/".startswith(f"{listed}/") for listed in self.listed)
        )

    @property
    def width(self) -> tuple[bool, int]:
        return self.whole, len(self.listed)

    def after(self, changes: Iterable[Change]) -> "Layout":
        """The same object if nothing that counts has changed."""
        entries = dict(self.entries)
        # A change of type is a delete and an add of one path, in either order.
        for change in sorted(changes, key=lambda change: change.new is not None):
            entries.pop(change.path, None)
            if change.new:
                entries |= self.watch.keep({change.path: change.new})
        return self if entries == self.entries else replace(self, entries=entries)


def from_listings(watch: Watch, bodies: Mapping[str, bytes], listed: list[str] | None) -> Layout:
    """`bodies` are by folder, the top one's under "". With `listed` None, that one has all."""
    entries: dict[str, Entry] = {}
    folders = set()
    for folder, body in bodies.items():
        for entry in trees.entries(body):
            path = f"{folder}/{entry.name}" if folder else entry.name
            if entry.mode == FOLDER or "/" in path:
                folders.add(path.partition("/")[0])
            if entry.mode != FOLDER:
                entries[path] = entry.mode, entry.id
    whole = listed is None or not folders
    return Layout(watch.keep(entries), whole, watch, listed or [], sorted(folders))

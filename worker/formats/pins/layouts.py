"""The entries of a commit's tree that bear on its pins, from a listing or from a neighbour's."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from worker.formats import trees
from worker.formats.pins.records import DEPS, GITMODULES, MANIFEST

GITLINK, SYMLINK, _FOLDER = 0o160000, 0o120000, 0o040000
ROOT_FILES = (GITMODULES, DEPS, MANIFEST)

Entry = tuple[int, str]  # mode, ID


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None

    def undone(self) -> "Change":
        return Change(self.path, self.new, self.old)


class Layout(Struct, frozen=True):
    """It has all the pin files of the top folder. Only if `whole` has it all that lies deeper."""

    entries: dict[str, Entry]
    whole: bool

    def after(self, changes: Iterable[Change]) -> "Layout":
        """The same object if nothing that counts has changed."""
        entries = dict(self.entries)
        # A change of type is a delete and an add of one path, in either order.
        for change in sorted(changes, key=lambda change: change.new is not None):
            entries.pop(change.path, None)
            if change.new:
                entries[change.path] = change.new
        entries = _bearing(entries)
        if entries == self.entries:
            return self
        # XML files were not kept while there was no manifest.
        gained_manifest = MANIFEST in entries and MANIFEST not in self.entries
        return Layout(entries, self.whole and not gained_manifest)


def _bearing(entries: dict[str, Entry]) -> dict[str, Entry]:
    return {
        path: entry
        for path, entry in entries.items()
        if entry[0] == GITLINK
        or path in ROOT_FILES
        or (MANIFEST in entries and path.endswith(".xml"))
    }


def tree(body: bytes, *, recursive: bool) -> Layout:
    listed = trees.entries(body)
    entries = {entry.name: (entry.mode, entry.id) for entry in listed if entry.mode != _FOLDER}
    return Layout(_bearing(entries), recursive or len(entries) == len(listed))

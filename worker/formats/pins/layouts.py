"""The entries of a commit's tree that bear on its pins, from a listing or from a neighbour's."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from worker.formats.bodies import json_fields
from worker.formats.document_types import Kind, kind_of, malformed, wrong_kind
from worker.formats.pins.records import DEPS, GITMODULES, MANIFEST
from worker.formats.values import object_id, without_nul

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


class _Listed(Struct, gc=False):
    mode: int
    id: str
    name: str


_LISTING = msgspec.json.Decoder(list[_Listed])


def tree(body: bytes, *, recursive: bool) -> Layout:
    fields = json_fields(body)
    if (kind := kind_of(fields)) is not Kind.TREE:
        raise wrong_kind(kind, Kind.TREE)
    try:
        listed = _LISTING.decode(fields["entries"])
        entries = {
            without_nul(entry.name): (entry.mode, object_id(entry.id, "an entry's id"))
            for entry in listed
            if entry.mode != _FOLDER
            and (entry.mode == GITLINK or entry.name in ROOT_FILES or entry.name.endswith(".xml"))
        }
    except ValueError as error:
        raise malformed("the tree", error) from None
    return Layout(_bearing(entries), recursive or all(entry.mode != _FOLDER for entry in listed))

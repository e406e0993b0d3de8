"""A tree's listing."""

import msgspec
from msgspec import Struct

from worker.formats.bodies import Kind, json_fields, kind_of, malformed, wrong_kind
from worker.formats.values import object_id, without_nul


class Entry(Struct, gc=False):
    name: str
    mode: int
    type: str  # blob, tree, or commit for a gitlink
    id: str


_ENTRIES = msgspec.json.Decoder(list[Entry])


def entries(body: bytes) -> list[Entry]:
    fields = json_fields(body)
    if (kind := kind_of(fields)) is not Kind.TREE:
        raise wrong_kind(kind, Kind.TREE)
    try:
        return [
            Entry(without_nul(entry.name), entry.mode, entry.type, object_id(entry.id, "an id"))
            for entry in _ENTRIES.decode(fields["entries"])
        ]
    except ValueError as error:
        raise malformed("the tree", error) from None


def blob_of(body: bytes) -> str:
    """The ID in the document of a file, a folder or a gitlink."""
    fields = json_fields(body)
    try:
        text = msgspec.json.decode(fields.get("id", fields.get("revision", b"")), type=str)
        return object_id(text, "its id")
    except ValueError as error:
        raise malformed("the file's document", error) from None

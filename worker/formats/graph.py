"""A log page read for its graph alone."""

import msgspec
from msgspec import Raw, Struct

from worker.formats.bodies import json_fields
from worker.formats.document_types import Kind, kind_of, malformed, wrong_kind
from worker.formats.times import read_time
from worker.formats.values import object_id
from worker.formats.wire import Id
from worker.records import Node, Walk

_NULL = Raw(b"null")


class _Entry(Struct, gc=False):
    commit: Id
    parents: list[Id]
    committer: Raw = _NULL  # decoded apart, so that a bad one costs only its time


class _Committer(Struct, gc=False):
    time: str


_ENTRIES = msgspec.json.Decoder(list[_Entry])
_COMMITTER = msgspec.json.Decoder(_Committer)
_NEXT: msgspec.json.Decoder[str | None] = msgspec.json.Decoder(str | None)


def walk(body: bytes) -> Walk:
    """One unreadable ID fails the page: a graph with a hole would pass for a whole one."""
    fields = json_fields(body)
    kind = kind_of(fields)
    if kind is not Kind.LOG:
        raise wrong_kind(kind, Kind.LOG)
    try:
        nodes = [_node(entry) for entry in _ENTRIES.decode(fields["log"])]
        following = _NEXT.decode(fields.get("next", _NULL))
        return Walk(nodes, None if following is None else object_id(following, "`next`"))
    except ValueError as error:
        raise malformed("the log page", error) from None


def _node(entry: _Entry) -> Node:
    try:
        time, _ = read_time(_COMMITTER.decode(entry.committer).time)
    except ValueError:
        time = None
    parents = [object_id(parent, "a parent") for parent in entry.parents]
    return Node(object_id(entry.commit, "`commit`"), parents, time)

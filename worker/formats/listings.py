"""Lists of refs and of repositories, and a log page read for its graph alone."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from worker.errors import WrongDocumentError
from worker.formats.bodies import Kind, json_fields, kind_of, malformed, payload, wrong_kind
from worker.formats.documents import NO_ID, ClosedLog, Entry, Id
from worker.formats.times import read_time
from worker.formats.values import object_id, object_ids, without_nul
from worker.records import Node, Walk

_SYMBOLIC_HOPS = 5  # as many as Git follows


class _Ref(Struct, gc=False):
    value: str | None = None
    peeled: str | None = None
    target: str | None = None


_REF = msgspec.json.Decoder(_Ref)


def refs(body: bytes, prefix: str) -> dict[str, str | None]:
    """Map full names to IDs, peeled where the host did so. `prefix` is what was asked for."""
    fields = json_fields(body)
    kind = kind_of(fields)
    if kind not in (Kind.REFS, Kind.EMPTY):
        raise wrong_kind(kind, Kind.REFS)
    start = _left_out(prefix.strip("/"), fields)
    try:
        listed = {start + without_nul(name): _REF.decode(ref) for name, ref in fields.items()}
        return {name: _resolve(ref, listed) for name, ref in listed.items()}
    except ValueError as error:
        raise malformed("the list of refs", error) from None


class IndexEntry(Struct, gc=False):
    name: str | None = None  # the whole name
    branches: dict[str, str] | None = None  # the refs that were asked for with b=


def index(body: bytes) -> dict[str, IndexEntry]:
    """A host's index. Under /PREFIX/ the keys are relative to the prefix."""
    fields = json_fields(body)
    kind = kind_of(fields)
    if kind is Kind.REPOSITORY:
        raise WrongDocumentError(
            "the URL names one repository, not a host or a prefix; drop --all-repos"
        )
    if kind not in (Kind.INDEX, Kind.EMPTY):
        raise wrong_kind(kind, Kind.INDEX)
    try:
        return {
            without_nul(key): msgspec.json.decode(fields[key], type=IndexEntry) for key in fields
        }
    except ValueError as error:
        raise malformed("the index", error) from None


def _left_out(prefix: str, fields: dict[str, Raw]) -> str:
    """What the host cut from the front of each name."""
    whole_listing = prefix in ("", "refs")
    # These two are never refs themselves, but a branch may be called "refs/heads".
    exact = fields.keys() == {prefix} and prefix not in ("refs/heads", "refs/tags")
    return "" if whole_listing or exact else f"{prefix}/"


def _resolve(ref: _Ref, listed: dict[str, _Ref]) -> str | None:
    for _ in range(_SYMBOLIC_HOPS + 1):
        sha = ref.peeled or ref.value
        if sha is not None:
            return None if sha == NO_ID else object_id(sha, "a ref's value")
        if ref.target is None or ref.target not in listed:
            break
        ref = listed[ref.target]
    return None


_NULL = Raw(b"null")


class _Entry(Struct, gc=False):
    commit: Id
    parents: list[Id]
    committer: Raw = _NULL  # decoded apart, so that a bad one costs only its time


class _Committer(Struct, gc=False):
    time: str


_CLOSED_LOG = msgspec.json.Decoder(ClosedLog)
_NODES = msgspec.json.Decoder(list[_Entry])
_COMMITTER = msgspec.json.Decoder(_Committer)
_NEXT: msgspec.json.Decoder[str | None] = msgspec.json.Decoder(str | None)


def walk(body: bytes, *, times: bool = True) -> Walk:
    """One unreadable ID fails the page: a graph with a hole would pass for a whole one."""
    with suppress(ValueError):  # an ordinary page needs one pass, as in documents.py
        page = _CLOSED_LOG.decode(payload(body))
        shown = [e.committer.time if times and e.committer else None for e in page.log]
        return Walk(_nodes(page.log, shown), _following(page.next))
    fields = json_fields(body)
    kind = kind_of(fields)
    if kind is not Kind.LOG:
        raise wrong_kind(kind, Kind.LOG)
    try:
        entries = _NODES.decode(fields["log"])
        nodes = _nodes(entries, [_time(e) if times else None for e in entries])
        return Walk(nodes, _following(_NEXT.decode(fields.get("next", _NULL))))
    except ValueError as error:
        raise malformed("the log page", error) from None


def _following(sha: str | None) -> str | None:
    return None if sha is None else object_id(sha, "`next`")


def _time(entry: _Entry) -> str | None:
    with suppress(ValueError):
        return _COMMITTER.decode(entry.committer).time
    return None


def _nodes(entries: Sequence[Entry | _Entry], times: list[str | None]) -> list[Node]:
    parents = [object_ids(entry.parents, "a parent") for entry in entries]
    shas = object_ids([entry.commit for entry in entries], "`commit`")
    return list(map(Node, shas, parents, [_seconds(time) if time else None for time in times]))


def _seconds(time: str) -> int | None:
    try:
        return read_time(time)[0]
    except ValueError:
        return None

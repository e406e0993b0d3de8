"""Commit documents and log pages.

An ordinary body is decoded in one pass. Any other takes the careful path, which checks the
limits, mends surrogates, allows unknown fields and finds what to blame.
"""

from contextlib import suppress

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from worker.errors import WrongDocumentError
from worker.formats.bodies import Fields, json_fields, payload
from worker.formats.document_types import Kind, kind_of, malformed, wrong_kind
from worker.formats.entries import ClosedEntry, ClosedLog, Entry, to_commit, to_commits
from worker.formats.values import object_id
from worker.records import Commit, Commits

_MOST_PROBLEMS = 10_000  # a host's longest page
_AT_ONCE = 100


class _Named(Struct):
    commit: str


_CLOSED_LOG = msgspec.json.Decoder(ClosedLog)
_CLOSED_ENTRY = msgspec.json.Decoder(ClosedEntry)
_ENTRIES = msgspec.json.Decoder(list[Raw])
_ENTRY = msgspec.json.Decoder(Entry)
_NAMED = msgspec.json.Decoder(_Named)


def commit(body: bytes) -> Commit:
    """Read one commit document."""
    with suppress(ValueError):
        return to_commit(_CLOSED_ENTRY.decode(payload(body)))
    return _careful_commit(json_fields(body))


def commits(body: bytes) -> Commits:
    """Read a commit document or a log page, in which a malformed entry costs only itself."""
    json = payload(body)
    with suppress(ValueError):
        return Commits(_drain(_CLOSED_LOG.decode(json).log), [])
    with suppress(ValueError):
        return Commits([to_commit(_CLOSED_ENTRY.decode(json))], [])
    fields = json_fields(body)
    if kind_of(fields) is Kind.LOG:
        return _careful_page(fields["log"])
    return Commits([_careful_commit(fields)], [])


def people(body: bytes) -> list[Commit]:
    """Read a log page for its IDs and people alone, which is several times quicker."""
    with suppress(ValueError):
        entries = _CLOSED_LOG.decode(payload(body)).log
        return to_commits([replace(entry, message="", tree_diff=None) for entry in entries])
    return commits(body).commits


def _drain(entries: list[ClosedEntry]) -> list[Commit]:
    """Free entries once they are read, so that the next records can take over the memory."""
    records: list[Commit] = []
    while entries:
        records += to_commits(entries[:_AT_ONCE])
        del entries[:_AT_ONCE]
    return records


def _careful_commit(fields: Fields) -> Commit:
    kind = kind_of(fields)
    if kind is not Kind.COMMIT:
        raise wrong_kind(kind, Kind.COMMIT)
    return _read_entry(Raw(msgspec.json.encode(fields)), "the commit")


def _careful_page(log: Raw) -> Commits:
    try:
        entries = _ENTRIES.decode(log)
    except ValueError as error:
        raise malformed("the log page", error) from None
    page = Commits([], [])
    for place, entry in enumerate(entries, 1):
        try:
            page.commits.append(_read_entry(entry, f"entry {place} of the log"))
        except WrongDocumentError as error:
            page.problems.append(str(error))
        if len(page.problems) > _MOST_PROBLEMS:
            reason = ValueError(f"over {_MOST_PROBLEMS:,} of its entries are not commits")
            raise malformed("the log page", reason)
    return page


def _read_entry(entry: Raw, place: str) -> Commit:
    try:
        return to_commit(_ENTRY.decode(entry))
    except ValueError as error:
        raise malformed(_name(entry) or place, error) from None


def _name(entry: Raw) -> str | None:
    with suppress(ValueError):
        return "commit " + object_id(_NAMED.decode(entry).commit, "`commit`")
    return None

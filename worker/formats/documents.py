"""Commit documents and log pages: their JSON, and the Commits that they become.

An ordinary body is decoded in one pass. Any other takes the careful path, which checks the
limits, mends surrogates, allows unknown fields and finds what to blame.
"""

from binascii import a2b_hex
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from worker.errors import WrongDocumentError
from worker.formats.bodies import Fields, Kind, json_fields, kind_of, malformed, payload, wrong_kind
from worker.formats.messages import parse_messages
from worker.formats.times import read_time
from worker.formats.values import object_id, object_ids, without_nul
from worker.records import Change, Commit, Commits, FileChange, Person

NO_ID = "0" * 40
NO_PATH = "/dev/null"

Id = Annotated[str, Meta(min_length=40, max_length=40)]
Mode = Annotated[int, Meta(ge=0, le=0o177777)]
UsualMode = Literal[0, 0o100644, 0o100755, 0o120000, 0o160000]  # these take no memory
Score = Annotated[int, Meta(ge=0, le=100)]

_MOST_PROBLEMS = 10_000  # a host's longest page
_AT_ONCE = 100


class Identity(Struct, gc=False):
    name: str
    email: str
    time: str


class Diff(Struct, gc=False):
    type: Change
    old_id: Id = NO_ID
    old_mode: Mode = 0
    old_path: str = NO_PATH
    new_id: Id = NO_ID
    new_mode: Mode = 0
    new_path: str = NO_PATH
    score: Score | None = None


class Entry(Struct, gc=False):
    commit: Id
    tree: Id
    parents: list[Id]
    author: Identity | None = None
    committer: Identity | None = None
    message: str | None = None
    tree_diff: Sequence[Diff] | None = None


# JSON that decodes into a closed type has no field to hide nesting in, so its depth needs no check.


class ClosedIdentity(Identity, forbid_unknown_fields=True):
    pass


class ClosedDiff(Diff, forbid_unknown_fields=True):
    old_mode: UsualMode = 0
    new_mode: UsualMode = 0


class ClosedEntry(Entry, forbid_unknown_fields=True):
    author: ClosedIdentity | None = None
    committer: ClosedIdentity | None = None
    tree_diff: Sequence[ClosedDiff] | None = None
    notes: str | None = None


class ClosedLog(Struct, forbid_unknown_fields=True):
    log: list[ClosedEntry]
    previous: str | None = None
    next: str | None = None


def to_commit(entry: Entry) -> Commit:
    return to_commits([entry])[0]


def to_commits(entries: Sequence[Entry]) -> list[Commit]:
    """A field at a time, which is quicker: the code for each stays in the processor's caches."""
    messages = [without_nul(entry.message) for entry in entries if entry.message is not None]
    if len(messages) < len(entries):
        raise ValueError("it has no `message`")
    parents = [object_ids(entry.parents, "a parent") for entry in entries]
    authors = [_person(entry.author) for entry in entries]
    committers = [
        author if entry.committer == entry.author else _person(entry.committer)
        for entry, author in zip(entries, authors, strict=True)
    ]
    shas = object_ids([entry.commit for entry in entries], "`commit`")
    trees = object_ids([entry.tree for entry in entries], "`tree`")
    said = parse_messages(messages)
    files = [
        # A merge's list is always empty, whatever it changed.
        None if entry.tree_diff is None or len(entry.parents) > 1 else _files(entry.tree_diff)
        for entry in entries
    ]
    exact = [
        (author is None or author.offset is not None)
        and (committer is None or committer.offset is not None)
        for author, committer in zip(authors, committers, strict=True)
    ]
    fields = shas, trees, parents, authors, committers, messages, said, files, exact
    return list(map(Commit, *fields))


def _person(identity: Identity | None) -> Person | None:
    if identity is None:
        return None
    time, offset = read_time(identity.time)
    return Person(without_nul(identity.name), without_nul(identity.email), time, offset)


def _files(diffs: Sequence[Diff]) -> list[FileChange]:
    """The hottest loop of the stage, so it calls no Python function for an ordinary file."""
    files: list[FileChange] = []
    for diff in diffs:
        change = diff.type
        path = diff.old_path if change == "delete" else diff.new_path
        if path == NO_PATH or not path:
            raise ValueError(f"entry {len(files) + 1} of `tree_diff` has no path")
        moved = change == "rename" or change == "copy"
        files.append(
            FileChange(
                change,
                without_nul(path) if "\0" in path else path,
                _source_path(diff) if moved else None,
                None if diff.old_id == NO_ID else a2b_hex(diff.old_id),
                None if diff.new_id == NO_ID else a2b_hex(diff.new_id),
                diff.old_mode or None,
                diff.new_mode or None,
                diff.score if moved else None,
            )
        )
    return files


def _source_path(diff: Diff) -> str:
    if diff.old_path in (NO_PATH, ""):
        raise ValueError(f"a {diff.type} in `tree_diff` has no old path")
    return without_nul(diff.old_path)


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

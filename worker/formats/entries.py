"""One entry of a commit document or log page: its JSON, and the Commit that it becomes."""

from binascii import a2b_hex
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from worker.formats.messages import parse_messages
from worker.formats.times import read_time
from worker.formats.values import object_ids, without_nul
from worker.records import Change, Commit, FileChange, Person

NO_ID = "0" * 40
NO_PATH = "/dev/null"

Id = Annotated[str, Meta(min_length=40, max_length=40)]
Mode = Annotated[int, Meta(ge=0, le=0o177777)]
UsualMode = Literal[0, 0o100644, 0o100755, 0o120000, 0o160000]  # these take no memory
Score = Annotated[int, Meta(ge=0, le=100)]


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

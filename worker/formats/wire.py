"""The JSON of commits and log pages, as Gitiles writes it."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from worker.records import Change

NO_ID = "0" * 40
NO_PATH = "/dev/null"

Id = Annotated[str, Meta(min_length=40, max_length=40)]
Mode = Annotated[int, Meta(ge=0, le=0o177777)]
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
    pass


class ClosedEntry(Entry, forbid_unknown_fields=True):
    author: ClosedIdentity | None = None
    committer: ClosedIdentity | None = None
    tree_diff: Sequence[ClosedDiff] | None = None
    notes: str | None = None


class ClosedPage(Struct, forbid_unknown_fields=True):
    log: list[ClosedEntry]
    previous: str | None = None
    next: str | None = None

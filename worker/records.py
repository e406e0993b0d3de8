"""Typed records: what the parse stage makes and the store stage writes.

They wait between the stages as arrays, so a new field goes last and needs a default.
Text never holds a NUL or a lone surrogate; IDs are lower-case hex; None means absent or unknown.
"""

from typing import Literal

from msgspec import Struct

Change = Literal["add", "modify", "delete", "rename", "copy"]
Via = Literal["gitiles", "git"]  # how a host is read
LinkKind = Literal["revert", "reland", "cherry-pick"]
NameKind = Literal[LinkKind, "own"]

# Raise it when messages are read differently, and have a migration fill outdated_messages.
MESSAGE_RULES = 2


class Record(Struct, array_like=True, gc=False):
    pass


class Person(Record):
    name: str
    email: str
    time: int | None  # seconds since 1970; None if Postgres cannot hold it
    offset: int | None  # minutes east of UTC


class FileChange(Record):
    change: Change
    path: str  # the new path, else the old
    source_path: str | None  # the old path of a rename or copy
    old_id: bytes | None
    new_id: bytes | None
    old_mode: int | None
    new_mode: int | None
    similarity: int | None
    lines_added: int | None = None
    lines_deleted: int | None = None


class PatchedFile(Record):
    """One file's section of a patch. The counts are None for a binary file."""

    change: Change
    path: str
    source_path: str | None
    lines_added: int | None
    lines_deleted: int | None


class ParsedMessage(Record):
    """What a commit message says."""

    subject: str
    trailers: list[tuple[str, str]]  # lower-case key, value
    links: list[tuple[LinkKind, str]]  # kind, target ID
    bugs: list[tuple[str, bool]]  # bug, whether the commit fixes it
    positions: list[tuple[str, int]]  # ref, number
    names: list[tuple[NameKind, str]] = []  # its own, and targets that are not full IDs
    rules: int = 1  # the MESSAGE_RULES that it was read by


class Commit(Record):
    sha: str
    tree: str
    parents: list[str]
    author: Person | None
    committer: Person | None
    message: str
    parsed: ParsedMessage
    files: list[FileChange] | None  # None for a merge, and where the host gave no list
    times_exact: bool
    counted: bool = False  # its files have their line counts, or a merge its changes
    merge_changes: list[PatchedFile] | None = None


class Commits(Record):
    """The commits of one document, and why any of its entries could not be read."""

    commits: list[Commit]
    problems: list[str]


class Node(Record):
    """A commit's place in the graph."""

    sha: str
    parents: list[str]
    time: int | None  # the committer's; read as UTC where the host shows no offset


class Walk(Record):
    """A log page, for its graph alone."""

    nodes: list[Node]
    next: str | None


class MailmapEntry(Record):
    """Whoever has the old address, and the old name if there is one, gets the new ones."""

    old_email: str
    old_name: str | None
    name: str | None
    email: str | None

"""A real Git repository as a source."""

import os
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from .changes import tree_diff
from .objects import Objects, decode
from .ref_files import RefFiles
from .source import Commit, Person, Refs, Source
from .times import parse_offset
from .walk import Node

_PERSON = re.compile(rb"([^<]*?) ?<([^>]*)>(?:.*?(-?[0-9]+) ([+-][0-9]+)$)?")


class GitRepository(Source):
    def __init__(self, path: str | os.PathLike) -> None:
        super().__init__()
        self.path = Path(path).absolute()
        git_dir = self.path / ".git" if (self.path / ".git").is_dir() else self.path
        self._objects = Objects(git_dir)
        self._ref_files = RefFiles(git_dir)
        self._commits: dict[str, Commit] = {}
        self._notes = lru_cache(maxsize=1)(self._read_notes)
        self._note_ids: dict[str, str] = {}
        self.changes = cache(self.changes)
        self.tagged = cache(self.tagged)

    def refs(self) -> Refs:
        refs = self._ref_files.read()
        # Every request begins here, which spares each log entry a look at the refs.
        notes = refs.get("refs/notes/commits")
        self._note_ids = self._notes(notes.value) if notes else {}
        return refs

    def node(self, sha: str) -> Node | None:
        if sha not in self._commits:
            kind, content = self._objects.read(sha)
            if kind != "commit":
                return None
            self._commits[sha] = _parse_commit(content)
        commit = self._commits[sha]
        return Node(commit.committer.seconds if commit.committer else 0, commit.parents)

    def commit(self, sha: str) -> Commit:
        self.node(sha)
        commit = self._commits[sha]
        self._objects.tree(commit.tree)  # a missing tree makes the commit corrupt
        return commit

    def changes(self, sha: str) -> list[dict]:
        commit = self.commit(sha)
        if len(commit.parents) > 1:
            return []
        before = self._objects.root(commit.parents[0]) if commit.parents else None
        return tree_diff(self._objects, before, commit.tree)

    def raw(self, sha: str) -> bytes:
        return self._objects.read(sha)[1]

    def commits(self) -> Sequence[str]:
        return sorted(self.ancestry(self.tips(self.refs())), key=lambda sha: -self.node(sha).time)

    def note(self, sha: str) -> str | None:
        blob = self._note_ids.get(sha)
        return blob and decode(self._objects.blob(blob))

    def tagged(self, object_id: str) -> str | None:
        kind, content = self._objects.read(object_id)
        return content[7:47].decode() if kind == "tag" else None

    def objects(self) -> Objects:
        return self._objects

    def _read_notes(self, commit: str) -> dict[str, str]:
        files = self._objects.files(self._objects.root(commit))
        return {decode(path).replace("/", ""): entry.id for path, entry in files}


def _parse_commit(raw: bytes) -> Commit:
    header, _, message = raw.partition(b"\n\n")
    rows = [line.partition(b" ")[::2] for line in header.split(b"\n")]
    fields = dict(reversed(rows))
    encoding = decode(fields.get(b"encoding", b"latin-1"))
    return Commit(
        tree=fields[b"tree"].decode(),
        parents=[value.decode() for name, value in rows if name == b"parent"],
        author=_parse_person(fields.get(b"author", b""), encoding),
        committer=_parse_person(fields.get(b"committer", b""), encoding),
        message=decode(message, encoding),
    )


def _parse_person(line: bytes, encoding: str) -> Person | None:
    if not (match := _PERSON.match(line)):
        return None
    name, email, seconds, offset = match.groups(b"0")
    when = int(seconds), parse_offset(offset.decode())
    return Person(decode(name, encoding), decode(email, encoding), *when)

"""IREE's history, served from the real server's own log entries."""

import base64
import lzma
from functools import cache

import msgspec

from tests.support.shared import SHARED

from .source import Commit, OneBranch, Person
from .times import parse_time
from .walk import Node, Walk

_FOLDER = SHARED / "gitiles" / "iree"


class _Person(msgspec.Struct, gc=False):
    name: str
    email: str
    time: str

    def parsed(self) -> Person:
        return Person(self.name, self.email, *parse_time(self.time))


class _Entry(msgspec.Struct, gc=False):
    commit: str
    tree: str
    parents: tuple[str, ...]
    author: _Person
    committer: _Person
    message: str
    tree_diff: msgspec.Raw  # most of the corpus, so decoded only on demand


class Corpus(OneBranch):
    def __init__(self) -> None:
        self._entries, self._nodes = _log()
        super().__init__(list(self._entries))

    def node(self, sha: str) -> Node | None:
        return self._nodes.get(sha)

    def commit(self, sha: str) -> Commit:
        return _commit(sha)

    def changes(self, sha: str) -> list[dict]:
        return msgspec.json.decode(self._entries[sha].tree_diff)

    def tree_diff(self, sha: str) -> msgspec.Raw:
        return self._entries[sha].tree_diff

    def raw(self, sha: str) -> bytes:
        return base64.b64decode(_raw_commits()[sha])

    def warm_up(self) -> None:
        _raw_commits()
        self.page(Walk(self.tip), None, len(self.shas))


def iree() -> Corpus:
    """A source with a main of its own. The files are read once in a process."""
    return Corpus()


@cache
def _log() -> tuple[dict[str, _Entry], dict[str, Node]]:
    entries = msgspec.json.Decoder(_Entry).decode_lines(_read("log.jsonl.xz"))
    nodes = {e.commit: Node(parse_time(e.committer.time)[0], e.parents) for e in entries}
    return {entry.commit: entry for entry in entries}, nodes


@cache
def _commit(sha: str) -> Commit:
    entry = _log()[0][sha]
    people = entry.author.parsed(), entry.committer.parsed()
    return Commit(entry.tree, entry.parents, *people, entry.message)


@cache
def _raw_commits() -> dict[str, str]:
    rows = msgspec.json.Decoder().decode_lines(_read("raw-commits.jsonl.xz"))
    return {row["commit"]: row["base64"] for row in rows}


def _read(name: str) -> bytes:
    return lzma.decompress((_FOLDER / name).read_bytes())

"""What the `git` program prints of commits, as the same records that Gitiles' documents give."""

from binascii import a2b_hex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import msgspec
from msgspec import Struct

from worker.errors import GarbledError
from worker.formats.raw import read_objects
from worker.formats.times import storable
from worker.formats.values import decode_text, object_id
from worker.records import Change, Commit, FileChange, Node, PatchedFile, Walk

_MARK = b"\0git\0"  # no document of Gitiles starts so
_CHANGES: dict[bytes, Change] = {b"A": "add", b"M": "modify", b"D": "delete", b"R": "rename"}

# A file's line of `--raw`, its path or its old and new ones, and its line of `--numstat`.
Entry = list[bytes]


class Output(Struct, array_like=True):
    graph: bytes = b""  # of `rev-list --timestamp --parents`
    is_cut: bool = False  # the graph goes on
    objects: list[bytes] = []  # raw commits
    diffs: bytes = b""  # of `diff-tree --stdin --raw -z`; of two for one commit, the later counts
    counted: bool = False  # the diffs have `--numstat`, and merges

    def encode(self) -> bytes:
        return _MARK + msgspec.msgpack.encode(self)


def is_output(body: bytes) -> bool:
    return body.startswith(_MARK)


def walk(body: bytes) -> Walk:
    with _readable():
        output = _decode(body)
        nodes = nodes_of(output.graph)
    listed = {node.sha for node in nodes}
    beyond = (p for node in reversed(nodes) for p in node.parents if p not in listed)
    return Walk(nodes, next(beyond, None) if output.is_cut else None)


def nodes_of(graph: bytes) -> list[Node]:
    nodes = []
    for line in graph.decode().splitlines():
        time, sha, *parents = line.split(" ")
        parents = [object_id(parent, "a parent") for parent in parents]
        nodes.append(Node(object_id(sha, "a commit"), parents, storable(int(time))))
    return nodes


def commits(body: bytes) -> list[Commit]:
    with _readable():
        output = _decode(body)
        found, diffs = read_objects(output.objects), entries(output.diffs)
        for commit in found:
            files = _files(diffs.get(commit.sha, ()))
            commit.counted = output.counted
            if len(commit.parents) < 2:
                commit.files = files
            elif output.counted:
                commit.merge_changes = [
                    PatchedFile(f.change, f.path, f.source_path, f.lines_added, f.lines_deleted)
                    for f in files
                ]
    return found


def entries(diffs: bytes) -> dict[str, list[Entry]]:
    """By commit. One that changes nothing is left out."""
    found: dict[str, list[Entry]] = {}
    own: list[Entry] = []
    words, counted = iter(diffs.split(b"\0")[:-1]), 0
    for word in words:
        if word[:1] == b":":
            path = next(words)
            own.append([word, path, next(words) if word[97:98] == b"R" else path, b""])
        elif b"\t" in word:
            own[counted][3] = word
            if own[counted][0][97:98] == b"R":  # its two paths follow
                next(words), next(words)
            counted += 1
        else:
            found[word.decode()] = own = []
            counted = 0
    return found


def _files(own: Iterable[Entry]) -> list[FileChange]:
    """`:100644 100755 OLD NEW R087` has its fields at fixed places."""
    files: list[FileChange] = []
    for raw, old_path, new_path, counts in own:
        path = new_path.decode() if new_path.isascii() else decode_text(new_path)
        old_mode, new_mode = _modes(raw[1:14])
        old_id = a2b_hex(raw[15:55]) if old_mode else None
        new_id = a2b_hex(raw[56:96]) if new_mode else None
        added = deleted = None
        if counts and counts[:1] != b"-":
            added, deleted = map(int, counts.split(b"\t", 2)[:2])
        if change := _CHANGES.get(letter := raw[97:98]):
            source, score = (
                (decode_text(old_path), int(raw[98:])) if letter == b"R" else (None, None)
            )
            sides = old_id, new_id, old_mode, new_mode
            files.append(FileChange(change, path, source, *sides, score, added, deleted))
        else:  # a change of type is a delete and an add, as in a patch
            zero = None if added is None else 0
            files += (
                FileChange("delete", path, None, old_id, None, old_mode, None, None, zero, deleted),
                FileChange("add", path, None, None, new_id, None, new_mode, None, added, zero),
            )
    return files


@lru_cache(maxsize=64)
def _modes(both: bytes) -> tuple[int | None, int | None]:
    return int(both[:6], 8) or None, int(both[7:], 8) or None


def _decode(body: bytes) -> Output:
    return msgspec.msgpack.decode(memoryview(body)[len(_MARK) :], type=Output)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, StopIteration, RecursionError):
        raise GarbledError("what Git printed cannot be read; fetch it again") from None

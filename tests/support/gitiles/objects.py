"""A real repository's objects: loose ones read directly, packed ones through one Git process."""

import io
import os
import re
import subprocess
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from .messages import corrupt

TREE, SYMLINK, GITLINK = 0o040000, 0o120000, 0o160000
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_TREE_ROW = re.compile(rb"([0-7]+) ([^\0]*)\0(.{20})", re.DOTALL)


class Entry(NamedTuple):
    mode: int
    id: str

    @property
    def kind(self) -> str:
        return {TREE: "tree", GITLINK: "commit"}.get(self.mode, "blob")


def decode(text: bytes, encoding: str = "latin-1") -> str:
    """JGit tries UTF-8, then the declared encoding, then Latin-1."""
    for name in ("utf-8", encoding):
        with suppress(UnicodeDecodeError, LookupError):
            return text.decode(name)
    return text.decode("latin-1")


class Objects:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._batch: subprocess.Popen | None = None
        self._lock = threading.Lock()
        self.tree = lru_cache(maxsize=4096)(self._read_tree)

    def read(self, object_id: str) -> tuple[str, bytes]:
        """The type and the content; the type of an absent object is "missing"."""
        try:
            with io.FileIO(f"{self._path}/objects/{object_id[:2]}/{object_id[2:]}") as file:
                packed = file.read()
        except FileNotFoundError:
            return self._ask_git(object_id)
        header, _, content = zlib.decompress(packed).partition(b"\0")
        return header.split()[0].decode(), content

    def blob(self, object_id: str) -> bytes:
        return self._require("blob", object_id)

    def root(self, commit: str) -> str:
        return self._require("commit", commit)[5:45].decode()

    def files(self, tree: str, folder: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
        for name, entry in self.tree(tree).items():
            if entry.mode == TREE:
                yield from self.files(entry.id, folder + name + b"/")
            else:
                yield folder + name, entry

    def git(self, *args: str) -> subprocess.Popen:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "--no-replace-objects", f"--git-dir={self._path}", *args]
        return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _read_tree(self, tree: str) -> dict[bytes, Entry]:
        rows = _TREE_ROW.findall(b"" if tree == _EMPTY_TREE else self._require("tree", tree))
        return {name: Entry(int(mode, 8), raw_id.hex()) for mode, name, raw_id in rows}

    def _require(self, kind: str, object_id: str) -> bytes:
        found, content = self.read(object_id)
        if found != kind:
            raise corrupt()
        return content

    def _ask_git(self, object_id: str) -> tuple[str, bytes]:
        with self._lock:
            if self._batch is None:
                self._batch = self.git("cat-file", "--batch")
                weakref.finalize(self, _end, self._batch)
            self._batch.stdin.write(f"{object_id}\n".encode())
            self._batch.stdin.flush()
            _, kind, *size = self._batch.stdout.readline().decode().split()
            return kind, self._batch.stdout.read(int(size[0]) + 1)[:-1] if size else b""


def _end(process: subprocess.Popen) -> None:
    # Closing its input is not enough: a forked child may hold the pipe open.
    process.kill()
    process.communicate()

"""Whether a ref has a change, by a clone's files alone. It shares no code with the product.

A file's telling lines are those that only its old or only its new version has, white space aside.
The change is `there` if in every file nine in ten of the new ones are present and at most one in
ten of the old. It is `gone` if the reverse holds, and `mixed` if some files go each way. Anything
else is undecided, as are changes of fewer than three telling lines, and `there` in a ref that has
nothing but the change's own past in those files.
"""

import subprocess
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

FEWEST = 3
DIFF = "diff-tree", "-r", "-M", "-z", "--no-commit-id"
NO_ID = "0" * 40


class Edit(NamedTuple):
    path: str
    old: str | None
    new: str | None
    added: frozenset[bytes]
    removed: frozenset[bytes]

    @property
    def size(self) -> int:
        return len(self.added) + len(self.removed)


class Clone:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._objects = subprocess.Popen(
            ["git", "-C", path, "cat-file", "--batch-command"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.lines = lru_cache(2000)(self.lines)
        self.edits = lru_cache(100)(self.edits)
        self.history = cache(lambda tip: frozenset(self.git("rev-list", tip).split()))
        self.renames = self._renames()

    def _renames(self) -> defaultdict[str, list[str]]:
        renames = defaultdict(list)
        deleting = "--branches", "--tags", "--no-renames", "--diff-filter=D", "--format=%H", "-s"
        for sha in self.git("log", *deleting).split():
            with suppress(subprocess.CalledProcessError):  # a clone may lack large files
                moves = self.git(*DIFF, "--diff-filter=R", "--name-status", sha).split("\0")
                for old, new in zip(moves[1::3], moves[2::3], strict=False):
                    renames[old].append(new)
                    renames[new].append(old)
        return renames

    def git(self, *arguments: str) -> str:
        output = subprocess.check_output(
            ["git", "-C", self.path, *arguments], stderr=subprocess.DEVNULL
        )
        return output.decode(errors="replace")

    def _ask(self, command: str) -> list[str]:
        self._objects.stdin.write(f"{command}\n".encode())
        self._objects.stdin.flush()
        return self._objects.stdout.readline().decode().split()

    def read(self, blob: str | None) -> bytes:
        """Nothing of a binary file."""
        if blob is None or (header := self._ask(f"contents {blob}"))[-1] == "missing":
            return b""
        data = self._objects.stdout.read(int(header[2]) + 1)
        return b"" if b"\0" in data else data

    def lines(self, blob: str | None) -> frozenset[bytes]:
        return frozenset(b"".join(line.split()) for line in self.read(blob).split(b"\n")) - {b""}

    def blob(self, tip: str, path: str) -> str | None:
        names = [path]
        for name in names:
            if (header := self._ask(f"info {tip}:{name}"))[-1] != "missing":
                return header[0] if header[1] == "blob" else None
            names += [other for other in self.renames[name] if other not in names][
                : 10 - len(names)
            ]
        return None

    def edits(self, sha: str) -> list[Edit]:
        fields = iter(self.git(*DIFF, sha).split("\0"))
        edits = []
        for summary in filter(None, fields):
            _, _, old, new, status = summary.split()
            path = [next(fields) for _ in range(1 + (status[0] == "R"))][-1]
            old, new = (None if blob == NO_ID else blob for blob in (old, new))
            before, after = self.lines(old), self.lines(new)
            if b"".join(self.read(old).split()) != b"".join(self.read(new).split()):
                edits.append(Edit(path, old, new, after - before, before - after))
        return edits

    def verdict(self, sha: str, tip: str) -> str | None:
        if sum(edit.size for edit in self.edits(sha)) < FEWEST:
            return None
        descends = sha in self.history(tip)
        sizes: defaultdict[str | None, int] = defaultdict(int)
        for edit in self.edits(sha):
            sizes[self._file(edit, self.blob(tip, edit.path), descends)] += edit.size
        if set(sizes) == {"there"}:
            return "there" if descends or self._has_own_work(sha, tip) else None
        if set(sizes) - {"absent"} == {"gone"} or (set(sizes) == {"absent"} and not descends):
            return "gone"
        is_mixed = set(sizes) == {"there", "gone"} and min(sizes.values()) >= FEWEST
        return "mixed" if is_mixed and (descends or self._has_own_work(sha, tip)) else None

    def _has_own_work(self, sha: str, tip: str) -> bool:
        """If not, its files are from the change's past, and may be older than what that mends."""
        paths = (f":(literal){edit.path}" for edit in self.edits(sha))
        return bool(self.git("rev-list", "-1", tip, f"^{sha}", "--", *paths))

    def _file(self, edit: Edit, blob: str | None, descends: bool) -> str | None:
        if blob is None:  # a file may be missing for any reason
            return "absent" if edit.old is None else "there" if descends and not edit.new else None
        if blob in (edit.old, edit.new):
            return "there" if blob == edit.new else "gone"
        if not edit.size:  # its lines stand elsewhere in the file too
            return None
        lines = self.lines(blob)
        added, removed = len(edit.added & lines), len(edit.removed & lines)
        if edit.added and added >= 0.9 * len(edit.added) and removed <= 0.1 * len(edit.removed):
            return "there"
        if added <= 0.1 * len(edit.added) and removed >= 0.9 * len(edit.removed):
            # With no old line to come back, new ones that have gone may have been rewritten.
            return "gone" if edit.removed or not descends else None
        return None

    def share_present(self, sha: str, tip: str) -> float | None:
        """Of the change's new lines, taken together."""
        edits = self.edits(sha)
        present = sum(len(e.added & self.lines(self.blob(tip, e.path))) for e in edits)
        total = sum(len(edit.added) for edit in edits)
        return present / total if total >= FEWEST else None

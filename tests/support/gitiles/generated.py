"""A synthetic history of any length, worked out from each commit's number.

Commit 0 is the root and times only rise. Every fiftieth commit merges the one before it, a side
commit, into the one before that. So what a commit reaches is a matter of arithmetic, and a page
costs the same at any depth. The commits hash to their IDs; trees and blobs are only IDs.
"""

import hashlib
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from .documents import change
from .source import Commit, OneBranch, Person, Refs
from .times import format_offset
from .vocabulary import PEOPLE, path, sentences
from .walk import Node, Page, Walk

MERGE_EVERY = 50
_START, _INTERVAL = 1_400_000_000, 300
_FILE = 0o100644


class Generated(OneBranch):
    def __init__(self, count: int, files: int = 8, seed: int = 0, paths: int = 50_000) -> None:
        self._count = count
        self._files = files
        self._seed = seed
        self._paths = max(paths, 2 * files)
        self._oldest_first: list[str] = []
        self._commit = lru_cache(maxsize=5000)(self._commit)  # all of a test's history
        for number in range(count):
            self._oldest_first.append(id_of(self._commit(number)))
        self._numbers = {sha: number for number, sha in enumerate(self._oldest_first)}
        super().__init__(self._oldest_first[::-1])

    def node(self, sha: str) -> Node | None:
        number = self._numbers.get(sha)
        return None if number is None else Node(_time(number), self._parents(number))

    def commit(self, sha: str) -> Commit:
        return self._commit(self._numbers[sha])

    def raw(self, sha: str) -> bytes:
        return raw_of(self.commit(sha))

    def changes(self, sha: str) -> list[dict]:
        return [] if _is_merge(self._numbers[sha]) else changes_of(sha, self._files, self._paths)

    def reaches(self, refs: Refs, sha: str) -> bool:
        tip = self._numbers[refs["HEAD"].value]
        return sha in self._numbers and self._reaches(tip, self._numbers[sha])

    def page(self, walk: Walk, start: str | None, size: int) -> Page:
        tip, old = self._numbers[walk.tip], self._numbers.get(walk.exclude, -1)
        first = self._numbers.get(start, -1) if start else tip
        is_member = first >= 0 and self._reaches(tip, first) and not self._reaches(old, first)
        if not is_member or walk != Walk(walk.tip, walk.exclude):
            return super().page(walk, start, size)
        shas = list(islice(self._members(range(first, max(old - 2, -1), -1), tip, old), size + 1))
        newer = list(islice(self._members(range(first + 1, tip + 1), tip, old), size))
        following = shas.pop() if len(shas) > size else None
        return Page(shas, newer[-1] if newer else None, following, tip - first + len(shas))

    def _members(self, numbers: range, tip: int, old: int) -> Iterator[str]:
        for n in numbers:
            if old < n < tip - 1 or (self._reaches(tip, n) and not self._reaches(old, n)):
                yield self._oldest_first[n]

    def _is_side(self, number: int) -> bool:
        # With no merge to follow, the last commit has to stay on the main line.
        return _is_merge(number + 1) and number + 1 < self._count

    def _reaches(self, tip: int, number: int) -> bool:
        return number <= tip and not (number == tip - 1 and self._is_side(tip))

    def _parents(self, number: int) -> list[str]:
        steps = (2, 1) if _is_merge(number) else (2,) if self._is_side(number) else (1,)
        return [self._oldest_first[number - step] for step in steps if number]

    def _commit(self, number: int) -> Commit:
        noise = hashlib.blake2b(f"{self._seed} {self._files} {number}".encode()).digest()
        who, wait, *picks = struct.unpack_from("<12H", noise, 40)
        name, email, offset = PEOPLE[who % len(PEOPLE)]
        author = Person(name, email, _time(number) - wait, offset)
        committer = Person("Commit Queue", "commit-queue@example.org", _time(number), 0)
        message = _message(number, noise[20:40].hex(), picks)
        return Commit(noise[:20].hex(), self._parents(number), author, committer, message)


def _time(number: int) -> int:
    return _START + number * _INTERVAL


def _is_merge(number: int) -> bool:
    return number > 0 and number % MERGE_EVERY == 0


def _message(number: int, change_id: str, picks: list[int]) -> str:
    bug, reviewer, length, *rest = picks
    prose = sentences()
    subject, *body = [prose[pick % len(prose)] for pick in rest[: 2 + length % 6]]
    name, email, _ = PEOPLE[reviewer % len(PEOPLE)]
    paragraph = ".\n".join(body)
    return (
        f"{subject}\n\n{paragraph}.\n\nBug: {100_000 + bug}\nChange-Id: I{change_id}\n"
        f"Reviewed-on: https://review.example.org/c/src/+/{1_000_000 + number}\n"
        f"Reviewed-by: {name} <{email}>\n"
        f"Cr-Commit-Position: refs/heads/main@{{#{number + 1}}}\n"
    )


def changes_of(sha: str, files: int, paths: int) -> list[dict]:
    ids, first = hashlib.shake_128(sha.encode()).hexdigest(40 * files), int(sha[:8], 16)
    return [_change(ids[80 * n : 80 * n + 80], first + 2 * n, paths) for n in range(files)]


def id_of(commit: Commit) -> str:
    raw = raw_of(commit)
    return hashlib.sha1(b"commit %d\0%b" % (len(raw), raw)).hexdigest()


def _change(ids: str, place: int, paths: int) -> dict:
    name = path(place % paths)
    old, new = (ids[:40], _FILE, name), (ids[40:], _FILE, name)
    if ids < "d8":
        return change("modify", old, new)
    if ids < "f0":
        return change("add", None, new)
    if ids < "fc":
        return change("delete", old, None)
    return change("rename", (ids[:40], _FILE, path((place + 1) % paths)), new, 90)


def raw_of(commit: Commit) -> bytes:
    parents = "".join(f"parent {sha}\n" for sha in commit.parents)
    people = f"author {_signature(commit.author)}\ncommitter {_signature(commit.committer)}\n"
    return f"tree {commit.tree}\n{parents}{people}\n{commit.message}".encode()


def _signature(person: Person) -> str:
    return f"{person.name} <{person.email}> {person.seconds} {format_offset(person.offset)}"

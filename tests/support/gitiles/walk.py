"""A log's members and their order, with the mistakes that JGit makes under clock skew."""

import heapq
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from .messages import corrupt

if TYPE_CHECKING:
    from .source import Source

# How far JGit looks past the seeming end of a range, and how many results it holds back.
SLOP = 6


class Node(NamedTuple):
    time: int
    parents: Sequence[str]


class Walk(NamedTuple):
    tip: str
    exclude: str | None = None
    path: str = ""
    first_parent: bool = False
    no_merges: bool = False
    reverse: bool = False


class Page(NamedTuple):
    shas: Sequence[str]
    previous: str | None
    next: str | None
    visited: int = 0  # commits that the host has to read for it, since it keeps no walk


def _members(source: "Source", walk: Walk, shas: Iterator[str]) -> Iterator[str]:
    if walk.no_merges:
        shas = (sha for sha in shas if len(source.node(sha).parents) < 2)
    if walk.path:
        shas = (sha for sha in shas if any(touches(c, walk.path) for c in source.changes(sha)))
    return reversed(list(shas)) if walk.reverse else shas


def touches(change: dict, path: str) -> bool:
    return any(f"{change[side]}/".startswith(f"{path}/") for side in ("old_path", "new_path"))


class Order:
    """A walk that goes only as far as it is asked to, and remembers the way for later pages."""

    def __init__(self, source: "Source", walk: Walk) -> None:
        self._walker = _Walker(source.node, walk)
        self._rest: Iterator[str] | None = _members(source, walk, iter(self._walker))
        self._visited: list[int] = []  # by the time of each member
        self._shas: list[str] = []
        self._positions: dict[str, int] = {}
        self._lock = threading.Lock()

    def page(self, start: str | None, size: int) -> Page:
        with self._lock:
            while start and start not in self._positions and self._advance():
                pass
            first = self._positions.get(start, len(self._shas)) if start else 0
            end = first + size
            while len(self._shas) <= end and self._advance():
                pass
            previous = self._shas[max(first - size, 0)] if first else None
            following = self._shas[end] if end < len(self._shas) else None
            visited = self._visited[end] if following else self._walker.visited
            return Page(self._shas[first:end], previous, following, visited)

    def _advance(self) -> bool:
        if self._rest is None:
            raise corrupt()
        # A walk that raised must fail again, and not seem to have ended.
        rest, self._rest = self._rest, None
        sha = next(rest, None)
        self._rest = rest
        if sha:
            self._positions[sha] = len(self._shas)
            self._shas.append(sha)
            self._visited.append(self._walker.visited)
        return bool(sha)


class _Walker:
    """Newest first among the commits met so far; exclusion spreads only through those."""

    def __init__(self, node: Callable[[str], Node | None], walk: Walk) -> None:
        self._node = node
        self._first_parent = walk.first_parent
        self._queue: list[tuple[int, int, str]] = []
        self._arrivals = count()
        self._parents: dict[str, Sequence[str]] = {}
        self._excluded: set[str] = set()
        self._meet(walk.tip)
        if walk.exclude:
            self._meet(walk.exclude)
            self._excluded.add(walk.exclude)
            self._exclude_ancestors(walk.exclude)

    @property
    def visited(self) -> int:
        return len(self._parents)

    def __iter__(self) -> Iterator[str]:
        return self._held_back() if self._excluded else self._candidates()

    def _held_back(self) -> Iterator[str]:
        held: deque[str] = deque()
        for sha in self._candidates():
            held.append(sha)
            if len(held) == SLOP and (oldest := held.popleft()) not in self._excluded:
                yield oldest
        yield from (sha for sha in held if sha not in self._excluded)

    def _candidates(self) -> Iterator[str]:
        patience, last_key = SLOP, -math.inf
        while self._queue and patience:
            key, _, sha = heapq.heappop(self._queue)
            excluded, parents = sha in self._excluded, self._parents[sha]
            for parent in parents[:1] if self._first_parent and not excluded else parents:
                self._meet(parent)
            if excluded:
                self._exclude_ancestors(sha)
                patience = patience - 1 if self._seems_over(last_key) else SLOP
            else:
                last_key = key
                yield sha

    def _seems_over(self, last_key: float) -> bool:
        if self._queue and self._queue[0][0] <= last_key:
            return False
        return all(sha in self._excluded for _, _, sha in self._queue)

    def _meet(self, sha: str) -> None:
        if sha in self._parents:
            return
        if (node := self._node(sha)) is None:
            raise corrupt()
        self._parents[sha] = node.parents
        time = (node.time + 2**31) % 2**32 - 2**31  # JGit sorts by a 32-bit time
        heapq.heappush(self._queue, (-time, next(self._arrivals), sha))

    def _exclude_ancestors(self, sha: str) -> None:
        pending = [sha]
        while pending:
            for parent in self._parents.get(pending.pop(), ()):
                if parent not in self._excluded:
                    self._excluded.add(parent)
                    pending.append(parent)

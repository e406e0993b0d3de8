"""What the server needs from a history, wherever that is kept."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from .messages import not_imitated
from .walk import Node, Order, Page, Walk

if TYPE_CHECKING:
    from .objects import Objects
    from .prerender import Prerendered


class Ref(NamedTuple):
    value: str
    peeled: str | None = None
    target: str | None = None


class Person(NamedTuple):
    name: str
    email: str
    seconds: int
    offset: int  # minutes east of UTC


class Commit(NamedTuple):
    tree: str
    parents: Sequence[str]
    author: Person | None
    committer: Person | None
    message: str


Refs = Mapping[str, Ref]


class Source:
    prerendered: "Prerendered | None" = None

    def __init__(self) -> None:
        self._derived: dict[str, tuple[Refs, set[str]]] = {}
        self._order = lru_cache(maxsize=32)(lambda walk: Order(self, walk))

    def refs(self) -> Refs:
        """Sorted by name, and the same object for as long as nothing changes."""
        raise NotImplementedError

    def node(self, sha: str) -> Node | None:
        """None for anything but a commit."""
        raise NotImplementedError

    def commit(self, sha: str) -> Commit:
        raise NotImplementedError

    def changes(self, sha: str) -> list[dict]:
        """The entries of the commit's `tree_diff`."""
        raise NotImplementedError

    def tree_diff(self, sha: str) -> object:
        """The same, in any form that msgspec can encode."""
        return self.changes(sha)

    def raw(self, sha: str) -> bytes:
        raise NotImplementedError

    def commits(self) -> Sequence[str]:
        """Every commit worth rendering, as near to the order of a log as is cheap."""
        raise NotImplementedError

    def note(self, sha: str) -> str | None:
        return None

    def tagged(self, object_id: str) -> str | None:
        """What an annotated tag points at; None for any other object."""
        return None

    def objects(self) -> "Objects":
        """Trees and blobs, which only a real repository has."""
        raise not_imitated()

    def warm_up(self) -> None:
        """Load now whatever a first request would otherwise wait for."""

    def peel(self, object_id: str) -> str:
        while target := self.tagged(object_id):
            object_id = target
        return object_id

    def page(self, walk: Walk, start: str | None, size: int) -> Page:
        return self._order(walk).page(start, size)

    def tips(self, refs: Refs) -> set[str]:
        """The refs' values, and the commits that they peel to."""

        def find() -> set[str]:
            values = {ref.value for ref in refs.values()}
            return values | set(filter(self.node, map(self.peel, values)))

        return self._once_for(refs, "tips", find)

    def reaches(self, refs: Refs, sha: str) -> bool:
        return sha in self._once_for(refs, "reached", lambda: self.ancestry(self.tips(refs)))

    def ancestry(self, tips: Iterable[str]) -> set[str]:
        found, pending = set(), list(tips)
        while pending:
            sha = pending.pop()
            if sha not in found and (node := self.node(sha)):
                found.add(sha)
                pending += node.parents
        return found

    def _once_for(self, refs: Refs, name: str, find: Callable[[], set[str]]) -> set[str]:
        known = self._derived.get(name)
        if known is None or known[0] is not refs:
            known = self._derived[name] = (refs, find())
        return known[1]


class OneBranch(Source):
    """A fixed history whose only branch, main, can be put on any of its commits."""

    def __init__(self, shas: Sequence[str]) -> None:
        super().__init__()
        self.shas = shas  # newest first, wherever main is
        self.set_main()

    def set_main(self, sha: str | None = None) -> None:
        """Move main to a commit, or back to the newest. What it does not reach answers 404."""
        self.tip = sha or self.shas[0]
        branch = "refs/heads/main"
        self._refs = {"HEAD": Ref(self.tip, target=branch), branch: Ref(self.tip)}

    def refs(self) -> Refs:
        return self._refs

    def commits(self) -> Sequence[str]:
        return self.shas

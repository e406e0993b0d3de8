"""Getting what is missing into a clone, in as small a fetch as the host allows."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

from worker.errors import GatewayError, NotFoundError, TooSlowError
from worker.formats import git_output
from worker.sources.git import objects
from worker.sources.git.clone import Clone
from worker.sources.git.protocol import Connection, WantLackedError, WantRefusedError, Wish

_FEW_COMMITS = 100  # more than these are fetched with their history
_WANTS_AT_ONCE = 50_000  # 2.5 MB; `git http-backend` takes 10
# Chromium's host is reported to time out on an ID that is no ref's.
_NOT_BY_ID = (WantRefusedError, TooSlowError, GatewayError)

T = TypeVar("T")


class Fetcher:
    """`other_tips` are those that a crawl will ask for next, so that one fetch serves them all."""

    def __init__(
        self,
        connection: Connection,
        clone: Clone,
        other_tips: Callable[[], Collection[str]],
        *,
        wants_blobs: bool,
    ) -> None:
        self._connection, self._clone, self._git = connection, clone, clone.git
        self._other_tips, self._wants_blobs = cache(other_tips), wants_blobs

    def commits(self, shas: Sequence[str], look: Callable[[], T | None]) -> T | None:
        """Each with its parents. `look` gives None while something is missing."""
        return self._until(look, lambda: self._snapshots(shas), lambda: self._history(shas))

    def history(self, shas: Sequence[str], look: Callable[[], T | None]) -> T | None:
        return self._until(look, lambda: self._history(shas))

    def everything(self) -> None:
        with self._clone.fetching_alone():
            self._all_refs(blobs=self._with_blobs())

    def graph(self, tip: str, size: int, base: str | None) -> bytes | None:
        if base is None:
            fetch = self.commits if size == 1 else self.history
            return fetch([tip], lambda: objects.graph(self._git, tip, size))
        return self._until(
            lambda: self._between(base, tip, size),
            lambda: self._range(base, tip),
            lambda: self._history([tip, base], for_range=True),
        )

    def blobs(self, ids: Collection[str]) -> None:
        missing = sorted(set(ids) - objects.sizes(self._git, ids).keys()) if ids else []
        try:
            for start in range(0, len(missing), _WANTS_AT_ONCE):
                self._fetch(Wish(missing[start : start + _WANTS_AT_ONCE], blobs=False))
        except WantLackedError as error:  # so a fetch of everything would fail too
            raise NotFoundError(
                f"{error} It has lost the contents of a file. Run `git fsck` on the host.",
                error.reason,
            ) from None
        except WantRefusedError:
            with self._clone.fetching_alone():
                self._all_refs(blobs=True)

    def _until(self, look: Callable[[], T | None], *fetches: Callable[[], bool]) -> T | None:
        """Tries each in turn. One returns False if it does not apply."""
        if (found := look()) is not None:
            return found
        self._other_tips()  # now, since no one should wait on the lock for Postgres
        with self._clone.fetching_alone():
            if (found := look()) is not None:
                return found
            with suppress(*_NOT_BY_ID):
                for fetch in fetches:
                    if fetch() and (found := look()) is not None:
                        break
                return found
            self._all_refs(blobs=self._with_blobs())
        return look()

    def _between(self, base: str, tip: str, size: int) -> bytes | None:
        if objects.has_history(self._git, base, self._clone.tips()):
            return objects.graph(self._git, tip, size, [base])
        # Without the history of `base`, only what descends from it is surely not in that.
        if (graph := objects.graph(self._git, tip, None, [base])) is None:
            return None
        nodes = git_output.nodes_of(graph)
        inside = {base, *(node.sha for node in nodes)}
        if all(node.parents and inside.issuperset(node.parents) for node in nodes):
            return b"".join(graph.splitlines(keepends=True)[:size])
        return None

    def _may_be_shallow(self) -> bool:
        """Once it has history, adding to that is cheaper."""
        return not self._clone.tips() and "shallow" in self._connection.server.capabilities

    def _snapshots(self, shas: Sequence[str]) -> bool:
        if applies := len(shas) <= _FEW_COMMITS and self._may_be_shallow():
            self._fetch(Wish(shas, depth=2, blobs=False))
        return applies

    def _range(self, base: str, tip: str) -> bool:
        if applies := self._may_be_shallow():
            if not objects.sizes(self._git, [base]):
                self._snapshots([base])
            self._fetch(Wish([tip], haves=[base], shallow=[base], blobs=False))
        return applies

    def _history(self, shas: Sequence[str], *, for_range: bool = False) -> bool:
        blobs = self._clone.has_blobs if for_range else self._with_blobs()
        self._fetch_tips([*shas, *sorted(self._other_tips())], blobs=blobs)
        return True

    def _all_refs(self, *, blobs: bool) -> None:
        """What every server gives. A short ID, too, can only be looked for in all of it."""
        refs = self._connection.refs(["HEAD", "refs/heads/", "refs/tags/"])
        tips = [ref.value for ref in refs.values()]
        try:
            self._fetch_tips(tips, blobs=blobs)
        except WantRefusedError:
            if blobs:
                raise
            self._fetch_tips(tips, blobs=True)  # it may be the filter that was refused

    def _with_blobs(self) -> bool:
        return self._clone.has_blobs or (self._wants_blobs and not self._clone.tips())

    def _fetch_tips(self, tips: Sequence[str], *, blobs: bool) -> None:
        blobs = blobs or not self._connection.server.filters
        haves = self._clone.tips(with_blobs=blobs)
        had = set(haves)
        if wants := [tip for tip in dict.fromkeys(tips) if tip not in had]:
            haves += objects.ancestors(self._git, haves) if haves else []
            with self._clone.receiving(wants, has_blobs=blobs) as write:
                self._connection.fetch(Wish(wants, haves, blobs=blobs), write)

    def _fetch(self, wish: Wish) -> None:
        with self._clone.receiving() as write:
            self._connection.fetch(wish, write)

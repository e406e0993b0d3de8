"""Many checks side by side, within one limit on requests.

A check is a generator that yields what it must read next. What is stored counts against the limit
as if it had just been fetched, so that the same question always reads the same things: asked again,
it costs no request.
"""

from collections.abc import Generator, Iterable, Mapping
from typing import TypeVar

from worker.db import contents
from worker.db.connection import Transaction
from worker.db.contents import Content, File, Wanted

K = TypeVar("K")
T = TypeVar("T")
Check = Generator[Iterable[Wanted], None, T]


class Reading:
    def __init__(self, tx: Transaction, requests: int) -> None:
        self._tx, self._most, self._left = tx, requests, requests
        self._read: dict[str, Content] = {}
        self.lacking: list[Wanted] = []  # not fetched yet, or refused

    def __getitem__(self, one: Wanted) -> Content:
        return self._read[one.key]

    def can_afford(self, wanted: Iterable[Wanted]) -> bool:
        """If it had little else to read."""
        return sum(map(_price, wanted)) <= self._most * 0.9

    def run(self, checks: Mapping[K, Check[T]]) -> dict[K, T]:
        """The results of those that can end. The first are the first to be served."""
        results: dict[K, T] = {}
        waiting: dict[K, list[Wanted]] = {key: [] for key in checks}
        while served := self._serve(waiting):
            for key in served:
                if any(self[one].problem == "refused" for one in waiting[key]):
                    del waiting[key]
                    continue
                try:
                    waiting[key] = list(next(checks[key]))
                except StopIteration as end:
                    results[key] = end.value
                    del waiting[key]
        return results

    def _serve(self, waiting: Mapping[K, list[Wanted]]) -> list[K]:
        """One round, which spends at most half of what is left: its checks may need more."""
        if free := [key for key, wanted in waiting.items() if not self._unread(wanted)]:
            return free
        chosen: dict[str, Wanted] = {}
        served: list[K] = []
        spent = 0
        for key, wanted in waiting.items():
            new = {name: one for name, one in self._unread(wanted).items() if name not in chosen}
            price = sum(map(_price, new.values()))
            if not new or spent + price <= (self._left // 2 if served else self._left):
                served.append(key)
                chosen |= new
                spent += price
        found = contents.read(self._tx, chosen.values())
        self.lacking += [
            x for x in chosen.values() if x not in found or found[x].problem == "refused"
        ]
        if len(found) < len(chosen):
            return []
        for one, content in found.items():
            self._read[one.key] = content
            self._left -= _price(one) if content.problem else 1
        return served

    def _unread(self, wanted: list[Wanted]) -> dict[str, Wanted]:
        return {one.key: one for one in wanted if one.key not in self._read}


def _price(one: Wanted) -> int:
    """At most: with no ID, a file that is absent or too large takes a second request."""
    return 2 if isinstance(one, File) and not one.blob else 1

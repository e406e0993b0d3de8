"""Group commit: requests that arrive together share one transaction, and all wait for it."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from starlette.concurrency import run_in_threadpool

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 2  # so that one batch that waits on a lock does not hold up the rest


class Batcher(Generic[Key, Item, Result]):
    """`work` runs in a thread, and gives a result for each item. If it raises, all of them do."""

    def __init__(self, work: Callable[[Key, list[Item]], Sequence[Result]]) -> None:
        self._work = work
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._gathering: dict[Key, tuple[list[Item], asyncio.Task[Sequence[Result]]]] = {}

    async def submit(self, key: Key, item: Item) -> Result:
        if key not in self._gathering:
            self._gathering[key] = [], asyncio.create_task(self._run(key))
        items, batch = self._gathering[key]
        place = len(items)
        items.append(item)
        return (await asyncio.shield(batch))[place]

    async def _run(self, key: Key) -> Sequence[Result]:
        async with self._turns:
            # Closed before the work begins, so no item relies on a look that came before it.
            items, _ = self._gathering.pop(key)
            return await run_in_threadpool(self._work, key, items)

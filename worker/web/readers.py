"""Questions have connections and a time limit of their own, so that none delays an event."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from worker.db.connection import Database, Transaction
from worker.query import feed
from worker.query.reading import reading
from worker.settings import Settings

Answer = TypeVar("Answer")

_AT_ONCE = 4
_BUSY = "The server is busy with other questions. Ask again."


class Readers:
    def __init__(self, settings: Settings, stopping: Callable[[], bool]) -> None:
        self.database = Database(settings, name="read", kept=_AT_ONCE)
        self._seconds = settings.read_seconds
        self._stopping = stopping
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._look: asyncio.Task[int] | None = None

    async def ask(self, question: Callable[[Transaction], Answer]) -> Answer:
        """Runs it in a thread, on one snapshot."""
        try:
            async with asyncio.timeout(self._seconds):
                await self._turns.acquire()
        except TimeoutError:
            raise HTTPException(503, _BUSY, {"Retry-After": "1"}) from None
        try:
            return await run_in_threadpool(self._answer, question)
        finally:
            self._turns.release()

    async def wait_for_feed(self, after: int, deadline: float) -> bool:
        """Whether the feed passed this cursor in time. A caller holds no connection meanwhile."""
        while asyncio.get_running_loop().time() < deadline and not self._stopping():
            if self._look is None or self._look.done():
                self._look = asyncio.create_task(self._look_soon())
            if await asyncio.shield(self._look) > after:
                return True
        return False

    async def _look_soon(self) -> int:
        """One look serves all who wait. Unlike LISTEN, it also works on a read replica."""
        await asyncio.sleep(feed.POLL_SECONDS)
        return await self.ask(feed.last_cursor)

    def _answer(self, question: Callable[[Transaction], Answer]) -> Answer:
        with reading(self.database, self._seconds) as tx:
            return question(tx)

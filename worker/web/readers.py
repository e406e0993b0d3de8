"""Questions have connections and a time limit of their own, so that none delays an event."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import psycopg
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worker.db.connection import Database, Transaction
from worker.query import feed
from worker.query.reading import STATUS_SECONDS, reading
from worker.questions import ask
from worker.settings import Settings

Answer = TypeVar("Answer")

_AT_ONCE, _INSPECTIONS_AT_ONCE = 4, 3
_CANCEL_SECONDS = 0.05
_BUSY = "The server is busy with other questions. Ask again."


class Readers:
    def __init__(self, settings: Settings, stopping: Callable[[], bool]) -> None:
        self.database = Database(settings, name="read", kept=_AT_ONCE)
        self._seconds = settings.read_seconds
        self._stopping = stopping
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._inspections = asyncio.Semaphore(_INSPECTIONS_AT_ONCE)
        self._look: asyncio.Task[int] | None = None

    async def ask(self, question: Callable[[Transaction], Answer]) -> Answer:
        """Runs it in a thread, on one snapshot. Cancelling the call cancels its query."""
        return await self._run(_Run(self.database, self._seconds, question), self._turns)

    async def catch_up(self, repository: str | None) -> None:
        """Before a question, which must not rest on messages as an older release read them."""
        await run_in_threadpool(ask.catch_up, self.database, repository, self._seconds)

    async def inspect(self, question: Callable[[Transaction], Answer]) -> Answer:
        """As `ask`, for the status and the metrics, which must not wait behind slow questions."""
        run = _Run(self.database, STATUS_SECONDS, question)
        return await self._run(run, self._inspections)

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

    async def _run(self, run: "_Run[Answer]", turns: asyncio.Semaphore) -> Answer:
        try:
            async with asyncio.timeout(run.seconds):
                await turns.acquire()
        except TimeoutError:
            raise HTTPException(503, _BUSY, {"Retry-After": "1"}) from None
        thread = asyncio.create_task(run_in_threadpool(run.answer))
        try:
            await asyncio.wait([thread])
            return thread.result()
        except asyncio.CancelledError:
            # Again and again, since Postgres ignores a cancel that falls between two queries.
            while not thread.done():
                await run_in_threadpool(run.cancel_query)
                await asyncio.wait([thread], timeout=_CANCEL_SECONDS)
            thread.exception()  # or asyncio would log it as never seen
            raise
        finally:
            turns.release()


class _Run(Generic[Answer]):
    def __init__(
        self, database: Database, seconds: float, question: Callable[[Transaction], Answer]
    ) -> None:
        self.seconds = seconds
        self._database = database
        self._question = question
        self._tx: Transaction | None = None
        self._cancelling = threading.Lock()

    def answer(self) -> Answer:
        with reading(self._database, self.seconds) as self._tx:
            try:
                return self._question(self._tx)
            finally:
                with self._cancelling:  # or a late cancel would hit the connection's next user
                    self._tx = None

    def cancel_query(self) -> None:
        with self._cancelling, suppress(psycopg.OperationalError):
            if self._tx:
                self._tx.driver.cancel_safe(timeout=1)


@dataclass
class WhileConnected:
    """Middleware that cancels a request whose client has left, `but` on the paths that queue."""

    app: ASGIApp
    but: tuple[str, ...]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in self.but:
            await self.app(scope, receive, send)
            return
        messages: asyncio.Queue[Message] = asyncio.Queue(1)
        handler = asyncio.ensure_future(self.app(scope, messages.get, send))

        async def listen() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await messages.put(message)
            handler.cancel()

        listener = asyncio.create_task(listen())
        handler.add_done_callback(lambda _: listener.cancel())
        with suppress(asyncio.CancelledError):
            await handler

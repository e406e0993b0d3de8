"""How the API asks a question: from what is stored, or with `fetch=1` after queueing its needs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.query import feed, job_status
from worker.questions import ask
from worker.questions.ask import Answer, Question
from worker.web.readers import Readers

Fetch = Annotated[
    bool, Meta(description="Fetch what is missing, and confirm branches. It needs the API's token.")
]
Queue = Callable[[Question[Any]], Awaitable[int]]

_CONFIRM_SECONDS = 5


class Queued(Exception):
    """There is no answer until this job has ended."""

    def __init__(self, job: int) -> None:
        self.job = job


@dataclass(frozen=True)
class Asker:
    """For one request. `queuer` refuses one that may not fetch."""

    readers: Readers
    queuer: Callable[[], Queue]

    async def answer(self, question: Question[Answer], *, fetch: bool) -> Answer:
        await self.readers.catch_up(question.messages_of)
        queue, stored = self.queuer() if fetch else None, partial(ask.stored, question)
        if queue is not None and await self.readers.ask(question.lacks_anything):
            job = await queue(question)
            try:
                await self.readers.ask(stored)
            except NotStoredError:
                raise Queued(job) from None
            # A branch always needs confirming, so a caller who asks again must get further.
            if not await self._is_done_soon(job):
                raise Queued(job)
        return await self.readers.ask(stored)

    async def _is_done_soon(self, job: int) -> bool:
        def state(tx: Transaction) -> str:
            return job_status.read(tx, [job])[0].state

        for _ in range(round(_CONFIRM_SECONDS / feed.POLL_SECONDS)):
            if (found := await self.readers.ask(state)) != "pending":
                return found == "done"
            await asyncio.sleep(feed.POLL_SECONDS)
        return False

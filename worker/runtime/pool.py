"""A process of a worker's pool: its start, and how it stops in mid-task."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.util import get_temp_dir
from typing import Any, NoReturn
from uuid import UUID

import psutil

from worker.ledger.job import Stage
from worker.ledger.leases import Lease
from worker.pipeline.queues import Queues
from worker.pipeline.runner import Runner
from worker.pipeline.watchdog import Step
from worker.settings import Settings
from worker.sources import ratelimit
from worker.sources.client import Client

FINISH_SECONDS = 5  # to finish the work in hand after SIGTERM; then it is handed back
EXIT_SECONDS = 8


class Overdue(KeyboardInterrupt):
    """Of that type because psycopg and SQLAlchemy know how to abandon a query for it."""


class PoolProcess:
    """Made before the fork, so that what is slow to load is shared; started after it."""

    def __init__(
        self, settings: Settings, stages: Sequence[Stage], queues: Queues, submission: UUID | None
    ) -> None:
        self._settings = settings
        self._stages = stages
        self._queues = queues
        self._submission = submission
        self._busy = False
        self._client = Client(settings, ratelimit.RateLimiter(queues.redis, settings))

    def start(self, step: Step) -> None:
        self._lease = Lease(self._settings, self._stages, watched=True)
        self._runner = Runner(
            self._settings,
            self._lease,
            self._client,
            self._queues.wake,
            self._submission,
            self._stages,
            step,
        )
        self._lease.start()

    def work(self, stage: Stage) -> None:
        # Not in `start`: after that, billiard puts in handlers of its own, which end in `exit`.
        signal.signal(signal.SIGTERM, self._retire)
        signal.signal(signal.SIGUSR2, self._interrupt)
        with suppress(Overdue):
            self._busy = True
            try:
                self._runner.work(stage)
            finally:
                self._busy = False
        if self._runner.stopping:
            self.exit()

    def _retire(self, *_: object) -> None:
        if self._runner.stopping:
            return
        self._runner.stopping = True
        if not self._busy:
            self.exit()
        main = threading.main_thread().ident
        threading.Timer(FINISH_SECONDS, signal.pthread_kill, [main, signal.SIGUSR2]).start()

    def _interrupt(self, *_: object) -> None:
        if self._busy:
            raise Overdue

    def exit(self, **_: Any) -> NoReturn:
        self._lease.release()
        os._exit(0)


def shut_down(main: int, *_: object) -> NoReturn:
    """Skips Celery's own shutdown, which waits on Redis for the sake of worthless messages."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.getpid() != main:
        os._exit(0)
    children = psutil.Process().children()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    deadline = time.monotonic() + EXIT_SECONDS
    for child in children:
        with suppress(psutil.NoSuchProcess):
            try:
                child.wait(max(deadline - time.monotonic(), 0))
            except psutil.TimeoutExpired:
                child.kill()
    shutil.rmtree(get_temp_dir(), ignore_errors=True)  # the pool's, which only a slow exit removes
    os._exit(0)

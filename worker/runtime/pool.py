"""A worker's pool: a process's start, how it stops in mid-task, and when more are started.

The first ones are one for each core, and the rest start once those have to wait.
While those keep the cores busy, more would only add connections and cold caches.
"""

import os
import shutil
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.util import get_temp_dir
from typing import Any, NoReturn
from uuid import UUID

import psutil

from worker.ledger.job import Stage
from worker.ledger.leases import Lease
from worker.pipeline.queues import Queues
from worker.pipeline.runner import Runner
from worker.pipeline.watchdog import Step
from worker.runtime.embedded.install import git_program
from worker.settings import Settings
from worker.sources import ratelimit
from worker.sources.client import Client

FINISH_SECONDS = 5  # to finish the work in hand after SIGTERM; then it is handed back
EXIT_SECONDS = 8

LOOK_SECONDS = 0.25
_SPARE_CORES = 0.5
_WAITING_SHARE = 0.1  # of a core, for each process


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
        self._lease = Lease(self._settings, self._stages, watched=True, submission=self._submission)
        self._runner = Runner(
            self._settings,
            self._lease,
            self._client,
            self._queues.wake,
            self._submission,
            self._stages,
            step,
            git_program,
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


@dataclass(frozen=True)
class Usage:
    """Running totals, in seconds."""

    clock: float
    idle: float  # of the machine's cores
    own: float  # CPU time of the pool's processes, and of the `git` that they run

    def shows_waiting(self, before: "Usage", processes: int) -> bool:
        """Other programs may leave no core idle, so the pool's own share counts too."""
        seconds = self.clock - before.clock
        return (
            self.idle - before.idle >= _SPARE_CORES * seconds
            or self.own - before.own < _WAITING_SHARE * processes * seconds
        )


def first_size(most: int) -> int:
    return min(most, os.cpu_count() or most)


class PoolGrowth:
    def __init__(self, most_processes: int) -> None:
        self._most = most_processes
        self._before: Usage | None = None

    def has_room(self, size: int) -> bool:
        return size < self._most

    def processes_to_add(self, size: int, busy: int) -> int:
        before = self._before
        self._before = now = _usage() if busy >= size and self.has_room(size) else None
        return self._most - size if before and now and now.shows_waiting(before, size) else 0


def _usage() -> Usage | None:
    """None if a process ends meanwhile, since its time is then counted twice or not at all."""
    with suppress(psutil.NoSuchProcess):
        times = [child.cpu_times() for child in psutil.Process().children(recursive=True)]
        own = sum(t.user + t.system + t.children_user + t.children_system for t in times)
        return Usage(time.monotonic(), psutil.cpu_times().idle, own)
    return None

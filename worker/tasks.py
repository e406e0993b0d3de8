"""A Celery worker whose three tasks run the three stages."""

import gc
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.util import get_temp_dir
from typing import Any, NoReturn

import psutil
from celery import Celery, signals

from worker.gitiles import ratelimit
from worker.gitiles.client import Client
from worker.gitiles.network import check_network_settings
from worker.ledger.job import STAGES, Stage
from worker.pipeline.lease import Lease
from worker.pipeline.queues import Queues, create_app, task_name
from worker.pipeline.runner import Runner
from worker.settings import Settings

FINISH_SECONDS = 5  # to finish the work in hand after SIGTERM; then it is handed back
EXIT_SECONDS = 8


class Overdue(KeyboardInterrupt):
    """Of that type because psycopg and SQLAlchemy know how to abandon a query for it."""


class PoolProcess:
    """Made before the fork, so that what is slow to load is shared; started after it."""

    def __init__(self, app: Celery, settings: Settings, stages: Sequence[Stage]) -> None:
        self._settings = settings
        self._stages = stages
        self._busy = False
        redis = ratelimit.connect(settings)
        self._queues = Queues(app, redis)
        self._limiter = ratelimit.RateLimiter(redis, settings)
        self._client = Client(settings, self._limiter)

    def start(self, **_: Any) -> None:
        self._lease = Lease(self._settings, self._stages)
        self._runner = Runner(
            self._settings, self._lease, self._limiter, self._client, self._queues.wake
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


def worker_part(
    settings: Settings, stages: Sequence[Stage] = STAGES, concurrency: int | None = None
) -> Callable[[], None]:
    """For a supervisor. A wrong setting is refused here, where it cannot cause endless restarts."""
    check_network_settings()
    # Enough to keep one host's requests in flight while parsing and storing go on.
    enough = settings.in_flight * ("fetch" in stages) + 2 * (set(stages) != {"fetch"})
    return partial(_run_worker, settings, stages, concurrency or enough)


def _run_worker(settings: Settings, stages: Sequence[Stage], concurrency: int) -> None:
    app = create_app(settings)
    app.set_current()
    process = PoolProcess(app, settings, stages)
    for stage in stages:
        app.task(name=task_name(stage), typing=False)(_task(process, stage))
    signals.worker_process_init.connect(process.start, weak=False)
    signals.worker_process_shutdown.connect(process.exit, weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery's hands off
    signal.signal(signal.SIGTERM, partial(_shut_down, os.getpid()))
    gc.freeze()  # so that a collection does not unshare the pool's memory
    app.WorkController(
        queues=[stage for stage in reversed(STAGES) if stage in stages],
        concurrency=concurrency,
        pool_cls="prefork",
        optimization="fair",
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    ).start()


def _task(process: PoolProcess, stage: Stage) -> Any:
    def run() -> None:
        process.work(stage)

    return run


def _shut_down(main: int, *_: object) -> NoReturn:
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

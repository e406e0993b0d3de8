"""The Celery worker and its three tasks. Messages are empty: work is claimed from the ledger."""

import gc
import logging
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, cast
from uuid import UUID

import billiard
from celery import Celery, bootsteps, signals
from celery.worker import state

from worker.ledger.job import STAGES, Stage
from worker.pipeline.queues import Queues, create_app
from worker.pipeline.watchdog import Watchdog
from worker.runtime.pool import LOOK_SECONDS, PoolGrowth, PoolProcess, first_size, shut_down
from worker.settings import Settings
from worker.sources import ratelimit
from worker.sources.network import check_network_settings

# A page of a log fits; fresh memory for each would cost more than inflating it.
_REUSED_BYTES = 12 * 2**20

# Celery would load these as the worker starts, and cffi, if it is there, in each of its processes.
# Loaded now, they cost `ingest` little, since it is waiting for its servers.
_LOADED_LATE = """
billiard.popen_fork billiard.sharedctypes billiard.synchronize celery.app.amqp celery.app.control
celery.app.events celery.backends.base celery.concurrency.prefork celery.events.dispatcher
celery.loaders.app celery.worker.autoscale celery.worker.components celery.worker.consumer
celery.worker.strategy cffi.cparser kombu.transport.redis
"""
for _module in _LOADED_LATE.split():
    with suppress(ImportError):
        import_module(_module)


def add_tasks(app: Celery, process: PoolProcess) -> None:
    @app.task(name="gitiles_ingest.fetch")
    def fetch() -> None:
        process.work("fetch")

    @app.task(name="gitiles_ingest.parse")
    def parse() -> None:
        process.work("parse")

    @app.task(name="gitiles_ingest.store")
    def store() -> None:
        process.work("store")


class _GrowPool(bootsteps.StartStopStep):
    """Celery's autoscaler goes by unread messages, of which a queue here holds at most one."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, most_processes: int, **options: Any) -> None:
        super().__init__(worker, **options)
        self._growth = PoolGrowth(most_processes)

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        if self._growth.has_room(worker.pool.num_processes):
            hub.call_repeatedly(LOOK_SECONDS, self._look, worker.pool)

    def _look(self, pool: Any) -> None:
        if more := self._growth.processes_to_add(pool.num_processes, len(state.active_requests)):
            pool.grow(more)
            pool.maintain_pool()


def worker_part(
    settings: Settings,
    stages: Sequence[Stage] = STAGES,
    concurrency: int | None = None,
    submission: UUID | None = None,
) -> Callable[[], None]:
    """For a supervisor. A wrong setting is refused here, where it cannot cause endless restarts."""
    check_network_settings()
    # Enough to keep one host's requests in flight while parsing and storing go on.
    enough = settings.in_flight * ("fetch" in stages) + 2 * (set(stages) != {"fetch"})
    first, most = concurrency or first_size(enough), concurrency or enough
    return partial(_run_worker, settings, stages, first, most, submission)


def _run_worker(
    settings: Settings, stages: Sequence[Stage], first: int, most: int, submission: UUID | None
) -> None:
    app = create_app(settings)
    app.set_current()
    process = PoolProcess(settings, stages, Queues(app, ratelimit.connect(settings)), submission)
    add_tasks(app, process)
    app.steps["worker"].add(_GrowPool)
    watchdog = Watchdog(settings, most)
    signals.worker_process_init.connect(
        lambda **_: process.start(watchdog.steps[cast(Any, billiard.current_process()).index]),
        weak=False,
    )
    signals.worker_process_shutdown.connect(process.exit, weak=False)
    # The ledger charges a dead process's jobs. Celery would add a traceback about an empty message.
    logging.getLogger("celery.worker.request").addFilter(
        lambda record: "WorkerLostError" not in record.getMessage()
    )
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery's hands off
    signal.signal(signal.SIGTERM, partial(shut_down, os.getpid()))
    # The pool inherits all of the above. On macOS billiard would start it afresh, with no tasks.
    billiard.set_start_method("fork", force=True)
    _ = app.backend, app.amqp.router  # else each process builds them, for its first message
    bytes(_REUSED_BYTES)  # once it has freed so much, glibc reuses the memory of smaller buffers
    gc.freeze()  # so that a collection does not unshare the pool's memory
    watchdog.start()
    app.WorkController(
        queues=[stage for stage in reversed(STAGES) if stage in stages],
        concurrency=first,
        most_processes=most,
        pool_cls="prefork",
        optimization="fair",
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    ).start()

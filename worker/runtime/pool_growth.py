"""Starts the rest of a worker's processes once the first ones, one for each core, have to wait.

While those keep the cores busy, more would only add connections and cold caches.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
from celery import bootsteps
from celery.worker import state

_LOOK_SECONDS = 0.25
_SPARE_CORES = 0.5
_WAITING_SHARE = 0.1  # of a core, for each process


@dataclass(frozen=True)
class Usage:
    """Running totals, in seconds."""

    clock: float
    idle: float  # of the machine's cores
    own: float  # CPU time of the pool's processes

    def shows_waiting(self, before: "Usage", processes: int) -> bool:
        """Other programs may leave no core idle, so the pool's own share counts too."""
        seconds = self.clock - before.clock
        return (
            self.idle - before.idle >= _SPARE_CORES * seconds
            or self.own - before.own < _WAITING_SHARE * processes * seconds
        )


def first_size(most: int) -> int:
    return min(most, os.cpu_count() or most)


class PoolGrowth(bootsteps.StartStopStep):
    """Celery's autoscaler goes by unread messages, of which a queue here holds at most one."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, most_processes: int, **options: Any) -> None:
        super().__init__(worker, **options)
        self._most = most_processes
        self._before: Usage | None = None

    def register_with_event_loop(self, worker: Any, hub: Any) -> None:
        if worker.pool.num_processes < self._most:
            hub.call_repeatedly(_LOOK_SECONDS, self._look, worker.pool)

    def _look(self, pool: Any) -> None:
        before, size = self._before, pool.num_processes
        self._before = now = _usage_if_all_busy(size) if size < self._most else None
        if before and now and now.shows_waiting(before, size):
            pool.grow(self._most - size)
            pool.maintain_pool()


def _usage_if_all_busy(size: int) -> Usage | None:
    busy = [request.worker_pid for request in state.active_requests]
    if len(busy) >= size:
        with suppress(psutil.NoSuchProcess):
            own = [psutil.Process(pid).cpu_times() for pid in busy]
            return Usage(
                time.monotonic(), psutil.cpu_times().idle, sum(t.user + t.system for t in own)
            )
    return None

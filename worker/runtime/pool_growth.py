"""Starts the rest of a worker's processes once the first ones, one for each core, have to wait.

While those keep the cores busy, more would only add connections and cold caches.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

LOOK_SECONDS = 0.25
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


class PoolGrowth:
    def __init__(self, most_processes: int) -> None:
        self._most = most_processes
        self._before: Usage | None = None

    def has_room(self, size: int) -> bool:
        return size < self._most

    def processes_to_add(self, size: int, busy: Sequence[int]) -> int:
        """`busy` has the IDs of the processes that have a task."""
        before = self._before
        self._before = now = _usage_if_all_busy(size, busy) if self.has_room(size) else None
        return self._most - size if before and now and now.shows_waiting(before, size) else 0


def _usage_if_all_busy(size: int, busy: Sequence[int]) -> Usage | None:
    if len(busy) >= size:
        with suppress(psutil.NoSuchProcess):
            own = [psutil.Process(pid).cpu_times() for pid in busy]
            return Usage(
                time.monotonic(), psutil.cpu_times().idle, sum(t.user + t.system for t in own)
            )
    return None

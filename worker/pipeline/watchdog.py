"""Watches a pool's steps from the worker's main process, where no stuck step can hold it up.

A step may be stuck in C code, where no signal handler or other thread of its process runs. So the
way to stop one is to kill its process, which the pool then replaces.
"""

import ctypes
import mmap
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from uuid import UUID

import psutil
import psycopg
import structlog

from worker.db import sources
from worker.db.connection import OUTAGES, Database
from worker.errors import BusyError, OverdueError
from worker.ledger import changes, claims, leases
from worker.ledger.claims import Claim
from worker.pipeline import retries
from worker.settings import PREFIX, Settings
from worker.sources.git.cache import Cache

log = structlog.get_logger()

_GRACE_SECONDS = 2  # for a step to notice by itself that its job is gone
_LOCK_SECONDS = 2


class Step(ctypes.Structure):
    """What one process is doing, in memory that the watchdog can read."""

    _fields_ = (
        ("pid", ctypes.c_int),
        ("worker", ctypes.c_ubyte * 16),
        ("number", ctypes.c_int64),
        ("jobs", ctypes.c_int),  # that it has claimed, and not yet let go
        ("began", ctypes.c_double),  # 0 between steps
        ("counted_from", ctypes.c_double),  # for its time limit
    )

    @contextmanager
    def running(self, claim: Claim) -> Iterator[None]:
        self.pid, self.worker[:], self.number = os.getpid(), claim.worker.bytes, claim.number
        self.counted_from = self.began = time.monotonic()
        try:
            yield
        finally:
            self.began = self.jobs = 0

    @contextmanager
    def asking_a_host(self) -> Iterator[None]:
        """A request has a time limit of its own, so the step's starts afresh after each."""
        self.counted_from = float("inf")
        try:
            yield
        finally:
            self.counted_from = time.monotonic()

    def keep_alive(self) -> None:
        """For work that shows by itself that it is not stuck."""
        self.counted_from = max(self.counted_from, time.monotonic())

    @property
    def claim(self) -> Claim:
        return Claim(UUID(bytes=bytes(self.worker)), self.number)


class Watchdog:
    """Keeps the leases of slow steps, and ends a step that is overdue or has lost a job."""

    def __init__(self, settings: Settings, processes: int) -> None:
        self._settings = settings
        self._memory = mmap.mmap(-1, processes * ctypes.sizeof(Step))  # shared with forks
        self.steps: Sequence[Step] = list((Step * processes).from_buffer(self._memory))
        self._database = Database(
            settings, name="watchdog", pipeline=True, lock_seconds=_LOCK_SECONDS
        )
        self._period = min(settings.lease_seconds / leases.RENEWALS, settings.step_seconds, 1)
        self._lost: dict[int, tuple[Claim, float]] = {}  # by process: what lost a job, and when
        self._sweep_due = 0.0
        self._in_use = threading.Lock()

    def start(self) -> None:
        # A process forked in the midst of a query could inherit a lock that libc or OpenSSL holds.
        os.register_at_fork(
            before=self._in_use.acquire,
            after_in_parent=self._in_use.release,
            after_in_child=self._in_use.release,
        )
        threading.Thread(target=self._keep_watching, daemon=True).start()

    def _keep_watching(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            time.sleep(self._period)
            if time.monotonic() > self._sweep_due:
                with self._in_use, suppress(*OUTAGES, psycopg.Error, OSError):
                    self._drop_removed_clones()
            for step in map(Step.from_buffer_copy, self.steps):
                if 0 < step.began < time.monotonic() - self._period:
                    # After a failure it looks again soon, and a dead process's lease lapses.
                    with (
                        self._in_use,
                        suppress(*OUTAGES, psycopg.Error, psutil.Error, changes.LeaseLostError),
                    ):
                        self._look_at(step)

    def _drop_removed_clones(self) -> None:
        """`repo remove` can only reach the cache of the machine that it runs on."""
        self._sweep_due, cache = (
            time.monotonic() + self._settings.lease_seconds,
            Cache(self._settings),
        )
        if urls := cache.urls():
            with self._database.statements() as tx:
                gone = sources.gone(tx, urls)
            for url in gone:
                cache.drop(url, unless_used=True)

    def _look_at(self, step: Step) -> None:
        process, claim, now = psutil.Process(step.pid), step.claim, time.monotonic()
        # A frozen process must lose its lease, and a dead one's ID may be another's by now.
        is_stopped = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
        if is_stopped or process.ppid() != os.getpid():
            return None
        if step.jobs and now - step.counted_from > self._settings.step_seconds:
            return self._end(process, claim, overdue=True)
        with self._database.statements() as tx:
            leases.extend(tx, claim.worker, self._settings.lease_seconds)
            if claims.count_held(tx, claim) >= step.jobs:
                return None
        if self._lost.get(step.pid, (None,))[0] != claim:
            self._lost[step.pid] = claim, now
        elif now - self._lost[step.pid][1] >= _GRACE_SECONDS:
            self._end(process, claim, overdue=False)
        return None

    def _end(self, process: psutil.Process, claim: Claim, *, overdue: bool) -> None:
        why = "it ran past its time limit" if overdue else "its job was cancelled or taken over"
        log.warning(f"ending a step's process, since {why}", pid=process.pid)
        process.kill()
        with self._database.transaction() as tx:
            was_blocked = leases.end_sessions(tx, [claim.worker])
            if overdue:
                retries.charge(tx, claims.held(tx, claim), self._cause(was_blocked), self._settings)
            leases.leave(tx, claim.worker)
            changes.notify_scheduler(tx)

    def _cause(self, was_blocked: bool) -> BusyError | OverdueError:
        limit = f"{self._settings.step_seconds:g} s"
        if was_blocked:
            return BusyError(f"It waited {limit} for a lock in Postgres. See pg_stat_activity.")
        return OverdueError(
            f"One step of it ran for over {limit}, and was stopped. "
            f"If the input is as large as that, raise {PREFIX}STEP_SECONDS and retry."
        )

"""What a job's use of a clone has to do with the ledger: which machine, and whether to go on."""

import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from worker.db import sources
from worker.db.connection import Database
from worker.errors import HostBusyError, PassingError, ServiceError
from worker.jobs.crawl import refs
from worker.ledger import changes
from worker.ledger.job import Job
from worker.settings import Settings

_PULSE_SECONDS = 0.5


class CloneWork:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        job: Job[Any],
        git: Callable[[], Path],
        keep_alive: Callable[[], None],
    ) -> None:
        self._machine, self._database, self._job = settings.machine, database, job
        self._git, self._keep_alive = git, keep_alive
        self._due = time.monotonic() + _PULSE_SECONDS
        self.counts = job.options.patches
        self.wants_blobs = self.counts and job.options.since is None

    def take_clone(self) -> Path:
        job = self._job
        with self._database.statements() as tx:
            if not sources.take_clone(tx, job.repository_id, self._machine, job.submission):
                raise HostBusyError("Another machine has its clone.")
        try:
            return self._git()
        except ServiceError as error:
            raise PassingError(str(error)) from None

    def other_tips(self) -> Collection[str]:
        with self._database.statements() as tx:
            return refs.pending_tips(tx, self._job.repository_id)

    def pulse(self, received: int) -> None:
        if time.monotonic() > self._due:
            self._keep_alive()
            with self._database.statements() as tx:
                changes.report_received(tx, self._job, received)
            self._due = time.monotonic() + _PULSE_SECONDS

"""The scheduler, with no leader: starts due crawls, and rings for new, due or lost work."""

import time
from collections.abc import Callable
from typing import Self

import structlog

from worker.control import submit, watches
from worker.db.connection import OUTAGES, Transaction, wait_for_notice
from worker.errors import CrashError
from worker.gitiles import ratelimit
from worker.ledger import changes, claims, leases, mending, staging, upkeep
from worker.pipeline import retries
from worker.pipeline.lease import Lease
from worker.pipeline.queues import Queues, create_app
from worker.settings import Settings
from worker.text import brief

log = structlog.get_logger()

TICK_SECONDS = 0.2
_DIED = CrashError(
    "Its worker died or froze while on it. If that recurs, look in the worker's log, "
    "and at its memory limit."
)


class Scheduler:
    def __init__(self, settings: Settings, *, run_watches: bool) -> None:
        self._settings = settings
        role = "scheduler" if run_watches else "dispatcher"
        # It must not wait for ever on a frozen worker's lock, since it is what ends that worker.
        self.lease = Lease(settings, [role], lock_seconds=2)
        self._queues = Queues(create_app(settings), ratelimit.connect(settings))
        self.redis_is_up = True
        # Each chore with its period in seconds. One that returns True has more to do at once.
        self._chores: dict[Callable[[Transaction], bool | None], float] = {
            self._recover_lost_work: min(1, settings.lease_seconds / 4),
            mending.end_mended_failures: 15,
            upkeep.prune: 15,
        }
        if run_watches:
            self._chores[watches.run] = 0.5
        self._due = dict.fromkeys(self._chores, 0.0)

    def __enter__(self) -> Self:
        self.lease.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.lease.release()

    def tick(self) -> None:
        database = self.lease.database
        for chore, period in self._chores.items():
            if time.monotonic() >= self._due[chore]:
                with database.transaction() as tx:
                    more = chore(tx)
                self._due[chore] = 0 if more else time.monotonic() + period
        with database.statements() as tx:
            upkeep.promote_due(tx)
            changes.wake(tx)
            stages = claims.stages_with_work(tx)
        for stage in stages:
            redis_is_up = self._queues.wake(stage)
            if self.redis_is_up and not redis_is_up:
                log.warning("outage", error="Redis does not answer; the work stays queued.")
            self.redis_is_up = redis_is_up

    def _recover_lost_work(self, tx: Transaction) -> None:
        leases.expire(tx, self._settings.lease_seconds)
        if jobs := leases.orphans(tx):
            for job in jobs:
                retries.apply(job, _DIED, self._settings.retry_seconds)
            staging.save_with_jobs(tx, jobs, {})


def run_scheduler(settings: Settings) -> None:
    with Scheduler(settings, run_watches=True) as dispatcher:
        while True:
            try:
                with dispatcher.lease.database.listen(submit.CHANNEL) as listener:
                    while True:
                        dispatcher.tick()
                        wait_for_notice(listener, TICK_SECONDS)
            except OUTAGES as error:
                log.warning("outage", error=brief(str(error)))
                time.sleep(1)

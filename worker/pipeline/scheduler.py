"""The scheduler, with no leader: starts due crawls, and wakes workers for new, due or lost work."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

import psycopg
import structlog

from worker.control import watches
from worker.db import messages
from worker.db.connection import OUTAGES, Transaction, wait_for_notice
from worker.errors import CrashError
from worker.jobs import endings
from worker.ledger import changes, claims, failures, leases, upkeep
from worker.ledger.eras import Eras
from worker.ledger.leases import Lease
from worker.pipeline import retries
from worker.pipeline.queues import Queues, create_app
from worker.settings import Settings
from worker.sources import ratelimit
from worker.text import brief, first_line

log = structlog.get_logger()

TICK_SECONDS = 0.2
_WHEN_BLOCKED_SECONDS = 2
_REVIEWED_BY_A_COMMAND = 200
# Those that a command, which only waits for its own work, leaves to a scheduler.
_STANDING_CHORES: dict[Callable[[Transaction], bool | None], float] = {
    watches.run: 0.5,
    upkeep.mark_time: upkeep.TIME_MARK_SECONDS,
    messages.read_some_outdated: 1,
}
_DIED = CrashError(
    "Its worker died or froze while on it. If that recurs, look in the worker's log, "
    "and at its memory limit."
)


class Scheduler:
    def __init__(self, settings: Settings, *, run_watches: bool) -> None:
        self._settings = settings
        role = "scheduler" if run_watches else "dispatcher"
        # It must not wait long for anyone's lock, since all its other chores wait with it.
        self.lease = Lease(settings, [role], lock_seconds=0.25)
        self._queues = Queues(create_app(settings), ratelimit.connect(settings))
        self._reviewed = datetime.min.replace(tzinfo=UTC)
        # A scheduler starts with every failure, but that must not be the cost of each command.
        self._most_reviewed = None if run_watches else _REVIEWED_BY_A_COMMAND
        self.redis_is_up = True
        # Each chore with its period in seconds. One that returns True has more to do at once.
        self.chores: dict[Callable[[Transaction], bool | None], float] = {
            self._recover_lost_work: min(1, settings.lease_seconds / 4),
            self._review_new_failures: 15,
            upkeep.prune: 3600,  # it passes over every old job that a failure still refers to
            Eras().advance: 0.5,
            **(_STANDING_CHORES if run_watches else {}),
            upkeep.promote_due: 0,
            changes.wake: 0,
        }
        self._due = dict.fromkeys(self.chores, 0.0)

    def __enter__(self) -> Self:
        self.lease.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.lease.release()

    def tick(self) -> None:
        for chore in self.chores:
            if time.monotonic() >= self._due[chore]:
                self._due[chore] = self._run(chore) + time.monotonic()
        with self.lease.database.statements() as tx:
            stages = claims.stages_with_work(tx)
        for stage in stages:
            redis_is_up = self._queues.wake(stage)
            if self.redis_is_up and not redis_is_up:
                log.warning("outage", error="Redis does not answer; the work stays queued.")
            self.redis_is_up = redis_is_up

    def _run(self, chore: Callable[[Transaction], bool | None]) -> float:
        """Returns how long until it is due again. One that is blocked or refused stops no other."""
        database, period = self.lease.database, self.chores[chore]
        try:
            with database.transaction() if period else database.statements() as tx:
                return 0 if chore(tx) else period
        except psycopg.Error as error:
            if retries.blame(error) is None:
                raise
            log.warning("chore put off", chore=chore.__name__, error=first_line(error))
            return max(period, _WHEN_BLOCKED_SECONDS)

    def _recover_lost_work(self, tx: Transaction) -> None:
        leases.expire(tx, self._settings.lease_seconds)
        retries.charge(tx, leases.orphans(tx), _DIED, self._settings)

    def _review_new_failures(self, tx: Transaction) -> None:
        """A job may fail just as another stores its commit, with neither seeing the other."""
        endings.review_failures(tx, failures.since(tx, self._reviewed, self._most_reviewed))
        self._reviewed = tx.value("SELECT now() - interval '1 minute'")


def run_scheduler(settings: Settings) -> None:
    with Scheduler(settings, run_watches=True) as scheduler:
        while True:
            try:
                with scheduler.lease.database.listen(changes.CHANNEL) as listener:
                    while True:
                        scheduler.tick()
                        wait_for_notice(listener, TICK_SECONDS)
            except OUTAGES as error:
                log.warning("outage", error=brief(str(error)))
                time.sleep(1)

"""Claims a stage's work and runs it. This is the one boundary that every error stops at."""

import time
from collections.abc import Callable, Sequence

import psycopg
import redis
import structlog
from structlog.contextvars import bound_contextvars

from worker.db.connection import OUTAGES
from worker.errors import CrashError
from worker.gitiles.client import Client
from worker.gitiles.ratelimit import PATIENCE, RateLimiter
from worker.ledger import changes, claims, staging
from worker.ledger.claims import Claim
from worker.ledger.job import Job, Stage
from worker.pipeline import retries, steps
from worker.pipeline.lease import Lease
from worker.settings import Settings
from worker.text import brief, first_line

log = structlog.get_logger()

_TURN_SECONDS = 0.5  # then the process goes back to its queues, so that every stage gets a turn
_NAP_SECONDS = 0.02
_MOST_COMPANIONS = 31


class Runner:
    def __init__(
        self,
        settings: Settings,
        lease: Lease,
        limiter: RateLimiter,
        client: Client,
        wake: Callable[[Stage], object],
    ) -> None:
        self.stopping = False
        self._settings = settings
        self._lease = lease
        self._database = lease.database
        self._limiter = limiter
        self._wake = wake
        self._order = claims.FairOrder()
        self._companions: dict[str, int] = {}  # for the next job fetched from each host
        self._steps = steps.Steps(settings, lease.database, client)

    def work(self, stage: Stage) -> None:
        """Runs what is ready. In an outage it gives up, since the scheduler will ring again."""
        deadline, first = time.monotonic() + _TURN_SECONDS, True
        try:
            while not self.stopping and self._run_batch(stage, call_for_help=first):
                first = False
                if time.monotonic() > deadline:
                    self._wake(stage)
                    return
        except (*OUTAGES, redis.RedisError) as error:
            log.warning("outage", stage=stage, error=brief(str(error)))
        except changes.LeaseLostError:
            log.warning("lease lost: another worker has the job", stage=stage)

    def _run_batch(self, stage: Stage, *, call_for_help: bool) -> bool:
        with self._lease.claim() as claim:
            if not (jobs := self._claim(stage, claim)):
                return False
            if call_for_help and stage in self._stages_with_work():
                self._wake(stage)
            began, contexts = time.monotonic(), [retries.job_context(job) for job in jobs]
            with bound_contextvars(**(contexts[0] if len(jobs) == 1 else {"stage": stage})):
                try:
                    getattr(self._steps, stage)(jobs)
                except Exception as error:
                    if _is_not_the_jobs_fault(error):
                        raise
                    log.exception("unforeseen error")
                    self._charge(claim, error)
                    return True
        if stage == "fetch":
            self._companions[jobs[0].host] = _companions_after(jobs, time.monotonic() - began)
        for job, context in zip(jobs, contexts, strict=True):
            report = log.info if job.state == "done" else log.debug
            report(job.state, revision=job.revision, added=job.added, note=job.note, **context)
        self._hand_on(stage, jobs)
        return True

    def _claim(self, stage: Stage, claim: Claim) -> list[Job]:
        with self._database.statements() as tx:
            if stage != "fetch":
                return claims.claim_batch(tx, claim, stage)
            hosts = self._order.order(claims.hosts_with_work(tx))
        for host in hosts:
            if self._limiter.wait_for(host) <= PATIENCE:
                with self._database.transaction(durable=False) as tx:
                    if job := self._order.claim(tx, claim, host, self._settings.in_flight):
                        most = self._companions.get(host, 0)
                        return [job, *claims.claim_companions(tx, claim, job, most)]
        return []

    def _stages_with_work(self) -> list[Stage]:
        with self._database.statements() as tx:
            return claims.stages_with_work(tx)

    def _charge(self, claim: Claim, error: Exception) -> None:
        """Each job then runs alone, so one bad commit in a batch fails by itself."""
        cause = CrashError(
            f"Unforeseen {type(error).__name__}: {first_line(error)}. See the worker's log."
        )
        with self._database.transaction() as tx:
            jobs = claims.held(tx, claim)
            for job in jobs:
                retries.apply(job, cause, self._settings.retry_seconds)
            staging.save_with_jobs(tx, jobs, {})

    def _hand_on(self, stage: Stage, jobs: Sequence[Job]) -> None:
        """Rings only after the commit, or the next worker could look before there is work."""
        ready: set[Stage] = {job.stage for job in jobs if job.state == "queued"}
        if stage == "store" or any(job.state in ("done", "failed", "waiting") for job in jobs):
            with self._database.statements() as tx:
                changes.wake(tx)
                ready.update(claims.stages_with_work(tx))
        elif ready == {"fetch"} == {stage}:  # put back untried, so do not spin on it
            time.sleep(_NAP_SECONDS)
            return
        for following in ready - {"store"} if stage == "store" else ready:
            self._wake(following)


def _companions_after(jobs: Sequence[Job], seconds: float) -> int:
    """On a fast host the ledger costs more than a request, so claims grow while they are quick."""
    fetched = sum(map(steps.got_on, jobs))
    in_time = int(fetched * 0.75 * steps.FETCH_SECONDS / seconds)
    return max(0, min(2 * fetched, in_time, _MOST_COMPANIONS + 1) - 1)


def _is_not_the_jobs_fault(error: Exception) -> bool:
    # A value too big for Postgres or for its memory, which psycopg files with the outages.
    state = (error.sqlstate or "") if isinstance(error, psycopg.Error) else ""
    too_big = state.startswith(("54", "53200"))
    return not too_big and isinstance(error, (*OUTAGES, redis.RedisError, changes.LeaseLostError))

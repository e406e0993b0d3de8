"""Claims a stage's work and runs it. This is the one boundary that every error stops at."""

import copy
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

import redis
import structlog
from structlog.contextvars import bound_contextvars

from worker import limits
from worker.db import sources
from worker.db.connection import OUTAGES
from worker.errors import CrashError, IngestError
from worker.jobs.kind import KINDS, typed
from worker.ledger import changes, claims, staging
from worker.ledger.claims import Claim
from worker.ledger.job import Job, Stage
from worker.ledger.leases import Lease
from worker.pipeline import retries
from worker.pipeline.cloning import CloneWork
from worker.pipeline.fetch import CLAIM_SECONDS, fetch, got_on
from worker.pipeline.parse import parse, records
from worker.pipeline.store import store, store_records
from worker.pipeline.watchdog import Step
from worker.settings import Settings
from worker.sources.client import Client
from worker.sources.git import program
from worker.sources.ratelimit import SHORT_WAIT
from worker.text import brief

log = structlog.get_logger()

_TURN_SECONDS = 0.5  # then the process goes back to its queues, so that every stage gets a turn
_NAP_SECONDS = 0.02
_MOST_COMPANIONS = 31
_MOST_INLINE_BYTES = 8 * limits.MIB  # staged, a larger answer takes less memory, and is safe


class Runner:
    """With `submission`, it fetches only for that command.

    It runs a job's later `stages` inline, which spares staging it, a message and a claim.
    """

    def __init__(
        self,
        settings: Settings,
        lease: Lease,
        client: Client,
        wake: Callable[[Stage], object],
        submission: UUID | None = None,
        stages: Collection[Stage] = (),
        step: Step | None = None,
        git: Callable[[], Path] = program.installed,
    ) -> None:
        self._git = git
        self.stopping = False
        self._settings = settings
        self._lease = lease
        self._database = lease.database
        self._client = client
        self._step = step or Step()
        client.around_request = self._step.asking_a_host
        self._limiter = client.limiter
        self._wake = wake
        self._submission = submission
        self._order = claims.FairOrder()
        self._companions: dict[str, int] = {}  # for the next job fetched from each host
        self._serves_later_stages = {"parse", "store"}.issubset(stages)

    def work(self, stage: Stage) -> None:
        """Runs what is ready. In an outage it gives up, since the scheduler will wake it again."""
        deadline, first = time.monotonic() + _TURN_SECONDS, True
        try:
            while not self.stopping and self.run_batch(stage, call_for_help=first):
                first = False
                if time.monotonic() > deadline:
                    self._wake(stage)
                    return
        except (*OUTAGES, redis.RedisError) as error:
            log.warning("outage", stage=stage, error=brief(str(error)))
        except changes.LeaseLostError:
            log.warning("lease lost: the job was cancelled, or another worker has it", stage=stage)

    def run_batch(self, stage: Stage, *, call_for_help: bool) -> bool:
        with self._lease.claim() as claim, self._step.running(claim):
            if not (jobs := typed(self._claim(stage, claim))):
                return False
            self._step.jobs = len(jobs)
            if call_for_help and stage in self._stages_with_work():
                self._wake(stage)
            began, contexts = time.monotonic(), [retries.job_context(job) for job in jobs]
            with bound_contextvars(**(contexts[0] if len(jobs) == 1 else {"stage": stage})):
                try:
                    stored = self._run(stage, jobs)
                except Exception as error:
                    if (cause := retries.blame(error)) is None:
                        raise
                    if isinstance(cause, CrashError):
                        log.exception("unforeseen error")
                    self._charge(claim, cause)
                    return True
        if stage == "fetch":
            self._companions[jobs[0].host] = _companions_after(jobs, time.monotonic() - began)
        for job, context in zip(jobs, contexts, strict=True):
            report = log.info if job.state == "done" else log.debug
            context["stage"] = "store" if stored else stage
            report(job.state, revision=job.revision, added=job.added, note=job.note, **context)
        self._hand_on(stage, jobs, stored=stored)
        return True

    def _run(self, stage: Stage, jobs: list[Job[Any]]) -> bool:
        """True if the jobs have passed through `store`. The list then holds what came of them."""
        stored = stage == "store"

        def run_inline(answers: Mapping[int, bytes]) -> bool:
            nonlocal stored
            if finished := self._run_inline(stage, jobs, answers):
                jobs[:], stored = finished, True
            return stored

        if stage == "fetch":
            fetch(self._settings, self._database, self._client, jobs, run_inline, self._clone_work)
        elif stage == "parse":
            parse(self._settings, self._database, jobs, run_inline)
        else:
            store(self._settings, self._database, jobs)
        return stored

    def _clone_work(self, job: Job[Any]) -> CloneWork:
        return CloneWork(self._settings, self._database, job, self._git, self._step.keep_alive)

    def _run_inline(
        self, stage: Stage, jobs: Sequence[Job[Any]], answers: Mapping[int, bytes]
    ) -> list[Job[Any]] | None:
        """Parses and stores copies of the jobs. After any error they go stage by stage instead,
        so that it is charged to the right stage and job."""
        if not (
            self._serves_later_stages and _can_run_inline(jobs, sum(map(len, answers.values())))
        ):
            return None
        with self._database.statements() as tx:
            if not staging.keep(tx, jobs, stage):
                return None
            more_to_fetch = stage == "fetch" and "fetch" in claims.stages_with_work(tx)
        if more_to_fetch:
            self._wake("fetch")
        work = []
        try:
            for job in map(copy.deepcopy, jobs):
                answer = answers.get(job.id)
                work.append((job, records(job, answer) if answer else KINDS[job.kind].parsed()))
                job.stage, job.state = "store", "running"
            store_records(self._settings, self._database, work)
        except Exception as error:  # noqa: BLE001 (it comes up again, and is charged then)
            log.debug("not run inline", error=brief(str(error)))
            return None
        return [job for job, _ in work]

    def _claim(self, stage: Stage, claim: Claim) -> list[Job[Any]]:
        with self._database.statements() as tx:
            if stage != "fetch":
                batched = [name for name, kind in KINDS.items() if kind.batched]
                return claims.claim_batch(tx, claim, stage, batched)
            elsewhere = sources.cloned_elsewhere(tx, self._settings.machine)
            shares = (share.without(elsewhere) for share in claims.shares(tx, self._submission))
            found = ((share, share.hosts(tx)) for share in shares)
            share, hosts = next((pair for pair in found if pair[1]), (claims.Share(), []))
        for host in self._order.sort(hosts):
            if self._limiter.wait_for(host) <= SHORT_WAIT:
                with self._database.transaction(durable=False) as tx:
                    if job := self._order.claim(tx, claim, share, host, self._settings.in_flight):
                        most = self._companions.get(host, 0) * KINDS[job.kind].one_commit
                        return [job, *claims.claim_companions(tx, claim, share, job, most)]
        if elsewhere:  # the message may have been meant for that machine
            time.sleep(_NAP_SECONDS)
            self._wake("fetch")
        return []

    def _stages_with_work(self) -> list[Stage]:
        with self._database.statements() as tx:
            return claims.stages_with_work(tx)

    def _charge(self, claim: Claim, cause: IngestError) -> None:
        """Each job then runs alone, so one bad commit in a batch fails by itself."""
        with self._database.transaction() as tx:
            retries.charge(tx, claims.held(tx, claim), cause, self._settings)

    def _hand_on(self, stage: Stage, jobs: Sequence[Job[Any]], *, stored: bool) -> None:
        """Wakes workers only after the commit, or they could look before there is work."""
        ready: set[Stage] = {job.stage for job in jobs if job.state == "queued"}
        if stored or any(job.state in ("done", "failed", "waiting") for job in jobs):
            with self._database.statements() as tx:
                changes.wake(tx)
                ready.update(claims.stages_with_work(tx))
        elif ready == {"fetch"} == {stage}:  # put back untried, so do not spin on it
            time.sleep(_NAP_SECONDS)
            return
        for following in ready - {"store"} if stage == "store" else ready:
            self._wake(following)


def _can_run_inline(jobs: Sequence[Job[Any]], size: int) -> bool:
    """Several must make a batch as `claims.claim_batch` would. A job that has gone wrong before,
    or that no host can give again, keeps each stage's body."""
    kinds = [KINDS[job.kind] for job in jobs]
    is_batch = size <= claims.BATCH_BYTES and all(kind.batched for kind in kinds)
    return (
        (size <= _MOST_INLINE_BYTES if len(jobs) == 1 else is_batch)
        and all(kind.refetchable for kind in kinds)
        and all(job.stage != "fetch" and job.state in ("queued", "running") for job in jobs)
        and not any(job.attempts for job in jobs)
    )


def _companions_after(jobs: Sequence[Job[Any]], seconds: float) -> int:
    """On a fast host the ledger costs more than a request, so claims grow while they are quick."""
    fetched = sum(map(got_on, jobs))
    in_time = int(fetched * 0.75 * CLAIM_SECONDS / seconds)
    return max(0, min(2 * fetched, in_time, _MOST_COMPANIONS + 1) - 1)

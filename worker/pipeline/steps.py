"""The three stages. Each takes claimed jobs, and ends in one transaction that moves them on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from structlog.contextvars import bound_contextvars

from worker.db.connection import Database, Transaction
from worker.errors import HostBusyError, PassingError, PermanentError
from worker.formats import payloads
from worker.gitiles.api import Remote
from worker.gitiles.client import Client
from worker.jobs import KINDS, Fetching
from worker.jobs.batch import Batch
from worker.ledger import changes, staging
from worker.ledger.job import Job, Stage
from worker.pipeline import retries
from worker.settings import Settings

FETCH_SECONDS = 0.3  # of one claim's requests, unless the first alone takes longer
_JOB_ERRORS = (HostBusyError, PassingError, PermanentError)


@dataclass(frozen=True)
class Steps:
    settings: Settings
    database: Database
    client: Client

    def fetch(self, jobs: Sequence[Job]) -> None:
        """Once time is up, or a job does not get on, the rest go back untried."""
        staged: dict[int, bytes] = {}
        deadline, going = time.monotonic() + FETCH_SECONDS, True
        for job in jobs:
            if going:
                self._fetch_one(job, staged)
                going = got_on(job) and time.monotonic() < deadline
            else:
                job.go_to("fetch")
        with self.database.transaction(durable=False) as tx:
            changes.save(tx, jobs)
            staging.put(tx, staged)

    def _fetch_one(self, job: Job, staged: dict[int, bytes]) -> None:
        fetching = Fetching(self.database, Remote(self.client, job.url))
        try:
            with bound_contextvars(**retries.job_context(job)):
                fetched = KINDS[job.kind].fetch(job, fetching)
            if fetched:
                _stage(job, "parse", payloads.pack_fetched(fetched), staged)
        except _JOB_ERRORS as error:
            retries.apply(job, error, self.settings.retry_seconds)

    def parse(self, jobs: Sequence[Job]) -> None:
        with self.database.statements() as tx:
            found = _read(tx, jobs)
        staged: dict[int, bytes] = {}
        for job in jobs:
            try:
                parsed = KINDS[job.kind].parse(job, payloads.unpack_fetched(found.pop(job.id)))
                _stage(job, "store", payloads.pack_parsed(parsed), staged)
            except _JOB_ERRORS as error:
                retries.apply(job, error, self.settings.retry_seconds)
        with self.database.transaction(durable=False) as tx:
            staging.save_with_jobs(tx, jobs, staged)

    def store(self, jobs: Sequence[Job]) -> None:
        """The rows, the crawl's progress, the next jobs and the end of these are one fact."""
        with self.database.transaction() as tx:
            found = _read(tx, jobs)
            work = [
                (job, payloads.unpack_parsed(found[job.id]) if job.size else payloads.Parsed())
                for job in jobs
            ]
            batch = Batch(tx)
            batch.upsert([(job, commit) for job, parsed in work for commit in parsed.commits])
            for job, parsed in work:
                KINDS[job.kind].store(job, parsed, batch)
                if job.state != "failed" or job.kind != "document":
                    job.size = 0
            batch.link()
            staging.save_with_jobs(tx, jobs, {})
            batch.news.publish(tx)


def got_on(job: Job) -> bool:
    return job.stage != "fetch" or job.state == "done"


def _read(tx: Transaction, jobs: Sequence[Job]) -> dict[int, bytes]:
    changes.hold(tx, jobs)
    return staging.read(tx, [job for job in jobs if job.size])


def _stage(job: Job, stage: Stage, body: bytes, staged: dict[int, bytes]) -> None:
    staged[job.id], job.size = body, len(body)
    job.go_to(stage)

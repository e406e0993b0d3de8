"""The first stage: asks the host, and stages its answers as they came."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from structlog.contextvars import bound_contextvars

from worker.db.connection import Database
from worker.gitiles.api import Remote
from worker.gitiles.client import Client
from worker.jobs import endings
from worker.jobs.kind import KINDS, Fetching
from worker.ledger import changes
from worker.ledger.job import Job
from worker.pipeline import retries
from worker.settings import Settings

CLAIM_SECONDS = 0.3  # of one claim's requests, unless the first alone takes longer
_TRUSTED_SECONDS = 0.5  # for which a job is taken to be still this worker's


def fetch(settings: Settings, database: Database, client: Client, jobs: Sequence[Job[Any]]) -> None:
    """Once time is up, or a job does not get on, the rest go back untried."""
    bodies: dict[int, bytes] = {}
    deadline, going = time.monotonic() + CLAIM_SECONDS, True
    for job in jobs:
        job.go_to("fetch")
        if going:
            client.before_request = _unless_cancelled(database, job)
            fetching = Fetching(settings, database, Remote(client, job.url))
            with bound_contextvars(**retries.job_context(job)), retries.guard(job, settings):
                if fetched := KINDS[job.kind].fetch(job, fetching):
                    bodies[job.id] = job.hand_to("parse", msgspec.msgpack.encode(fetched))
            going = got_on(job) and time.monotonic() < deadline
    with database.transaction(durable=False) as tx:
        endings.save(tx, jobs, bodies)


def _unless_cancelled(database: Database, job: Job[Any]) -> Callable[[], None]:
    """A step may send many requests, and wait long for each one's turn."""
    trusted_until = time.monotonic() + _TRUSTED_SECONDS

    def check() -> None:
        nonlocal trusted_until
        if time.monotonic() > trusted_until:
            with database.statements() as tx:
                changes.hold(tx, [job])
            trusted_until = time.monotonic() + _TRUSTED_SECONDS

    return check


def got_on(job: Job[Any]) -> bool:
    return job.stage != "fetch" or job.state == "done"

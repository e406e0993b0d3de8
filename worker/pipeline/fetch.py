"""The first stage: asks the host, and stages its answers as they came."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from structlog.contextvars import bound_contextvars

from worker.db.connection import Database
from worker.gitiles.api import Remote
from worker.gitiles.client import Client
from worker.jobs import endings
from worker.jobs.kind import KINDS, Fetching
from worker.ledger.job import Job
from worker.pipeline import retries
from worker.settings import Settings

CLAIM_SECONDS = 0.3  # of one claim's requests, unless the first alone takes longer


def fetch(settings: Settings, database: Database, client: Client, jobs: Sequence[Job[Any]]) -> None:
    """Once time is up, or a job does not get on, the rest go back untried."""
    bodies: dict[int, bytes] = {}
    deadline, going = time.monotonic() + CLAIM_SECONDS, True
    for job in jobs:
        job.go_to("fetch")
        if going:
            fetching = Fetching(settings, database, Remote(client, job.url))
            with bound_contextvars(**retries.job_context(job)), retries.guard(job, settings):
                if fetched := KINDS[job.kind].fetch(job, fetching):
                    bodies[job.id] = job.hand_to("parse", msgspec.msgpack.encode(fetched))
            going = got_on(job) and time.monotonic() < deadline
    with database.transaction(durable=False) as tx:
        endings.save(tx, jobs, bodies)


def got_on(job: Job[Any]) -> bool:
    return job.stage != "fetch" or job.state == "done"

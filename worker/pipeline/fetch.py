"""The first stage: asks the host, and hands on its answers as they came."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from structlog.contextvars import bound_contextvars

from worker.db import sources
from worker.db.connection import Database
from worker.errors import RepositoryLostError
from worker.formats.answers import Body
from worker.jobs import access, endings
from worker.jobs.kind import KINDS, Fetched, Fetching
from worker.ledger import changes, staging
from worker.ledger.job import Job
from worker.ledger.staging import RunInline
from worker.pipeline import retries
from worker.settings import Settings
from worker.sources.choice import Choice
from worker.sources.client import Client
from worker.sources.git.api import Work
from worker.sources.remote import Remote

CLAIM_SECONDS = 0.3  # of one claim's requests, unless the first alone takes longer
_TRUSTED_SECONDS = 0.5  # for which a job is taken to be still this worker's


def fetch(
    settings: Settings,
    database: Database,
    client: Client,
    jobs: Sequence[Job[Any]],
    run_inline: RunInline,
    clone_work: Callable[[Job[Any]], Work],
) -> None:
    """Once time is up, or a job does not get on, the rest go back untried."""
    with database.statements() as tx:
        kept = staging.read(tx, jobs)
    bodies: dict[int, bytes] = {}
    deadline, going, lost = time.monotonic() + CLAIM_SECONDS, True, None
    for job in jobs:
        job.go_to("fetch")
        if going:
            client.before_request = _unless_cancelled(database, job)
            answers = msgspec.msgpack.decode(kept[job.id], type=dict[str, Body]) if job.size else {}
            work, is_forced = clone_work(job), bool(job.via_forced)
            choice = Choice(client, job.url, job.via, is_forced=is_forced, work=work, kept=answers)
            try:
                bodies |= _fetch_one(job, choice, settings, database)
            except RepositoryLostError as error:
                lost = job, error
            if job.repository and choice.via != job.via:
                with database.statements() as tx:
                    sources.learn(tx, job.url, choice.via, choice.has_gitiles)
                for companion in jobs:
                    companion.via = choice.via
            going = got_on(job) and time.monotonic() < deadline
    if not lost and run_inline(bodies):
        return
    with database.transaction(durable=False) as tx:
        endings.save(tx, [job for job in jobs if not (lost and job is lost[0])], bodies)
    if lost:
        with database.transaction() as tx:
            access.fail_as_one(tx, *lost)


def _fetch_one(
    job: Job[Any], choice: Choice, settings: Settings, database: Database
) -> dict[int, bytes]:
    def step(remote: Remote) -> Fetched | None:
        fetching = Fetching(settings, database, remote)
        with access.checked_on_refusal(job, fetching):
            fetched: Fetched | None = KINDS[job.kind].fetch(job, fetching)
        return fetched

    job.size = 0
    with bound_contextvars(**retries.job_context(job)), retries.guard(job, settings):
        if fetched := choice.run(step):
            return {job.id: job.hand_to("parse", msgspec.msgpack.encode(fetched))}
    # A host that rations its time refuses the small request after a large one.
    goes_on = job.stage == "fetch" and job.state in ("queued", "delayed")
    if goes_on and (answers := choice.gitiles.worth_keeping()):
        body = msgspec.msgpack.encode(answers)
        job.size = len(body)
        return {job.id: body}
    return {}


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

"""The second stage: turns staged answers into records, and stages those."""

from collections.abc import Sequence
from typing import Any

import msgspec
import zstandard

from worker.db.connection import Database
from worker.jobs import endings
from worker.jobs.kind import KINDS, Parsed
from worker.ledger import staging
from worker.ledger.job import Job
from worker.ledger.staging import RunInline
from worker.pipeline import retries
from worker.settings import Settings


def parse(
    settings: Settings, database: Database, jobs: Sequence[Job[Any]], run_inline: RunInline
) -> None:
    with database.statements() as tx:
        staged = staging.read(tx, jobs)
    if len(staged) == len(jobs) and run_inline(staged):
        return
    bodies: dict[int, bytes] = {}
    for job in jobs:
        if job.id not in staged:  # a process was running it inline, and has stopped
            job.go_to("fetch")
            continue
        with retries.guard(job, settings):
            parsed = records(job, staged.pop(job.id))
            body = zstandard.compress(msgspec.msgpack.encode(parsed), 1)
            bodies[job.id] = job.hand_to("store", body)
    with database.transaction(durable=False) as tx:
        endings.save(tx, jobs, bodies)


def records(job: Job[Any], answer: bytes) -> Parsed:
    kind = KINDS[job.kind]
    parsed: Parsed = kind.parse(job, msgspec.msgpack.decode(answer, type=kind.fetched))
    return parsed

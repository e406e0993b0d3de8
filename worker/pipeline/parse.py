"""The second stage: turns staged answers into records, and stages those."""

from collections.abc import Sequence
from typing import Any

import msgspec
import zstandard

from worker.db.connection import Database
from worker.jobs import endings
from worker.jobs.kind import KINDS
from worker.ledger import changes, staging
from worker.ledger.job import Job
from worker.pipeline import retries
from worker.settings import Settings


def parse(settings: Settings, database: Database, jobs: Sequence[Job[Any]]) -> None:
    with database.transaction(durable=False) as tx:
        changes.hold(tx, jobs)
        staged = staging.read(tx, jobs)
    bodies: dict[int, bytes] = {}
    for job in jobs:
        kind = KINDS[job.kind]
        with retries.guard(job, settings):
            parsed = kind.parse(job, msgspec.msgpack.decode(staged.pop(job.id), type=kind.fetched))
            body = zstandard.compress(msgspec.msgpack.encode(parsed), 1)
            bodies[job.id] = job.hand_to("store", body)
    with database.transaction(durable=False) as tx:
        endings.save(tx, jobs, bodies)

"""The third stage: the rows, the next jobs and the end of these, in one transaction."""

from collections.abc import Sequence
from typing import Any

import msgspec
import zstandard

from worker.db import commits
from worker.db.connection import Database, Transaction
from worker.jobs import endings
from worker.jobs.batch import Batch
from worker.jobs.kind import KINDS, Parsed
from worker.ledger import changes, staging
from worker.ledger.job import Job
from worker.settings import Settings

Work = Sequence[tuple[Job[Any], Parsed]]


def store(settings: Settings, database: Database, jobs: Sequence[Job[Any]]) -> None:
    with database.transaction() as tx:
        staged = staging.read(tx, jobs)
        _write(settings, tx, [(job, _records(job, staged.pop(job.id, None))) for job in jobs])


def store_records(settings: Settings, database: Database, work: Work) -> None:
    """For records that this process has just parsed."""
    commits.add_paths_ahead(database, [commit for _, parsed in work for commit in parsed.commits])
    with database.transaction() as tx:
        _write(settings, tx, work)


def _write(settings: Settings, tx: Transaction, work: Work) -> None:
    changes.hold(tx, [job for job, _ in work])
    batch = Batch(tx, settings)
    batch.upsert([(job, commit) for job, parsed in work for commit in parsed.commits])
    for job, parsed in work:
        KINDS[job.kind].store(job, parsed, batch)
        if job.state != "failed" or KINDS[job.kind].refetchable:
            job.size = 0
    batch.link()
    for repository_id, shas in batch.stored.items():
        for kind in KINDS.values():
            kind.on_stored(tx, repository_id, shas, batch.new[repository_id])
    endings.save(tx, [job for job, _ in work], stored=batch.stored)
    batch.news.publish(tx)


def _records(job: Job[Any], body: bytes | None) -> Parsed:
    shape = KINDS[job.kind].parsed
    return msgspec.msgpack.decode(zstandard.decompress(body), type=shape) if body else shape()

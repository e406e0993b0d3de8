"""Taking jobs from the ledger."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

import msgspec

from worker import limits
from worker.db.connection import Transaction
from worker.ledger.job import Job, Priority, Stage

BATCH_JOBS = 200
BATCH_BYTES = limits.MIB // 2  # as staged, that is, compressed
STAGED_JOBS = 400
STAGED_BYTES = 64 * limits.MIB

JOB_COLUMNS = """
    j.id, j.kind, j.repository_id, j.host, j.revision, j.target, j.options, j.wanted, j.progress,
    j.stage, j.state, j.priority, j.patient, j.attempts, j.worker_id, j.claim, j.size, j.parent_id,
    j.submission, j.commits, j.added, j.note, j.error,
    (SELECT url FROM ingest.repositories r WHERE r.id = j.repository_id) AS repository
"""

_TAKE = "UPDATE ingest.jobs j SET state = 'running', worker_id = %(worker)s, claim = %(claim)s"

# The hosts with work to fetch, at one index probe each. None while too much is staged.
_HOSTS = f"""
WITH RECURSIVE hosts AS (
    SELECT min(host) AS host FROM ingest.jobs WHERE state = 'queued' AND stage = 'fetch'
    UNION ALL
    SELECT (SELECT min(host) FROM ingest.jobs
            WHERE state = 'queued' AND stage = 'fetch' AND host > hosts.host)
    FROM hosts WHERE host IS NOT NULL
)
SELECT host FROM hosts WHERE host IS NOT NULL AND (
    SELECT count(*) < {STAGED_JOBS} AND coalesce(sum(size), 0) < {STAGED_BYTES}
    FROM (SELECT size FROM ingest.jobs WHERE state = 'queued' AND stage <> 'fetch'
          ORDER BY stage, priority, id LIMIT {STAGED_JOBS}) staged)
"""

# Held until the claim commits, so that two workers cannot both take a host's last free slot.
_LOCK_HOST = "SELECT pg_advisory_xact_lock(1, hashtext(%(host)s))"

_QUEUED = "FROM ingest.jobs WHERE state = 'queued' AND stage = 'fetch' AND host = %(host)s"
_FIRST = "ORDER BY priority, repository_id, id LIMIT 1 FOR UPDATE SKIP LOCKED"

# The most urgent job of the next repository in turn, if the host has a free slot.
_CLAIM_FETCH = f"""
WITH best AS (
    SELECT coalesce(
        (SELECT min(priority) {_QUEUED} AND priority BETWEEN %(floor)s AND {Priority.BULK}),
        (SELECT min(priority) {_QUEUED})) AS priority
)
{_TAKE} WHERE j.id = (
    SELECT coalesce(
        (SELECT id {_QUEUED} AND priority = best.priority
            AND repository_id > (%(served)s::int[])[best.priority + 1] {_FIRST}),
        (SELECT id {_QUEUED} AND priority >= best.priority {_FIRST}))
    FROM best
    WHERE %(slots)s > (SELECT count(DISTINCT worker_id) FROM ingest.jobs
                       WHERE state = 'running' AND stage = 'fetch' AND host = %(host)s))
RETURNING {JOB_COLUMNS}
"""

# Its neighbours in the queue, for the same process to fetch one after another.
_CLAIM_COMPANIONS = f"""
{_TAKE} WHERE j.id = ANY (ARRAY(
    SELECT id FROM (
        SELECT id, kind, attempts {_QUEUED}
          AND priority = %(priority)s AND repository_id = %(repository)s
        ORDER BY id LIMIT %(most)s FOR UPDATE SKIP LOCKED) queue
    WHERE kind = %(kind)s AND attempts = 0))
RETURNING {JOB_COLUMNS}
"""

# Whatever is ready, up to a size. A job that has gone wrong before, and a long step of a crawl,
# is taken alone: it must not kill or hold up the jobs beside it.
_CLAIM_BATCH = f"""
WITH ready AS (
    SELECT id, priority, size,
           attempts = 0 AND kind IN ('commit', 'document', 'page') AS sociable
    FROM ingest.jobs WHERE state = 'queued' AND stage <> 'fetch' AND stage = %(stage)s
    ORDER BY stage, priority, id LIMIT {BATCH_JOBS} FOR UPDATE SKIP LOCKED
), queue AS (
    SELECT id, row_number() OVER line = 1
               OR (bool_and(sociable) OVER line AND sum(size) OVER line <= {BATCH_BYTES}) AS fits
    FROM ready WINDOW line AS (ORDER BY priority, id)
)
{_TAKE} WHERE j.id = ANY (ARRAY(SELECT id FROM queue WHERE fits))
RETURNING {JOB_COLUMNS}
"""

_HELD = f"""
SELECT {JOB_COLUMNS} FROM ingest.jobs j
WHERE j.state = 'running' AND j.worker_id = %(worker)s AND j.claim = %(claim)s
"""

_STAGES_WITH_WORK = """
SELECT 'fetch' WHERE EXISTS (SELECT FROM ingest.jobs WHERE state = 'queued' AND stage = 'fetch')
UNION ALL
SELECT name FROM unnest(ARRAY['parse', 'store']) name WHERE (
    SELECT true FROM ingest.jobs
    WHERE state = 'queued' AND stage <> 'fetch' AND stage = name LIMIT 1)
"""


@dataclass(frozen=True)
class Claim:
    worker: UUID
    number: int


class FairOrder:
    """One process's memory of whose turn it is, so that no backlog starves another."""

    def __init__(self) -> None:
        self._turn = 0
        self._host = ""
        self._served: dict[str, list[int]] = {}

    def order(self, hosts: list[str]) -> list[str]:
        return sorted(hosts, key=lambda host: (host <= self._host, host))

    def claim(self, tx: Transaction, claim: Claim, host: str, slots: int) -> Job | None:
        served = self._served.setdefault(host, [-1] * len(Priority))
        # Every fourth turn passes over the more urgent classes, each in its turn.
        rounds, place = divmod(self._turn, 4)
        floor = Priority.CRAWL + rounds % 3 if place == 3 else Priority.URGENT
        tx.run(_LOCK_HOST, host=host)
        rows = tx.records(
            _CLAIM_FETCH,
            worker=claim.worker,
            claim=claim.number,
            host=host,
            floor=int(floor),
            served=served,
            slots=slots,
        )
        for job in as_jobs(rows):
            self._turn += 1
            self._host, served[job.priority] = host, job.repository_id
            return job
        return None


def claim_companions(tx: Transaction, claim: Claim, job: Job, most: int) -> list[Job]:
    """Only for small requests that no one is in a hurry for, and that have not gone wrong."""
    small = job.kind in ("commit", "patch") and job.priority != Priority.URGENT
    if not (most and small) or job.attempts:
        return []
    rows = tx.records(
        _CLAIM_COMPANIONS,
        worker=claim.worker,
        claim=claim.number,
        host=job.host,
        priority=job.priority,
        repository=job.repository_id,
        kind=job.kind,
        most=most,
    )
    return sorted(as_jobs(rows), key=lambda job: job.id)


def hosts_with_work(tx: Transaction) -> list[str]:
    return tx.column(_HOSTS)


def stages_with_work(tx: Transaction) -> list[Stage]:
    return tx.column(_STAGES_WITH_WORK)


def claim_batch(tx: Transaction, claim: Claim, stage: Stage) -> list[Job]:
    rows = tx.records(_CLAIM_BATCH, worker=claim.worker, claim=claim.number, stage=stage)
    return sorted(as_jobs(rows), key=lambda job: job.id)


def held(tx: Transaction, claim: Claim) -> list[Job]:
    """The claim's jobs as the ledger has them, whatever was done to them in memory."""
    return as_jobs(tx.records(_HELD, worker=claim.worker, claim=claim.number))


def as_jobs(rows: list[dict[str, Any]]) -> list[Job]:
    return msgspec.convert(rows, list[Job])

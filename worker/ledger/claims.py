"""Taking jobs from the ledger."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from worker import limits
from worker.db.connection import Transaction, id_array
from worker.ledger.job import JOB_COLUMNS, Job, Priority, Stage, as_jobs

BATCH_JOBS = 200
BATCH_BYTES = limits.MIB // 2  # as staged, that is, compressed
STAGED_JOBS = 400
STAGED_BYTES = 64 * limits.MIB

_TO_FETCH = "FROM ingest.jobs WHERE state = 'queued' AND stage = 'fetch' AND {0}"  # a Share
_TAKE = "UPDATE ingest.jobs j SET state = 'running', worker_id = %(worker)s, claim = %(claim)s"

# The hosts with work to fetch, at one index probe each. None while too much is staged.
_HOSTS = f"""
WITH RECURSIVE hosts AS (
    SELECT min(host) AS host {_TO_FETCH}
    UNION ALL
    SELECT (SELECT min(host) {_TO_FETCH} AND host > hosts.host) FROM hosts WHERE host IS NOT NULL
)
SELECT host FROM hosts WHERE host IS NOT NULL AND (
    SELECT count(*) < {STAGED_JOBS} AND coalesce(sum(size), 0) < {STAGED_BYTES}
    FROM (SELECT size FROM ingest.jobs WHERE state = 'queued' AND stage <> 'fetch'
          ORDER BY stage, priority, id LIMIT {STAGED_JOBS}) staged)
"""
_AWAITED = "SELECT ingest.awaited_jobs(%(submission)s)"
# Held until the claim commits, so that two workers cannot both take a host's last free slot.
_LOCK_HOST = "SELECT pg_advisory_xact_lock(1, hashtext(%(host)s))"

_QUEUED = f"{_TO_FETCH} AND host = %(host)s"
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
           attempts = 0 AND NOT retries ? 'throttles' AND kind = ANY (%(kinds)s) AS batchable
    FROM ingest.jobs WHERE state = 'queued' AND stage <> 'fetch' AND stage = %(stage)s
    ORDER BY stage, priority, id LIMIT {BATCH_JOBS} FOR UPDATE SKIP LOCKED
), queue AS (
    SELECT id, row_number() OVER line = 1
               OR (bool_and(batchable) OVER line AND sum(size) OVER line <= {BATCH_BYTES}) AS fits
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


@dataclass(frozen=True)
class Share:
    """The jobs that a worker may fetch for: by default, everyone's."""

    condition: str = "true"
    value: object = None

    def hosts(self, tx: Transaction) -> list[str]:
        return tx.column(_HOSTS.format(self.condition), share=self.value)


def shares(tx: Transaction, submission: UUID | None) -> Iterator[Share]:
    """A command has only its own shell's credentials, so it leaves other people's fetches alone."""
    if submission is None:
        yield Share()
        return
    yield Share("submission = %(share)s", submission)
    if awaited := tx.column(_AWAITED, submission=submission):
        yield Share("id = ANY (%(share)s::bigint[])", id_array(awaited))


class FairOrder:
    """One process's memory of whose turn it is, so that no backlog starves another."""

    def __init__(self) -> None:
        self._turn = 0
        self._host = ""
        self._served: dict[str, list[int]] = {}

    def sort(self, hosts: list[str]) -> list[str]:
        return sorted(hosts, key=lambda host: (host <= self._host, host))

    def claim(
        self, tx: Transaction, claim: Claim, share: Share, host: str, slots: int
    ) -> Job[Any] | None:
        served = self._served.setdefault(host, [-1] * len(Priority))
        # Every fourth turn passes over the more urgent classes, each in its turn.
        rounds, place = divmod(self._turn, 4)
        floor = Priority.CRAWL + rounds % 3 if place == 3 else Priority.URGENT
        tx.run(_LOCK_HOST, host=host)
        turn = {"host": host, "floor": int(floor), "served": served, "slots": slots}
        for job in _take(tx, _CLAIM_FETCH, claim, share, **turn):
            self._turn += 1
            self._host, served[job.priority] = host, job.repository_id
            return job
        return None


def claim_companions(
    tx: Transaction, claim: Claim, share: Share, job: Job[Any], most: int
) -> list[Job[Any]]:
    """Only if no one is in a hurry for the job, and it has not gone wrong."""
    if not most or job.attempts or job.priority == Priority.URGENT:
        return []
    like = {"host": job.host, "priority": job.priority, "repository": job.repository_id}
    return _take(tx, _CLAIM_COMPANIONS, claim, share, **like, kind=job.kind, most=most)


def claim_batch(tx: Transaction, claim: Claim, stage: Stage, kinds: list[str]) -> list[Job[Any]]:
    """Jobs of these kinds go together."""
    return _take(tx, _CLAIM_BATCH, claim, Share(), stage=stage, kinds=kinds)


def held(tx: Transaction, claim: Claim) -> list[Job[Any]]:
    """The claim's jobs as the ledger has them, whatever was done to them in memory."""
    return _take(tx, _HELD, claim, Share())


def stages_with_work(tx: Transaction) -> list[Stage]:
    return tx.column(_STAGES_WITH_WORK)


def _take(
    tx: Transaction, query: str, claim: Claim, share: Share, **more: object
) -> list[Job[Any]]:
    given = {"worker": claim.worker, "claim": claim.number, "share": share.value}
    return as_jobs(tx.records(query.format(share.condition), **given, **more))

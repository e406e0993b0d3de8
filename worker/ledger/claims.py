"""Taking jobs from the ledger."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from worker import limits
from worker.db.connection import Transaction, as_array, id_array
from worker.ledger.job import JOB_COLUMNS, LIVE, Job, Priority, Stage, as_jobs

BATCH_JOBS = 200
BATCH_BYTES = limits.MIB // 2  # as staged, that is, compressed
STAGED_JOBS = 400
STAGED_BYTES = 64 * limits.MIB

_TO_FETCH = "FROM ingest.jobs WHERE state = 'queued' AND stage = 'fetch' AND {0}"  # a Share
_TAKE = "UPDATE ingest.jobs j SET state = 'running', worker_id = %(worker)s, claim = %(claim)s"

# The hosts with work to fetch, at one index probe each. None while too much is staged.
_HOSTS = f"""
WITH RECURSIVE live (era) AS (SELECT ingest.eras()), hosts AS (
    SELECT era, (SELECT min(host) {_TO_FETCH} AND era = live.era) AS host FROM live
    UNION ALL
    SELECT era, (SELECT min(host) {_TO_FETCH} AND era = hosts.era AND host > hosts.host)
    FROM hosts WHERE host IS NOT NULL
)
SELECT DISTINCT host FROM hosts WHERE host IS NOT NULL AND (
    SELECT count(*) < {STAGED_JOBS} AND coalesce(sum(size), 0) < {STAGED_BYTES} FROM live, LATERAL (
        SELECT size FROM ingest.jobs WHERE state = 'queued' AND stage <> 'fetch' AND era = live.era
        ORDER BY stage, priority, id LIMIT {STAGED_JOBS}) staged)
"""
_NOT_ELSEWHERE = """
repository_id <> ALL (%(of_workers)s::int[]) AND (
    repository_id = ANY (%(of_commands)s::int[]) AND submission = ANY (%(commands)s::uuid[])
) IS NOT TRUE
"""
_AWAITED = "SELECT ingest.awaited_jobs(%(submission)s)"
# Held until the claim commits, so that two workers cannot both take a host's last free slot.
# Planning a claim costs more than running it, so its plan is kept. With sorting off, even a plan
# from when the ledger was small reads the queue's own index.
_LOCK_HOST = """
SELECT pg_advisory_xact_lock(1, hashtext(%(host)s)), CASE WHEN %(ordered)s THEN
    set_config('plan_cache_mode', 'force_generic_plan', true)
    || set_config('enable_sort', 'off', true) END
"""

_QUEUED = f"{_TO_FETCH} AND host = %(host)s"
_FIRST = "ORDER BY priority, repository_id, id LIMIT 1"

# The most urgent job of the next repository in turn, if the host has a free slot.
_CLAIM_FETCH = f"""
WITH live (era) AS (SELECT ingest.eras()), best AS MATERIALIZED (
    SELECT era, coalesce(
        (SELECT priority {_QUEUED} AND era = live.era
            AND priority BETWEEN %(floor)s AND {Priority.BULK} {_FIRST}),
        (SELECT priority {_QUEUED} AND era = live.era {_FIRST})) AS priority
    FROM live
)
{_TAKE} WHERE j.id = (
    SELECT coalesce(
        (SELECT id {_QUEUED} AND era = best.era AND priority = best.priority
            AND repository_id > (%(served)s::int[])[best.priority + 1]
         {_FIRST} FOR UPDATE SKIP LOCKED),
        (SELECT id {_QUEUED} AND era = best.era AND priority >= best.priority
         {_FIRST} FOR UPDATE SKIP LOCKED))
    FROM best
    WHERE priority IS NOT NULL AND %(slots)s > (
        SELECT count(DISTINCT worker_id) FROM live, LATERAL (
            SELECT worker_id FROM ingest.jobs
            WHERE state = 'running' AND era = live.era AND stage = 'fetch'
              AND host BETWEEN %(host)s AND %(host)s ORDER BY host OFFSET 0) running)
    LIMIT 1)
RETURNING {JOB_COLUMNS}
"""

# Its neighbours in the queue, for the same process to fetch one after another.
_CLAIM_COMPANIONS = f"""
{_TAKE} WHERE j.id = ANY (ARRAY(
    SELECT id FROM (
        SELECT id, kind, attempts {_QUEUED} AND era = %(era)s
          AND priority = %(priority)s AND repository_id = %(repository)s
        ORDER BY id LIMIT %(most)s FOR UPDATE SKIP LOCKED) queue
    WHERE kind = %(kind)s AND attempts = 0))
RETURNING {JOB_COLUMNS}
"""

_CLAIM_BATCH = f"""
SELECT {JOB_COLUMNS} FROM ingest.claim_batch(
    %(worker)s, %(claim)s, %(stage)s, %(kinds)s, {BATCH_JOBS}, {BATCH_BYTES}) j
"""

_HELD = f"""
SELECT {JOB_COLUMNS} FROM ingest.jobs j
WHERE j.state = 'running' AND {LIVE} AND j.worker_id = %(worker)s AND j.claim = %(claim)s
"""


@dataclass(frozen=True)
class Claim:
    worker: UUID
    number: int


@dataclass(frozen=True)
class Share:
    """The jobs that a worker may fetch for: by default, everyone's."""

    condition: str = "true"
    values: Mapping[str, object] = field(default_factory=dict)
    ordered: bool = True  # an index has these jobs in the order of their turns

    def hosts(self, tx: Transaction) -> list[str]:
        return tx.column(_HOSTS.format(self.condition), **self.values)

    def without(self, elsewhere: Sequence[tuple[int, UUID | None]]) -> "Share":
        """The jobs that are not left to the machine that has their repository's clone."""
        if not elsewhere:
            return self
        values = {
            "of_workers": id_array([id_ for id_, command in elsewhere if command is None]),
            "of_commands": id_array([id_ for id_, command in elsewhere if command]),
            "commands": as_array([str(command) for _, command in elsewhere if command]),
        }
        return Share(
            f"{self.condition} AND {_NOT_ELSEWHERE}", {**self.values, **values}, self.ordered
        )


def shares(tx: Transaction, submission: UUID | None) -> Iterator[Share]:
    """A command has only its own shell's credentials, so it leaves other people's fetches alone."""
    if submission is None:
        yield Share()
        return
    yield Share("submission = %(share)s", {"share": submission})
    if awaited := tx.column(_AWAITED, submission=submission):
        yield Share("id = ANY (%(share)s::bigint[])", {"share": id_array(awaited)}, ordered=False)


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
        tx.run(_LOCK_HOST, host=host, ordered=share.ordered)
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
    return _take(tx, _CLAIM_COMPANIONS, claim, share, **like, era=job.era, kind=job.kind, most=most)


def claim_batch(tx: Transaction, claim: Claim, stage: Stage, kinds: list[str]) -> list[Job[Any]]:
    """Jobs of these kinds go together."""
    return _take(tx, _CLAIM_BATCH, claim, Share(), stage=stage, kinds=kinds)


def held(tx: Transaction, claim: Claim) -> list[Job[Any]]:
    """The claim's jobs as the ledger has them, whatever was done to them in memory."""
    return _take(tx, _HELD, claim, Share())


def count_held(tx: Transaction, claim: Claim) -> int:
    query = f"SELECT count(*) FROM ({_HELD}) held"
    return int(tx.value(query, worker=claim.worker, claim=claim.number))


def stages_with_work(tx: Transaction) -> list[Stage]:
    return tx.column("SELECT ingest.stages_with_work()")


def _take(
    tx: Transaction, query: str, claim: Claim, share: Share, **more: object
) -> list[Job[Any]]:
    given = {"worker": claim.worker, "claim": claim.number, **share.values}
    return as_jobs(tx.records(query.format(share.condition), **given, **more))

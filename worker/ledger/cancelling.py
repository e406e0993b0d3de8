"""Ending or moving other people's jobs. A worker that holds one of them can then change nothing."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from psycopg.errors import LockNotAvailable

from worker.db.connection import Transaction, id_array
from worker.ledger import failures, leases
from worker.ledger.job import JOB_COLUMNS, LIVE, OPEN, Job, as_jobs

_LONG_SECONDS = 2  # for a worker's transaction to last, when someone waits to cancel its job

_THESE = "= ANY (%(value)s::bigint[])"
_LOCK_OLDEST = f"""
SELECT id FROM ingest.jobs WHERE id = (SELECT min(id) FROM ({{}}) chosen) AND {OPEN} FOR UPDATE
"""
# All are locked before the first is written, which stops their requests soonest. Only jobs that
# others wait on get a wakeup, since a million of those would delay everyone else's.
_CANCEL = """
WITH ended AS (
    UPDATE ingest.jobs SET state = 'cancelled', error = %(error)s, finished_at = now(), size = 0,
        outcome = NULL, blocked_by = NULL, worker_id = NULL, claim = NULL
    WHERE id = ANY (ARRAY(
        SELECT id FROM ingest.jobs WHERE id = ANY (ARRAY({})) AND ingest.is_open(state || '')
        FOR UPDATE SKIP LOCKED))
    RETURNING id, parent_id, repository_id
), unstaged AS (
    DELETE FROM ingest.staging WHERE job_id = ANY (ARRAY(
        SELECT job_id FROM ingest.staging WHERE job_id IN (SELECT id FROM ended)
        FOR UPDATE SKIP LOCKED))
), woken AS (
    INSERT INTO ingest.wakeups (job_id)
    SELECT parent_id FROM ended WHERE parent_id IS NOT NULL
    UNION
    SELECT id FROM ended
    WHERE (SELECT true FROM ingest.jobs WHERE state = 'waiting' AND blocked_by = ended.id LIMIT 1)
)
SELECT count(*), ARRAY(SELECT DISTINCT repository_id FROM ended), ARRAY(
    SELECT id FROM ended WHERE (SELECT true FROM ingest.jobs WHERE parent_id = ended.id LIMIT 1))
FROM ended
"""
_HOLDERS = f"""
SELECT worker_id FROM ingest.jobs WHERE state = 'running' AND {LIVE} AND id IN ({{}})
"""
_FAILED_HERE = "SELECT id FROM ingest.jobs WHERE state = 'failed' AND repository_id = %(id)s"

_UNENDED = f"repository_id = ANY (%(ids)s::int[]) AND ({OPEN} OR state = 'failed')"
_LOCK_UNENDED = (
    f"SELECT count(*) FROM (SELECT FROM ingest.jobs WHERE {_UNENDED} ORDER BY id FOR UPDATE) j"
)
_HAND_BACK = """
UPDATE ingest.jobs SET state = 'queued', worker_id = NULL, claim = NULL
WHERE state = 'running' AND repository_id = ANY (%(ids)s::int[])
"""
_MOVE = (
    "UPDATE ingest.jobs SET repository_id = %(new)s, host = %(host)s WHERE repository_id = %(old)s"
)
_OPEN_OF_KINDS = f"""
SELECT {JOB_COLUMNS} FROM ingest.jobs j
WHERE {OPEN} AND repository_id = %(id)s AND kind = ANY (%(kinds)s) AND outcome IS NULL
"""


@dataclass(frozen=True)
class Work:
    """Some open jobs, as a query for their IDs with the parameter `value`."""

    query: str
    value: object = None

    @classmethod
    def everything(cls) -> Self:
        return cls(f"SELECT id FROM ingest.jobs WHERE {OPEN}")

    @classmethod
    def of_roots(cls, ids: Collection[int]) -> Self:
        """With all that they have started."""
        jobs = cls.everything().query
        return cls(f"{jobs} AND id {_THESE} UNION ALL {jobs} AND root_id {_THESE}", id_array(ids))

    @classmethod
    def of_repository(cls, id_: int) -> Self:
        """With what its jobs have started in other repositories."""
        jobs = cls.everything().query
        return cls(
            f"""{jobs} AND repository_id = %(value)s UNION ALL
                {jobs} AND root_id IS NOT NULL AND repository_id <> %(value)s AND %(value)s = (
                    SELECT r.repository_id FROM ingest.jobs r WHERE r.id = jobs.root_id)""",
            id_,
        )

    def count(self, tx: Transaction) -> int:
        return int(tx.value(f"SELECT count(*) FROM ({self.query}) chosen", value=self.value))


def cancel(tx: Transaction, work: Work, cause: str) -> tuple[int, list[int]]:
    """Ends those that no one has locked, and says how many, and of which repositories.

    It waits for the oldest, so that a parent does not see its children go and start others. It
    waits for no second one, which could deadlock: the caller comes again until none is left.
    """
    tx.run("SET LOCAL enable_seqscan = off")
    while not _lock_oldest(tx, work):
        _dislodge(tx, work)
    error = f"Cancelled {cause}"
    ((ended, repositories, parents),) = tx.rows(
        _CANCEL.format(work.query), value=work.value, error=error
    )
    failures.end_parts(tx, parents)
    return ended, repositories


def _lock_oldest(tx: Transaction, work: Work) -> bool:
    """False if that takes long."""
    with suppress(LockNotAvailable), tx.driver.transaction():  # a savepoint
        tx.run(f"SET LOCAL lock_timeout = '{_LONG_SECONDS}s'")
        tx.run(_LOCK_OLDEST.format(work.query), value=work.value)
        tx.run("SET LOCAL lock_timeout = 0")
        return True
    return False


def _dislodge(tx: Transaction, work: Work) -> None:
    """Ends the long transactions of the workers that hold any of it, which keep its rows locked."""
    tx.run("SELECT pg_stat_clear_snapshot()")
    workers = tx.column(_HOLDERS.format(work.query), value=work.value)
    leases.end_sessions(tx, workers, age=_LONG_SECONDS / 2)


def failed_in(tx: Transaction, repository_id: int) -> list[int]:
    return tx.column(_FAILED_HERE, id=repository_id)


def seize(tx: Transaction, repository_ids: Collection[int]) -> None:
    """Locks the jobs of these repositories, and takes them from their workers at no cost."""
    tx.run(_LOCK_UNENDED, ids=id_array(repository_ids))
    tx.run(_HAND_BACK, ids=id_array(repository_ids))


def move(tx: Transaction, old: int, new: int, host: str) -> None:
    """The caller has seized them."""
    tx.run(_MOVE, old=old, new=new, host=host)


def open_of_kinds(tx: Transaction, repository_id: int, kinds: list[str]) -> list[Job[Any]]:
    """Those that have steps of their own still to take."""
    return as_jobs(tx.records(_OPEN_OF_KINDS, id=repository_id, kinds=kinds))

"""Chores that keep the ledger moving, and small."""

from worker.db.connection import Transaction
from worker.ledger.job import LIVE

CHUNK = 10_000

_PROMOTE = f"""
UPDATE ingest.jobs SET state = 'queued' WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.jobs WHERE state = 'delayed' AND {LIVE} AND run_at <= now()
    LIMIT {CHUNK} FOR UPDATE SKIP LOCKED))
"""

_DROP_OLD_TALLIES = "DELETE FROM ingest.minute_tallies WHERE minute < now() - interval '7 days'"

_ERASE = """
WITH erased AS (
    UPDATE ingest.jobs
    SET revision = '', target = NULL, wanted = NULL, note = NULL, options = '{}', progress = '{}',
        retries = '{}', size = 0, error = CASE WHEN error IS NOT NULL THEN %(error)s END
    WHERE finished_at IS NOT NULL AND state <> 'failed' AND (repository_id = %(id)s OR root_id IN (
        SELECT id FROM ingest.jobs WHERE repository_id = %(id)s AND root_id IS NULL))
    RETURNING id
)
DELETE FROM ingest.staging WHERE job_id IN (SELECT id FROM erased)
"""

TIME_MARK_SECONDS = 60

_MARK_TIME = """
WITH old AS (DELETE FROM ingest.time_marks WHERE at < now() - interval '7 days')
INSERT INTO ingest.time_marks VALUES (now()) ON CONFLICT DO NOTHING
"""


def erase(tx: Transaction, repository_id: int, error: str) -> None:
    """Leaves of a repository's ended jobs only how they ended, which a waiter may yet ask."""
    tx.lift_time_limits()
    tx.run(_ERASE, id=repository_id, error=error)


def promote_due(tx: Transaction) -> None:
    tx.run(_PROMOTE)


def prune(tx: Transaction) -> bool:
    """True if there may be more."""
    tx.run(_DROP_OLD_TALLIES)
    return bool(tx.value("SELECT ingest.prune_jobs(%(most)s)", most=CHUNK) == CHUNK)


def mark_time(tx: Transaction) -> None:
    tx.run(_MARK_TIME)

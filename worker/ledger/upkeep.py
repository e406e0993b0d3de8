"""Chores that keep the ledger moving, and small."""

from worker.db.connection import Transaction

CHUNK = 10_000

_PROMOTE = f"""
UPDATE ingest.jobs SET state = 'queued' WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.jobs WHERE state = 'delayed' AND run_at <= now()
    ORDER BY run_at LIMIT {CHUNK} FOR UPDATE SKIP LOCKED))
"""

# `git.job_status` answers for a day. Failures stay until they are mended.
_PRUNE = f"""
DELETE FROM ingest.jobs WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.jobs
    WHERE state IN ('done', 'replaced') AND finished_at < now() - interval '25 hours'
    ORDER BY finished_at LIMIT {CHUNK} FOR UPDATE SKIP LOCKED))
"""

# A failure that was mended by another route no longer needs its body.
_DROP_SPENT_BODIES = """
DELETE FROM ingest.staging WHERE job_id = ANY (ARRAY(
    SELECT job_id FROM ingest.staging s
    WHERE (SELECT state IN ('done', 'replaced') FROM ingest.jobs WHERE id = s.job_id)
    FOR UPDATE SKIP LOCKED))
"""

_DROP_OLD_TALLIES = "DELETE FROM ingest.minute_tallies WHERE minute < now() - interval '7 days'"


def promote_due(tx: Transaction) -> None:
    tx.run(_PROMOTE)


def prune(tx: Transaction) -> bool:
    """True if there may be more."""
    tx.run(_DROP_SPENT_BODIES)
    tx.run(_DROP_OLD_TALLIES)
    return tx.run(_PRUNE) == CHUNK

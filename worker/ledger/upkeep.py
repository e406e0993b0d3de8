"""Chores that keep the ledger moving, and small."""

from worker.db.connection import Transaction

CHUNK = 10_000

_PROMOTE = f"""
UPDATE ingest.jobs SET state = 'queued' WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.jobs WHERE state = 'delayed' AND run_at <= now()
    ORDER BY run_at LIMIT {CHUNK} FOR UPDATE SKIP LOCKED))
"""

_DROP_OLD_TALLIES = "DELETE FROM ingest.minute_tallies WHERE minute < now() - interval '7 days'"


def promote_due(tx: Transaction) -> None:
    tx.run(_PROMOTE)


def prune(tx: Transaction) -> bool:
    """True if there may be more."""
    tx.run(_DROP_OLD_TALLIES)
    return bool(tx.value("SELECT ingest.prune_jobs(%(most)s)", most=CHUNK) == CHUNK)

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


def promote_due(tx: Transaction) -> None:
    tx.run(_PROMOTE)


def prune(tx: Transaction) -> bool:
    """True if there may be more."""
    tx.run(_DROP_OLD_TALLIES)
    return bool(tx.value("SELECT ingest.prune_jobs(%(most)s)", most=CHUNK) == CHUNK)

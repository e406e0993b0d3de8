"""Marks the time beside a transaction ID, so that any role can tell how old a snapshot is."""

from worker.db.connection import Transaction

PERIOD_SECONDS = 60

_MARK = """
WITH old AS (DELETE FROM ingest.time_marks WHERE at < now() - interval '7 days')
INSERT INTO ingest.time_marks VALUES (now()) ON CONFLICT DO NOTHING
"""


def mark(tx: Transaction) -> None:
    tx.run(_MARK)

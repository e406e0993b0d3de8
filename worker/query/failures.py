"""The jobs that have failed and are not yet mended."""

from dataclasses import dataclass
from datetime import datetime

from worker.db.connection import Transaction
from worker.ledger.job import TARGET, Stage

_NEWEST = f"""
SELECT j.id, j.stage, j.kind, {TARGET}, j.attempts, j.error, j.finished_at
FROM (SELECT id, stage, kind, target, revision, repository_id, attempts, error, finished_at
      FROM ingest.jobs WHERE state = 'failed'
      ORDER BY finished_at DESC, id DESC LIMIT %(limit)s) j
ORDER BY j.finished_at DESC, j.id DESC
"""

_TOTAL = "SELECT count(*) FROM ingest.jobs WHERE state = 'failed'"


@dataclass(frozen=True, slots=True)
class Failure:
    id: int
    stage: Stage
    kind: str
    target: str
    attempts: int
    error: str
    time: datetime


def newest(tx: Transaction, limit: int | None) -> list[Failure]:
    return [Failure(*row) for row in tx.rows(_NEWEST, limit=limit)]


def total(tx: Transaction) -> int:
    return int(tx.value(_TOTAL))

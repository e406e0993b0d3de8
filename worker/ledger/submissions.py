"""How the jobs of one waiting command are getting on."""

from dataclasses import dataclass
from uuid import UUID

from worker.db.connection import Transaction
from worker.ledger.job import OPEN, TARGET

SHOWN = 10

_IS_OPEN = f"SELECT true FROM ingest.jobs WHERE submission = %(mark)s AND {OPEN} LIMIT 1"

# A crawl that goes on from an interrupted one also takes the credit for what that still brings.
_TOTALS = f"""
WITH mine AS (
    SELECT kind, state, commits, added FROM ingest.jobs WHERE submission = %(mark)s
    UNION ALL
    SELECT page.kind, page.state, page.commits, page.added FROM ingest.jobs crawl, ingest.jobs page
    WHERE crawl.submission = %(mark)s AND crawl.kind = 'crawl'
      AND page.parent_id = (crawl.progress ->> 'follows')::bigint
      AND page.submission IS DISTINCT FROM %(mark)s
      AND (page.finished_at < crawl.created_at) IS NOT TRUE
)
SELECT coalesce(sum(least(added, commits)), 0)::bigint AS new,
       coalesce(sum(greatest(commits - added, 0)) FILTER (
           WHERE state = 'done' OR kind IN ('crawl', 'range')), 0)::bigint AS known,
       coalesce(sum(commits) FILTER (
           WHERE {OPEN} AND kind NOT IN ('crawl', 'range')), 0)::bigint AS awaited,
       count(*) FILTER (WHERE kind = 'patch' AND state = 'done') AS patches,
       count(*) FILTER (WHERE kind = 'patch' AND {OPEN}) AS awaited_patches,
       count(*) FILTER (WHERE {OPEN}) AS open_jobs
FROM mine
"""

_FAILURES = f"""
SELECT count(*) OVER (), {TARGET}, error FROM ingest.jobs j
WHERE submission = %(mark)s AND (state = 'failed' OR state = 'replaced' AND parent_id IS NULL)
ORDER BY id LIMIT {SHOWN}
"""

_NOTES = f"""
SELECT note FROM ingest.jobs WHERE submission = %(mark)s AND note IS NOT NULL
GROUP BY note ORDER BY min(id) LIMIT {SHOWN + 1}
"""

_SETBACK = f"""
SELECT error FROM ingest.jobs WHERE submission = %(mark)s AND {OPEN} AND error IS NOT NULL LIMIT 1
"""


@dataclass(frozen=True)
class Outcome:
    new: int
    known: int
    awaited: int
    patches: int
    awaited_patches: int
    open_jobs: int
    failed: int
    failures: list[tuple[str, str]]  # the first few targets, each with its cause
    notes: list[str]
    setback: str | None  # why some job is being tried again


def is_open(tx: Transaction, mark: UUID) -> bool:
    return bool(tx.value(_IS_OPEN, mark=mark))


def outcome(tx: Transaction, mark: UUID) -> Outcome:
    failures = tx.rows(_FAILURES, mark=mark)
    return Outcome(
        **tx.records(_TOTALS, mark=mark)[0],
        failed=failures[0][0] if failures else 0,
        failures=[row[1:] for row in failures],
        notes=tx.column(_NOTES, mark=mark),
        setback=tx.value(_SETBACK, mark=mark),
    )

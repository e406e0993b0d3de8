"""How the jobs of one waiting command are getting on."""

from dataclasses import dataclass
from uuid import UUID

from worker.db.connection import Transaction
from worker.jobs.kind import KINDS
from worker.ledger.job import OPEN
from worker.query import failures
from worker.query.jobs import dead_ends

SHOWN = 10

_IS_OPEN = f"SELECT true FROM ingest.jobs WHERE submission = %(mark)s AND {OPEN} LIMIT 1"

# A job that had to wait for someone else's also takes the credit for what that still brought.
_TOTALS = f"""
WITH mine AS (
    SELECT kind, state, commits, added, adopted FROM ingest.jobs WHERE submission = %(mark)s
    UNION ALL
    SELECT part.kind, part.state, part.commits, part.added, part.adopted
    FROM ingest.jobs j, ingest.jobs part
    WHERE j.submission = %(mark)s AND j.root_id IS DISTINCT FROM j.follows
      AND part.parent_id = j.follows AND part.submission IS DISTINCT FROM %(mark)s
      AND (part.finished_at < j.created_at) IS NOT TRUE
)
SELECT kind, state = 'done', {OPEN}, count(*), sum(commits)::bigint,
       sum(least(added, commits))::bigint, sum(least(adopted, commits))::bigint
FROM mine GROUP BY 1, 2, 3
"""
_FILES = f"""
SELECT sum((progress -> 'done')::int), sum(jsonb_array_length(progress -> 'wanted'))
       FILTER (WHERE {OPEN})
FROM ingest.jobs WHERE submission = %(mark)s AND kind = %(kind)s
"""
_FAILURES = f"""
SELECT id, count(*) OVER () FROM ingest.jobs
WHERE submission = %(mark)s AND (state = 'failed' OR state = 'replaced' AND parent_id IS NULL)
ORDER BY id LIMIT {SHOWN}
"""
_CANCELLED = f"""
SELECT DISTINCT error FROM ingest.jobs
WHERE submission = %(mark)s AND state = 'cancelled' AND parent_id IS NULL LIMIT {SHOWN}
"""
_ROOTS = f"""
SELECT DISTINCT coalesce(root_id, id) FROM ingest.jobs WHERE submission = %(mark)s AND {OPEN}
ORDER BY 1 LIMIT {SHOWN + 1}
"""
_REPOSITORIES = f"""
SELECT url FROM ingest.repositories
WHERE id IN (SELECT repository_id FROM ingest.jobs WHERE submission = %(mark)s AND {OPEN})
ORDER BY 1 LIMIT {SHOWN + 1}
"""
_NOTES = f"""
SELECT note FROM ingest.jobs WHERE submission = %(mark)s AND note IS NOT NULL
GROUP BY note ORDER BY min(id) LIMIT {SHOWN + 1}
"""

_RECEIVED = """
SELECT coalesce(sum((progress ->> 'received')::bigint), 0)::bigint FROM ingest.jobs
WHERE submission = %(mark)s AND state = 'running'
"""
_LAST_ERROR = f"""
SELECT error FROM ingest.jobs WHERE submission = %(mark)s AND {OPEN} AND error IS NOT NULL LIMIT 1
"""


@dataclass
class Outcome:
    failed: int
    failures: list[tuple[str, str]]  # the first few targets, each with its cause
    dead_ends: list[int]  # of those, the ones that a retry will not mend
    notes: list[str]
    last_error: str | None  # why some job is being tried again
    cancelled: list[str]  # why some were
    new: int = 0  # to their repositories
    adopted: int = 0  # of those, the ones that another repository had brought
    known: int = 0
    awaited: int = 0
    patches: int = 0
    awaited_patches: int = 0
    files: int = 0  # and patches, that a question reads
    awaited_files: int = 0
    pins: int = 0  # requests for pins that have been answered
    awaited_pins: int = 0
    open_jobs: int = 0
    received: int = 0  # bytes, by the fetches of Git packs that are under way


def is_open(tx: Transaction, mark: UUID) -> bool:
    return bool(tx.value(_IS_OPEN, mark=mark))


def ways_to_cancel(tx: Transaction, mark: UUID) -> list[list[str]]:
    """The arguments of a few `cancel` commands that end its open jobs; none if it takes many."""
    if len(ids := tx.column(_ROOTS, mark=mark)) <= SHOWN:
        return [list(map(str, ids))] if ids else []
    urls = tx.column(_REPOSITORIES, mark=mark)
    return [["--repo", url] for url in urls] if len(urls) <= SHOWN else []


def outcome(tx: Transaction, mark: UUID) -> Outcome:
    failed = dict(tx.rows(_FAILURES, mark=mark))
    found = Outcome(
        failed=max(failed.values(), default=0),
        failures=[(failure.target, failure.error) for failure in failures.read(tx, failed)],
        dead_ends=list(dead_ends(tx, failed)),
        notes=tx.column(_NOTES, mark=mark),
        last_error=tx.value(_LAST_ERROR, mark=mark),
        cancelled=tx.column(_CANCELLED, mark=mark),
        received=tx.value(_RECEIVED, mark=mark),
    )
    for kind, is_done, is_open, jobs, commits, added, adopted in tx.rows(_TOTALS, mark=mark):
        counts = KINDS[kind].counts
        found.open_jobs += jobs * is_open
        found.new += added
        found.adopted += adopted
        if counts == "patches":  # a job is for one commit, or says for how many
            found.patches += (commits or jobs) * is_done
            found.awaited_patches += (commits or jobs) * is_open
            continue
        found.known += (commits - added) * (is_done or counts == "walked")
        found.awaited += (commits - added) * (is_open and counts == "commits")
        if counts == "files":
            ((done, left),) = tx.rows(_FILES, mark=mark, kind=kind)
            found.files, found.awaited_files = done or 0, left or 0
        found.pins += jobs * (is_done and counts == "pins")
        found.awaited_pins += jobs * (is_open and counts == "pins")
    return found

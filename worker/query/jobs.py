"""What people have asked for that is still open."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from worker.db.connection import Transaction, id_array
from worker.jobs.kind import KINDS
from worker.ledger.cancelling import Work
from worker.ledger.job import OPEN

_ROOTS = """
SELECT root, count(*) OVER () FROM (
    SELECT DISTINCT coalesce(root_id, id) AS root FROM ingest.jobs WHERE id = ANY (ARRAY({}))) roots
ORDER BY root LIMIT %(limit)s
"""
# Of several errors, that of the job that was put off last, or else that failed last.
_JOBS = f"""
SELECT j.id, j.kind, (SELECT url FROM ingest.repositories r WHERE r.id = j.repository_id),
       j.revision, j.target, j.created_at, parts.*
FROM ingest.jobs j, LATERAL (
    SELECT CASE WHEN bool_or(state = 'running') THEN 'running'
                WHEN bool_or(state = 'queued') THEN 'queued'
                WHEN bool_or(state = 'delayed') THEN 'delayed' ELSE 'waiting' END,
           coalesce(sum(commits)
                    FILTER (WHERE state = 'done' AND kind = ANY (%(counted)s)), 0)::bigint,
           coalesce(sum(commits) FILTER (WHERE kind = ANY (%(counted)s)), 0)::bigint,
           count(*) FILTER (WHERE {OPEN}), count(*) FILTER (WHERE state = 'failed'),
           (array_agg(error ORDER BY finished_at DESC, run_at DESC NULLS LAST)
                FILTER (WHERE error IS NOT NULL))[1]
    FROM (SELECT * FROM ingest.jobs WHERE id = j.id
          UNION ALL SELECT * FROM ingest.jobs WHERE root_id = j.id
              AND state NOT IN ('replaced', 'cancelled')) part
) parts
WHERE j.id = ANY (%(ids)s::bigint[]) ORDER BY j.id
"""
_ROOT_OF = "SELECT id, coalesce(root_id, id) FROM ingest.jobs WHERE id = ANY (%(ids)s::bigint[])"
_WITH_TARGET = "SELECT id FROM ingest.jobs WHERE id = ANY (%(ids)s::bigint[]) AND target = %(url)s"
# The host has said that it has no such thing, or the answer is not what was asked for.
# `|| ''` keeps the planner from reading every failure.
_DEAD_ENDS = """
SELECT id, coalesce((SELECT url FROM ingest.repositories r WHERE r.id = repository_id), target, '')
FROM ingest.jobs WHERE id = ANY (%(ids)s::bigint[]) AND state || '' = 'failed' AND parent_id IS NULL
  AND (retries ? 'misses' OR stage = 'parse')
ORDER BY id
"""


@dataclass(frozen=True)
class OpenJob:
    """A target with all that it has started. `commits_found` grows while history is listed."""

    id: int
    kind: str
    target: str
    asked_at: datetime
    state: Literal["running", "queued", "delayed", "waiting"]
    commits_stored: int
    commits_found: int
    open_parts: int
    failed_parts: int
    last_error: str | None


def roots(tx: Transaction, work: Work, limit: int | None = None) -> tuple[list[int], int]:
    """The oldest of the jobs that this work was started for, and how many there are."""
    rows = tx.rows(_ROOTS.format(work.query), value=work.value, limit=limit)
    return [id_ for id_, _ in rows], rows[0][1] if rows else 0


def read(tx: Transaction, ids: list[int]) -> list[OpenJob]:
    counted = [name for name, kind in KINDS.items() if kind.counts == "commits"]
    rows = tx.rows(_JOBS, ids=id_array(ids), counted=counted)
    return [
        OpenJob(id_, kind, KINDS[kind].describe(url, revision, target), asked_at, *rest)
        for id_, kind, url, revision, target, asked_at, *rest in rows
    ]


def root_of(tx: Transaction, ids: list[int]) -> dict[int, int]:
    """For each of these that is a job, the one that someone asked for."""
    return dict(tx.rows(_ROOT_OF, ids=id_array(ids)))


def of_index(tx: Transaction, url: str) -> list[int]:
    """The crawls of a whole host or prefix that still have work."""
    return tx.column(_WITH_TARGET, ids=id_array(roots(tx, Work.everything())[0]), url=url)


def dead_ends(tx: Transaction, ids: Collection[int]) -> dict[int, str]:
    """Of these, the failures that a retry will not mend, each with its repository or index."""
    return dict(tx.rows(_DEAD_ENDS, ids=id_array(ids))) if ids else {}

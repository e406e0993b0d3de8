"""Ends jobs whose commits were stored by some other route."""

from collections.abc import Collection

from worker.db.connection import Transaction, as_array
from worker.ledger import changes
from worker.ledger.job import OPEN

# Whether the repository of job j holds, with nothing left to complete, a commit c that matches.
_HELD = """(
    SELECT true FROM ingest.commits c
    WHERE {} AND c.times_exact AND (c.files_known OR cardinality(c.parents) > 1)
      AND (SELECT true FROM ingest.repository_commits
           WHERE commit_id = c.id AND repository_id = j.repository_id)
    LIMIT 1)"""

_END = "state = 'done', error = NULL, blocked_by = NULL, finished_at = clock_timestamp()"

_ANY_OPEN = f"""
SELECT true FROM ingest.jobs WHERE {OPEN} AND repository_id = %(repository)s AND kind = 'commit'
  AND state <> 'running' LIMIT 1
"""

# A job that is locked is skipped: when its turn comes it will find the commit, and ask for nothing.
_END_OPEN = f"""
WITH found AS (
    SELECT job.id, stored.sha, stored.added, stored.whole
    FROM unnest(%(shas)s::text[], %(added)s::bool[], %(whole)s::bool[]) stored (sha, added, whole),
    LATERAL (
        SELECT id FROM ingest.jobs
        WHERE {OPEN} AND repository_id = %(repository)s AND kind = 'commit'
          AND revision = stored.sha AND state <> 'running' AND stage = 'fetch'
        FOR UPDATE SKIP LOCKED) job
), credited AS (
    UPDATE ingest.jobs j SET added = j.commits FROM found
    WHERE j.id = found.id AND found.added AND NOT found.whole
), ended AS (
    UPDATE ingest.jobs j SET {_END}, added = CASE WHEN found.added THEN j.commits ELSE j.added END
    FROM found WHERE j.id = found.id AND found.whole
    RETURNING j.id, j.parent_id, j.options
)
SELECT parent_id FROM ended WHERE parent_id IS NOT NULL
UNION SELECT id FROM ended WHERE options ? 'patches'
"""

_FAILED = "j.state = 'failed' AND j.repository_id = %(repository)s"

_END_FAILED_IDS = f"""
UPDATE ingest.jobs SET {_END} WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.jobs j
    WHERE {_FAILED} AND j.kind = 'commit' AND j.revision = ANY (%(shas)s::text[])
    FOR UPDATE SKIP LOCKED))
"""

_END_ALL_MENDED = f"""
UPDATE ingest.jobs SET {_END} WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.jobs j
    WHERE j.state = 'failed' AND CASE j.kind
        WHEN 'commit' THEN j.revision ~ '^[0-9a-f]{{7,40}}$'
            AND {_HELD.format("c.sha BETWEEN j.revision AND j.revision || 'g'")}
        WHEN 'page' THEN NOT EXISTS (
            SELECT FROM unnest(j.wanted) wanted WHERE {_HELD.format("c.sha = wanted")} IS NULL)
        WHEN 'range' THEN (SELECT listed FROM ingest.ranges WHERE job_id = j.id)
            AND (SELECT bool_and(state = 'done') FROM ingest.jobs WHERE parent_id = j.id)
        END
    FOR UPDATE SKIP LOCKED))
"""


def commits_stored(
    tx: Transaction, repository_id: int, whole: dict[str, bool], added: Collection[str]
) -> None:
    """`whole` says of each commit just stored whether it needs no completing."""
    if tx.value(_ANY_OPEN, repository=repository_id):
        awaited = tx.column(
            _END_OPEN,
            repository=repository_id,
            shas=as_array(whole),
            added=as_array("ft"[sha in added] for sha in whole),
            whole=as_array("ft"[complete] for complete in whole.values()),
        )
        changes.leave_wakeups(tx, awaited)
    complete = as_array(sha for sha in whole if whole[sha])
    tx.run(_END_FAILED_IDS, repository=repository_id, shas=complete)


def end_mended_failures(tx: Transaction) -> None:
    """The slow and thorough form, which also sees short IDs, pages and ranges."""
    tx.run(_END_ALL_MENDED)

"""Which commits a repository's crawls have seen to the patches of, so that a push costs a push.

A plan holds while the jobs that it has started are open, or have all been done. After a failure or
a cancellation, or for other refs or another --since, it starts again from nothing.
"""

from collections.abc import Collection
from typing import Any

from worker.db.connection import Transaction, as_array, as_json
from worker.db.lookup import Scope

_HERE = "repository_id = %(repository)s"
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('patch plan'), %(repository)s)"
# A command waits only for its own jobs, so it cannot leave patches to an earlier one's.
_HOLDS = f"""
SELECT scope = %(scope)s AND NOT EXISTS (
    SELECT FROM unnest(job_ids) earlier WHERE %(alone)s
        OR (SELECT ingest.is_open(state) FROM ingest.jobs WHERE id = earlier) IS NOT TRUE)
FROM ingest.patch_plans WHERE {_HERE}
"""
_START = f"""
WITH forgotten AS (DELETE FROM ingest.planned_commits WHERE {_HERE})
INSERT INTO ingest.patch_plans VALUES (%(repository)s, %(scope)s, 0, '{{}}')
ON CONFLICT (repository_id) DO UPDATE SET scope = excluded.scope, commits = 0, job_ids = '{{}}'
"""

_PLANNED = f"(SELECT true FROM ingest.planned_commits WHERE {_HERE} AND sha = {{}})"
_UNSETTLED = f"SELECT sha FROM ingest.planned_commits WHERE {_HERE} AND NOT settled"
# The tally says how many are new. They are mostly the last, so the scan ends early.
_NEW_HELD = f"""
(SELECT c.sha FROM (SELECT commit_id FROM ingest.repository_commits WHERE {_HERE}
                    ORDER BY commit_id DESC OFFSET 0) held,
    LATERAL (SELECT sha FROM ingest.commits WHERE id = held.commit_id OFFSET 0) c
 WHERE {_PLANNED.format("c.sha")} IS NULL
 LIMIT greatest((SELECT commits FROM ingest.repository_tallies WHERE {_HERE})
                - (SELECT commits FROM ingest.patch_plans WHERE {_HERE}), 0))
UNION ALL {_UNSETTLED}
"""
_NEW_BELOW = f"""
(WITH RECURSIVE below (sha) AS (
    SELECT tip COLLATE "C" FROM unnest(%(tips)s::text[]) tip WHERE {_PLANNED.format("tip")} IS NULL
    UNION ALL {_UNSETTLED}
    UNION
    SELECT parent
    FROM below, unnest((SELECT parents FROM ingest.commits c WHERE c.sha = below.sha)) parent
    WHERE {_PLANNED.format("parent")} IS NULL
) TABLE below)
"""
_REFUSED = f"""
SELECT sha FROM ingest.commits c WHERE patch = 'refused'
  AND (SELECT settled FROM ingest.planned_commits WHERE {_HERE} AND sha = c.sha)
"""

# One that is not stored, or not whole, or that someone else's job is after, is looked at again.
_RECORD = f"""
WITH recorded AS (
    INSERT INTO ingest.planned_commits (repository_id, sha, settled)
    SELECT %(repository)s, sha, (
        SELECT patch IS NOT NULL OR times_exact AND extract(epoch FROM committed_at) < %(since)s
            OR %(kind)s::text IS NULL AND ingest.has_files(c)
            OR (SELECT bool_or(parent_id = %(job)s) FROM ingest.jobs
                WHERE ingest.is_open(state) AND {_HERE} AND kind = %(kind)s AND revision = c.sha)
        FROM ingest.commits c WHERE c.sha = new.sha) IS TRUE
    FROM ({{}}) new
    ON CONFLICT (repository_id, sha) DO UPDATE SET settled = true WHERE excluded.settled
    RETURNING xmax = 0 AS is_new
)
UPDATE ingest.patch_plans SET commits = commits + (SELECT count(*) FROM recorded WHERE is_new),
    job_ids = CASE WHEN %(started)s THEN job_ids || %(job)s::bigint ELSE job_ids END
WHERE {_HERE} AND (%(started)s OR EXISTS (TABLE recorded))
"""
_FINISH = f"""
UPDATE ingest.patch_plans SET job_ids = array_remove(job_ids, %(job)s::bigint) WHERE {_HERE}
  AND NOT EXISTS (
    SELECT FROM ingest.jobs
    WHERE parent_id = %(job)s AND state IN ('failed', 'replaced', 'cancelled'))
"""


class PatchPlan:
    """As one job sees it, in one transaction."""

    def __init__(self, tx: Transaction, repository_id: int, job_id: int) -> None:
        self._tx = tx
        self._own: dict[str, Any] = {"repository": repository_id, "job": job_id}
        self._new = _NEW_HELD
        tx.run(_LOCK, **self._own)

    def open(self, scope: object, tips: Collection[str] | None, *, alone: bool) -> Scope:
        """The commits that may lack a patch: below these tips, or with None among all held."""
        if not self._tx.value(_HOLDS, **self._own, scope=as_json(scope), alone=alone):
            self._tx.run(_START, **self._own, scope=as_json(scope))
        if tips is not None:
            self._new, self._own["tips"] = _NEW_BELOW, as_array(tips)
        return Scope(f"{self._new} UNION ALL {_REFUSED}", self._own)

    def record(self, kind: str | None, since: int | None, *, started: bool) -> None:
        """Once the job has added its children; `started` if it has any.

        They are of this kind, one for each commit. With None, they cover all that lack a patch.
        """
        query = _RECORD.format(self._new)
        self._tx.run(query, **self._own, kind=kind, since=since, started=started)

    def finish(self) -> None:
        """Once the job's children have ended."""
        self._tx.run(_FINISH, **self._own)

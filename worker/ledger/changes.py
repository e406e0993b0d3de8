"""Adding jobs and moving them on. A move counts only while its worker still holds the job."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from worker.db.connection import Transaction, as_json, id_array
from worker.ledger.job import OPEN, Job, NewJob, Priority, Progress
from worker.text import brief


class LeaseLostError(Exception):
    """The job was given to another worker, so this one's work on it is rolled back."""


_ADD = """
INSERT INTO ingest.jobs (
    kind, repository_id, host, priority, revision, target, options, wanted, progress, stage,
    state, patient, size, parent_id, blocked_by, submission, commits, finished_at)
SELECT *, CASE WHEN state = 'done' THEN now() END
FROM json_to_recordset(%(jobs)s) AS new (
    kind text, repository_id int, host text, priority smallint, revision text, target text,
    options jsonb, wanted text[], progress jsonb, stage text, state text, patient bool, size int,
    parent_id bigint, blocked_by bigint, submission uuid, commits bigint)
RETURNING id
"""

_FAIL = """
UPDATE ingest.jobs SET state = 'failed', error = %(error)s, attempts = 1, finished_at = now()
WHERE id = ANY (%(ids)s::bigint[])
"""

_HOLD = """
SELECT id FROM ingest.jobs
WHERE id = ANY (%(ids)s::bigint[]) AND worker_id = %(worker)s AND claim = %(claim)s
ORDER BY id FOR UPDATE
"""

_SAVE = """
UPDATE ingest.jobs j SET
    stage = new.stage, state = new.state, attempts = new.attempts, progress = new.progress,
    size = new.size, blocked_by = new.blocked_by, commits = new.commits, added = new.added,
    note = new.note, error = new.error, worker_id = NULL, claim = NULL,
    run_at = clock_timestamp() + make_interval(secs => new.delay),
    finished_at = CASE WHEN new.state IN ('done', 'failed') THEN clock_timestamp() END
FROM json_to_recordset(%(jobs)s) AS new (
    id bigint, worker_id uuid, claim bigint, stage text, state text, attempts int, progress jsonb,
    size int, blocked_by bigint, commits bigint, added bigint, note text, error text, delay float8)
WHERE j.id = new.id AND j.worker_id = new.worker_id AND j.claim = new.claim
"""

# When a job ends, earlier failures of the same target are mended by it or replaced by it.
# A full crawl also mends those of some of its branches and tags.
_RETIRE_TWINS = """
WITH twins AS (
    SELECT twin.id, ended.state, ended.progress FROM ingest.jobs ended, LATERAL (
        SELECT id FROM ingest.jobs j
        WHERE j.state = 'failed' AND j.repository_id = ended.repository_id
          AND j.kind = ended.kind AND j.revision = ended.revision AND j.id <> ended.id
          AND j.target IS NOT DISTINCT FROM ended.target
          AND (j.kind <> 'crawl' OR j.options - 'patches' = ended.options - 'patches'
               OR ended.state = 'done' AND ended.options - 'patches' = '{}'
                  AND j.options::text !~ '"refs/(?!heads/|tags/)')
        FOR UPDATE SKIP LOCKED) twin
    WHERE ended.id = ANY (%(ids)s::bigint[])
)
UPDATE ingest.jobs j SET
    state = CASE twins.state WHEN 'done' THEN 'done' ELSE 'replaced' END,
    error = CASE twins.state WHEN 'done' THEN NULL ELSE j.error END
FROM twins WHERE j.id = twins.id
"""

_LEAVE_WAKEUPS = "INSERT INTO ingest.wakeups (job_id) SELECT unnest(%(ids)s::bigint[])"

# Two children that end at once each see the other still open, so this runs after the commit.
# Wakeups are rows so that a crash in between loses none.
_WAKE = f"""
WITH changed AS (
    DELETE FROM ingest.wakeups WHERE id = ANY (ARRAY(
        SELECT id FROM ingest.wakeups ORDER BY id LIMIT 10000 FOR UPDATE SKIP LOCKED))
    RETURNING job_id
), candidates AS (
    SELECT job_id AS id FROM changed
    UNION
    SELECT waiter.id FROM changed, LATERAL (
        SELECT id FROM ingest.jobs WHERE state = 'waiting' AND blocked_by = changed.job_id
        OFFSET 0) waiter
), ready AS (
    SELECT w.id FROM ingest.jobs w
    WHERE w.id = ANY (ARRAY(SELECT id FROM candidates)) AND w.state || '' = 'waiting'
      AND (SELECT true FROM ingest.jobs
           WHERE parent_id IN (w.id, w.blocked_by) AND {OPEN} LIMIT 1) IS NULL
      AND (SELECT {OPEN} FROM ingest.jobs WHERE id = w.blocked_by) IS NOT TRUE
    ORDER BY w.id FOR UPDATE
)
UPDATE ingest.jobs SET state = 'queued', blocked_by = NULL, run_at = now()
WHERE id = ANY (ARRAY(SELECT id FROM ready))
"""

_REPLACE_FAILED_CHILDREN = """
UPDATE ingest.jobs SET state = 'replaced' WHERE id = ANY (ARRAY(
    SELECT child.id FROM ingest.jobs child
    WHERE child.state = 'failed' AND child.repository_id = %(repository)s
      AND child.kind IN ('page', 'commit')
      AND (SELECT kind = %(kind)s AND revision = %(revision)s
                  AND options - 'patches' = %(options)s::jsonb - 'patches'
           FROM ingest.jobs WHERE id = child.parent_id)
    FOR UPDATE SKIP LOCKED))
"""

_HAS_CHILD = "SELECT true FROM ingest.jobs WHERE parent_id = %(id)s AND {} LIMIT 1"


def add(tx: Transaction, jobs: Sequence[NewJob]) -> list[int]:
    """Returns their IDs, in the same order."""
    return sorted(tx.column(_ADD, jobs=as_json(jobs))) if jobs else []


def fail_unclaimed(tx: Transaction, id_: int, cause: str) -> None:
    """For a job that this transaction has queued, but that no worker could do."""
    tx.run(_FAIL, ids=id_array([id_]), error=brief(cause))
    tx.run(_RETIRE_TWINS, ids=id_array([id_]))


def hold(tx: Transaction, jobs: Sequence[Job]) -> None:
    """Locks jobs of one claim. Jobs come first in the order of locks."""
    ids = id_array([job.id for job in jobs])
    if len(tx.rows(_HOLD, ids=ids, worker=jobs[0].worker_id, claim=jobs[0].claim)) < len(jobs):
        raise LeaseLostError


def save(tx: Transaction, jobs: Sequence[Job]) -> None:
    """Writes what was decided and lets the jobs go. `wake` is due after the commit."""
    if tx.run(_SAVE, jobs=as_json(jobs)) < len(jobs):
        raise LeaseLostError
    ended = [job for job in jobs if job.state in ("done", "failed")]
    if targets := [job.id for job in ended if job.kind not in ("page", "patches")]:
        tx.run(_RETIRE_TWINS, ids=id_array(targets))
    changed = {job.id for job in jobs if job.state in ("done", "failed", "waiting")}
    changed.update(job.parent_id for job in ended if job.parent_id)
    leave_wakeups(tx, changed)


def leave_wakeups(tx: Transaction, ids: Collection[int]) -> None:
    if ids:
        tx.run(_LEAVE_WAKEUPS, ids=id_array(ids))


def wake(tx: Transaction) -> None:
    """Queues the waiting jobs whose wait is over."""
    tx.run(_WAKE)


def has_open_children(tx: Transaction, job: Job) -> bool:
    return bool(tx.value(_HAS_CHILD.format(OPEN), id=job.id))


def has_failed_children(tx: Transaction, job: Job) -> bool:
    return bool(tx.value(_HAS_CHILD.format("state = 'failed'"), id=job.id))


def replace_failed_children(tx: Transaction, job: Job) -> None:
    """This job asks again for what earlier runs of its target could not get."""
    tx.run(
        _REPLACE_FAILED_CHILDREN,
        repository=job.repository_id,
        kind=job.kind,
        revision=job.revision,
        options=as_json(job.options),
    )


def add_targets(tx: Transaction, jobs: Sequence[NewJob]) -> list[int]:
    """As `add`, for what a user asked for."""
    ids = add(tx, jobs)
    plan_patches(tx, dict(zip(ids, jobs, strict=True)))
    return ids


def plan_patches(tx: Transaction, targets: Mapping[int, NewJob]) -> None:
    """Puts a job behind each target that wants patches, to queue them once it has ended."""
    planners = [
        replace(
            job,
            kind="patches",
            stage="fetch",  # or a long list of them would count as staged, and stop all fetching
            state="queued" if job.state == "done" else "waiting",
            blocked_by=None if job.state == "done" else id_,
            priority=Priority.PATCH,
            progress=Progress(follows=id_),
            size=0,
            commits=0,
        )
        for id_, job in targets.items()
        if job.options.patches and job.kind in ("commit", "document", "crawl", "range")
    ]
    add(tx, planners)

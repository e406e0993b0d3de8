"""Adding jobs and moving them on. A move counts only while its worker still holds the job.

A job never ends before its children, so waiting nests to any depth.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from worker.db.connection import Transaction, as_json, id_array
from worker.db.lookup import Scope
from worker.ledger.job import JOB_COLUMNS, Job, NewJob, as_jobs

CHANNEL = "gitiles_ingest_jobs"


class LeaseLostError(Exception):
    """The job is no longer this worker's, so its work on it is rolled back."""


_THESE = "id = ANY (%(ids)s::bigint[])"
_ADD = "SELECT ingest.add_jobs(%(jobs)s)"
_ADD_FOR_EACH = """
INSERT INTO ingest.jobs (
    revision, kind, repository_id, host, priority, background, root_id, parent_id, submission)
SELECT sha, kind, repository_id, host, priority, background, root_id, parent_id, submission
FROM ({}) scope, json_populate_record(NULL::ingest.jobs, %(template)s)
"""
_READ = f"SELECT {JOB_COLUMNS} FROM ingest.jobs j WHERE {_THESE}"
_HOLD = f"""
SELECT id FROM ingest.jobs WHERE {_THESE} AND worker_id = %(worker)s AND claim = %(claim)s
ORDER BY id FOR UPDATE
"""
# `save` writes over it.
_REPORT = """
UPDATE ingest.jobs SET progress = progress || jsonb_build_object('received', %(bytes)s::bigint)
WHERE id = %(id)s AND worker_id = %(worker)s AND claim = %(claim)s
"""
_PARENTS = "SELECT id FROM unnest(%(ids)s::bigint[]) id WHERE ingest.has_open_children(id)"
_SAVE = "SELECT * FROM ingest.save_jobs(%(jobs)s)"
_END = "SELECT ingest.end_jobs(%(ids)s, %(state)s, %(error)s)"
_CREDIT = f"""
UPDATE ingest.jobs j SET added = commits, adopted = commits * (
    SELECT count(*) > 1 FROM ingest.repository_commits
    WHERE commit_id = (SELECT id FROM ingest.commits WHERE sha = j.revision))::int
WHERE {_THESE}
"""
_LOCK = f"SELECT id FROM ingest.jobs WHERE {_THESE} ORDER BY id FOR UPDATE"
# `|| ''` keeps the planner from reading every open job.
_LOCK_OPEN_BELOW = f"""
SELECT id FROM ingest.jobs WHERE ingest.is_open(state || '') AND NOT {_THESE}
  AND id = ANY (ARRAY(SELECT ingest.family(%(ids)s::bigint[])))
ORDER BY id FOR UPDATE
"""
_BLOCK = """
UPDATE ingest.jobs j SET state = 'waiting', blocked_by = %(blocker)s, revision = new.value,
    progress = progress || %(progress)s::jsonb
FROM json_each_text(%(revisions)s) new WHERE j.id = new.key::bigint
"""
_REQUEUE = """
UPDATE ingest.jobs j SET
    state = 'queued', attempts = 0, retries = '{}', error = NULL, note = NULL, finished_at = NULL,
    added = 0, adopted = 0, era = DEFAULT,
    stage = new.stage, progress = new.progress, size = new.size, commits = new.commits,
    submission = new.submission, background = new.submission IS NULL
FROM json_to_recordset(%(jobs)s) AS new (
    id bigint, stage text, progress jsonb, size int, commits bigint, submission uuid)
WHERE j.id = new.id
"""
_ASSIGN = "UPDATE ingest.jobs SET repository_id = %(repository)s, target = NULL WHERE id = %(id)s"
_RESCHEDULE = """
UPDATE ingest.jobs SET priority = %(priority)s, progress = progress || %(progress)s::jsonb,
    state = CASE WHEN %(until)s::timestamptz IS NULL THEN state ELSE 'delayed' END,
    run_at = coalesce(%(until)s, run_at)
WHERE id = %(id)s
"""


def add(tx: Transaction, jobs: Sequence[NewJob]) -> list[int]:
    """Returns their IDs, in the same order."""
    return tx.column(_ADD, jobs=as_json(jobs)) if jobs else []


def add_for_each(tx: Transaction, template: NewJob, scope: Scope) -> int:
    """A job with each commit of the scope as its revision. Returns how many."""
    query = _ADD_FOR_EACH.format(scope.query)
    return tx.run(query, **scope.parameters, template=as_json(template))


def read(tx: Transaction, ids: Collection[int]) -> list[Job[Any]]:
    return as_jobs(tx.records(_READ, ids=id_array(ids)))


def hold(tx: Transaction, jobs: Sequence[Job[Any]]) -> None:
    """Locks jobs of one claim. Jobs come first in the order of locks."""
    ids = id_array([job.id for job in jobs])
    if len(tx.rows(_HOLD, ids=ids, worker=jobs[0].worker_id, claim=jobs[0].claim)) < len(jobs):
        raise LeaseLostError


def report_received(tx: Transaction, job: Job[Any], size: int) -> None:
    """Shows how far a held job's long fetch has come."""
    if not tx.run(_REPORT, id=job.id, worker=job.worker_id, claim=job.claim, bytes=size):
        raise LeaseLostError


def assign(tx: Transaction, job: Job[Any], repository_id: int) -> None:
    """For a held job whose target is the URL of a repository that has only now been stored."""
    tx.run(_ASSIGN, id=job.id, repository=repository_id)
    job.repository_id, job.repository, job.target = repository_id, job.target, None


def with_open_children(tx: Transaction, ids: Collection[int]) -> set[int]:
    return set(tx.column(_PARENTS, ids=id_array(ids)) if ids else ())


def save(tx: Transaction, jobs: Sequence[Job[Any]]) -> None:
    """Writes what was decided and lets the jobs go. `wake` is due after the commit."""
    states = dict(tx.rows(_SAVE, jobs=as_json(jobs)))
    if len(states) < len(jobs):
        raise LeaseLostError
    for job in jobs:
        if states[job.id] != job.state:  # it has ended, but not its children
            job.outcome, job.state = job.state, states[job.id]


def wake(tx: Transaction) -> None:
    """Moves on the waiting jobs whose wait is over. One that ends may end its parent's wait."""
    while tx.value("SELECT ingest.wake_jobs()"):
        pass


def notify_scheduler(tx: Transaction) -> None:
    tx.run(f"NOTIFY {CHANNEL}")


def lock(tx: Transaction, ids: Collection[int]) -> None:
    tx.run(_LOCK, ids=id_array(ids))


def stop(tx: Transaction, ids: Collection[int], cause: str) -> None:
    """Locks these jobs, for the caller to `end`, and cancels every open job below them.

    `cause` goes on a sentence that starts "Cancelled".
    """
    lock(tx, ids)
    while below := tx.column(_LOCK_OPEN_BELOW, ids=id_array(ids)):  # a store may have added some
        end(tx, below, "cancelled", f"Cancelled {cause}")


# The rest change jobs that are in no worker's hands. The caller has locked them.


def end(tx: Transaction, ids: Collection[int], state: str, error: str | None = None) -> None:
    if ids:
        tx.run(_END, ids=id_array(ids), state=state, error=error)


def credit(tx: Transaction, ids: Collection[int]) -> None:
    """Counts their commits as new, though another job has brought them."""
    if ids:
        tx.run(_CREDIT, ids=id_array(ids))


def block(tx: Transaction, revisions: Mapping[int, str], blocker: int, progress: object) -> None:
    """Has these jobs wait on another, each with its new revision, and adds to their progress."""
    tx.run(_BLOCK, revisions=as_json(revisions), blocker=blocker, progress=as_json(progress))


def requeue(tx: Transaction, jobs: Sequence[Job[Any]]) -> None:
    tx.run(_REQUEUE, jobs=as_json(jobs))


def reschedule(tx: Transaction, id_: int, priority: int, until: object, progress: object) -> None:
    """Gives a job a new priority, delays it if `until` is a time, and adds to its progress."""
    tx.run(_RESCHEDULE, id=id_, priority=priority, until=until, progress=as_json(progress))

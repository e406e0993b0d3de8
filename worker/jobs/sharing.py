"""Lets enqueued IDs share requests.

When many IDs of a repository wait, one of them scouts: it lists the history below itself without
files, which is cheap, and pages are then cut to fit the waiting IDs in that listing exactly.
"""

from worker import formats
from worker.db.connection import Transaction, as_array, as_json
from worker.errors import HostBusyError, PassingError, PermanentError
from worker.jobs import page
from worker.jobs.base import Fetching
from worker.ledger import changes
from worker.ledger.job import OPEN, Job, Progress

SCOUT_IS_OUT = -1
_MANY = 8
_SMALLEST, _LARGEST = 100, 10_000
_LONGEST_REST = 256

_HERE = "repository_id = %(repository)s"

_REST = f"UPDATE ingest.scouting SET rest = rest - 1 WHERE {_HERE} AND rest > 0"

_WAITING = f"""
SELECT count(*) FILTER (WHERE kind = 'commit') FROM (
    SELECT kind FROM ingest.jobs
    WHERE state = 'queued' AND stage = 'fetch' AND host = %(host)s AND priority = %(priority)s
      AND {_HERE} ORDER BY id LIMIT {_LARGEST // 4}) queue
"""

_SET_OUT = f"""
INSERT INTO ingest.scouting AS s (repository_id, job_id, size, misses, rest)
VALUES (%(repository)s, %(job)s, {_SMALLEST}, 0, 0)
ON CONFLICT (repository_id) DO UPDATE SET job_id = excluded.job_id
WHERE s.job_id = excluded.job_id
   OR (SELECT state = 'running' FROM ingest.jobs WHERE id = s.job_id) IS NOT TRUE
RETURNING size
"""

# A short ID that fits two listed commits goes alone, for the host to refuse.
_LISTED = f"""
SELECT min(listed), id FROM unnest(%(shas)s::text[]) listed, LATERAL (
    SELECT id FROM ingest.jobs
    WHERE {OPEN} AND {_HERE} AND kind = 'commit'
      AND revision BETWEEN left(listed, 7) AND listed AND starts_with(listed, revision)
      AND state || stage = 'queuedfetch' AND parent_id IS NULL AND NOT progress ? 'alone'
    FOR UPDATE SKIP LOCKED) job
GROUP BY id HAVING count(*) = 1
"""

_BOARD = """
UPDATE ingest.jobs j SET revision = rider.value,
    state = 'waiting', blocked_by = %(page)s, progress = progress || '{"alone": true}'
FROM json_each_text(%(riders)s) rider WHERE j.id = rider.key::bigint
"""

_HIT = f"UPDATE ingest.scouting SET job_id = NULL, size = %(size)s, misses = 0 WHERE {_HERE}"

_MISS = f"""
UPDATE ingest.scouting SET job_id = NULL, size = {_SMALLEST}, misses = least(misses + 1, 8),
    rest = least(4 ^ (misses + 1), {_LONGEST_REST})
WHERE {_HERE}
"""


def take_turn(tx: Transaction, job: Job) -> int:
    """How many commits this job should scout: 0 to be fetched alone, or SCOUT_IS_OUT."""
    here = {"repository": job.repository_id}
    if job.progress.alone or job.attempts or job.parent_id or tx.run(_REST, **here):
        return 0
    waiting = tx.value(_WAITING, host=job.host, priority=job.priority, **here)
    if waiting < _MANY:
        return 0
    size: int | None = tx.value(_SET_OUT, job=job.id, **here)
    return min(size, max(_SMALLEST, 4 * int(waiting))) if size else SCOUT_IS_OUT


def share(job: Job, fetching: Fetching, size: int) -> bool:
    """True if the job has been sent on, and needs no request of its own now."""
    if size == SCOUT_IS_OUT:
        raise HostBusyError("A scout is out, and may find this ID in the queue.")
    if not size:
        return False
    try:
        nodes = formats.walk(fetching.remote.log(job.revision, size).read()).nodes
    except (PassingError, PermanentError):
        nodes = []  # the ID's own request will say what is wrong
    with fetching.database.transaction(durable=False) as tx:
        changes.hold(tx, [job])
        riders = _board(tx, job, [node.sha for node in nodes])
        if riders:
            dense = riders * 10 >= len(nodes)
            size = min(size * 10, _LARGEST) if dense else max(size // 2, _SMALLEST)
        tx.run(_HIT if riders else _MISS, repository=job.repository_id, size=size)
    job.progress.alone = True
    return job.state == "waiting"


def _board(tx: Transaction, job: Job, order: list[str]) -> int:
    """Makes the listed jobs wait on pages, and returns how many."""
    if not order:
        return 0
    waiting: dict[str, list[int]] = {job.revision: []}
    for sha, id_ in tx.rows(_LISTED, repository=job.repository_id, shas=as_array(order)):
        waiting.setdefault(sha, []).append(id_)
    planned = page.plan(job, order, waiting, Progress(revision=order[0]))
    pages = [(new, new.wanted) for new in planned if new.wanted and len(new.wanted) > 1]
    for new, wanted in pages:
        new.parent_id, new.commits, new.progress.shared = None, 0, True
        (id_,) = changes.add(tx, [new])
        tx.run(_BOARD, page=id_, riders=as_json({i: sha for sha in wanted for i in waiting[sha]}))
        if job.revision in wanted:
            job.wait("fetch", blocked_by=id_)
    return sum(len(wanted) for _, wanted in pages)

"""Lets enqueued IDs share requests.

When many IDs of a repository wait, one of them lists the history below itself without files,
which is cheap, and pages are then cut to fit the waiting IDs in that listing exactly.
"""

from worker import formats
from worker.db.connection import Transaction, as_array
from worker.errors import HostBusyError, PassingError, PermanentError
from worker.jobs import log_pages, log_requests
from worker.jobs.kind import Fetching, State
from worker.ledger import changes
from worker.ledger.job import OPEN, Job
from worker.records import Node

_MANY = 8
_SMALLEST, _LARGEST = 100, 10_000
_LONGEST_REST = 256

_HERE = "repository_id = %(repository)s"

_REST = f"UPDATE ingest.sharing SET rest = rest - 1 WHERE {_HERE} AND rest > 0"

_WAITING = f"""
SELECT count(*) FILTER (WHERE kind = 'commit') FROM (
    SELECT kind FROM ingest.jobs
    WHERE state = 'queued' AND stage = 'fetch' AND host = %(host)s AND priority = %(priority)s
      AND {_HERE} AND era = %(era)s ORDER BY id LIMIT {_LARGEST // 4}) queue
"""

_TAKE_TURN = f"""
INSERT INTO ingest.sharing AS s (repository_id, job_id, size, misses, rest)
VALUES (%(repository)s, %(job)s, {_SMALLEST}, 0, 0)
ON CONFLICT (repository_id) DO UPDATE SET job_id = excluded.job_id
WHERE s.job_id = excluded.job_id
   OR (SELECT state = 'running' FROM ingest.jobs WHERE id = s.job_id) IS NOT TRUE
RETURNING size
"""

# A short ID that fits two listed commits goes alone, for the host to refuse. A command lists only
# for its own IDs. `state || stage` keeps the planner from reading the whole queue for each.
_LISTED = f"""
SELECT min(listed), id FROM unnest(%(shas)s::text[]) listed, LATERAL (
    SELECT id FROM ingest.jobs
    WHERE {OPEN} AND {_HERE} AND kind = 'commit'
      AND revision BETWEEN left(listed, 7) AND listed AND starts_with(listed, revision)
      AND state || stage = 'queuedfetch' AND parent_id IS NULL AND NOT progress ? 'alone'
      AND (%(own)s::uuid IS NULL OR submission = %(own)s)
    FOR UPDATE SKIP LOCKED) job
GROUP BY id HAVING count(*) = 1
"""

_HIT = f"UPDATE ingest.sharing SET job_id = NULL, size = %(size)s, misses = 0 WHERE {_HERE}"

_MISS = f"""
UPDATE ingest.sharing SET job_id = NULL, size = {_SMALLEST}, misses = least(misses + 1, 8),
    rest = least(4 ^ (misses + 1), {_LONGEST_REST})
WHERE {_HERE}
"""


class CommitState(State):
    alone: bool = False  # it has had its chance to share a request
    stored: list[str] = []


def take_turn(tx: Transaction, job: Job[CommitState]) -> int:
    """How many commits this job should list, or 0 to be fetched alone."""
    here = {"repository": job.repository_id}
    if job.progress.alone or job.attempts or job.parent_id or tx.run(_REST, **here):
        return 0
    waiting: int = tx.value(_WAITING, host=job.host, priority=job.priority, era=job.era, **here)
    if waiting < _MANY:
        return 0
    size: int | None = tx.value(_TAKE_TURN, job=job.id, **here)
    if size is None:
        raise HostBusyError("Another job's listing is under way, and may find this ID.")
    return min(size, max(_SMALLEST, 4 * waiting))


def share(job: Job[CommitState], fetching: Fetching, size: int) -> bool:
    """True if the job now waits on a page, and needs no request of its own."""
    with fetching.database.statements() as tx:
        size = min(size, log_requests.most(tx, fetching.settings, job.host, files=False))
        most = log_requests.most(tx, fetching.settings, job.host, files=True)
    try:
        nodes = formats.walk(fetching.remote.log(job.revision, size).read()).nodes
    except (PassingError, PermanentError):
        nodes = []  # the ID's own request will say what is wrong
    with fetching.database.transaction(durable=False) as tx:
        changes.hold(tx, [job])
        if sharers := _plan_pages(tx, job, nodes, most) if nodes else 0:
            dense = sharers * 10 >= len(nodes)
            size = min(size * 10, _LARGEST) if dense else max(size // 2, _SMALLEST)
        tx.run(_HIT if sharers else _MISS, repository=job.repository_id, size=size)
    job.progress.alone = True
    return job.state == "waiting"


def _plan_pages(tx: Transaction, job: Job[CommitState], nodes: list[Node], most: int) -> int:
    """Makes the listed jobs wait on pages, and returns how many."""
    waiting: dict[str, list[int]] = {job.revision: []}
    shas = as_array(node.sha for node in nodes)
    for sha, id_ in tx.rows(_LISTED, repository=job.repository_id, shas=shas, own=job.submission):
        waiting.setdefault(sha, []).append(id_)
    planned = log_pages.plan(
        job, nodes, waiting, log_pages.LogPageState(nodes[0].sha, shared=True), most
    )
    pages = [(new, new.wanted) for new in planned if new.wanted and len(new.wanted) > 1]
    for new, wanted in pages:
        new.parent_id = None
        (id_,) = changes.add(tx, [new])
        revisions = {waiter: sha for sha in wanted for waiter in waiting[sha]}
        changes.block(tx, revisions, id_, CommitState(alone=True))
        if job.revision in wanted:
            job.wait("fetch", blocked_by=id_)
    return sum(len(wanted) for _, wanted in pages)

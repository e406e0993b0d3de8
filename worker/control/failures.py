"""Puts failed jobs back in the queue, or gives them up."""

from collections.abc import Sequence
from pathlib import Path
from uuid import UUID

import msgspec

from worker.control import submit
from worker.db.connection import Transaction, id_array
from worker.errors import IngestError
from worker.jobs.crawl import frontier
from worker.ledger import changes, staging
from worker.ledger.job import NewJob
from worker.targets import DocumentTarget

_FAILED = """
SELECT id FROM ingest.jobs
WHERE state = 'failed' AND (%(ids)s::bigint[] IS NULL OR id = ANY (%(ids)s::bigint[]))
"""

_HOLD = """
SELECT repository_id, parent_id FROM ingest.jobs
WHERE state = 'failed' AND id = ANY (%(ids)s::bigint[]) ORDER BY id FOR UPDATE
"""

# A job with a body replays it, with no request. A crawl or range starts over, cheaply.
_REQUEUE = """
UPDATE ingest.jobs SET
    state = 'queued', attempts = 0, error = NULL, note = NULL, finished_at = NULL, added = 0,
    submission = %(submission)s, patient = %(submission)s::uuid IS NULL,
    size = CASE WHEN kind IN ('crawl', 'range') THEN 0 ELSE size END,
    commits = CASE kind WHEN 'range' THEN 0 WHEN 'crawl' THEN coalesce((
        SELECT commits FROM ingest.repository_tallies t WHERE t.repository_id = jobs.repository_id
    ), 0) ELSE commits END,
    stage = CASE WHEN kind IN ('crawl', 'range') OR size = 0 THEN 'fetch' ELSE stage END,
    progress = CASE WHEN kind IN ('crawl', 'range') THEN '{}' ELSE
        progress - '{throttles,server_errors,misses,missed_for}'::text[] END
WHERE state = 'failed' AND id = ANY (%(ids)s::bigint[])
RETURNING id, kind, repository_id, host, priority, revision, target, options, patient, size,
    parent_id, submission
"""

_RESTAGE = "UPDATE ingest.jobs SET stage = 'parse', size = %(size)s WHERE id = %(id)s"

# Not a part of a crawl: that failure is how the next crawl knows of its gap.
_FORGET = """
UPDATE ingest.jobs SET state = 'replaced'
WHERE state = 'failed' AND id = ANY (%(ids)s::bigint[]) AND parent_id IS NULL
RETURNING id
"""


def failed(tx: Transaction, ids: Sequence[int] | None) -> list[int]:
    """Those that are failures; with None, every failure."""
    return tx.column(_FAILED, ids=None if ids is None else id_array(ids))


def forget(tx: Transaction, ids: Sequence[int]) -> list[int]:
    return tx.column(_FORGET, ids=id_array(ids))


def requeue(tx: Transaction, ids: Sequence[int], submission: UUID | None) -> None:
    held = tx.rows(_HOLD, ids=id_array(ids))
    for repository_id in sorted({repository for repository, parent in held if parent}):
        frontier.keep_failures_as_gaps(tx, repository_id)
    rows = tx.records(_REQUEUE, ids=id_array(ids), submission=submission)
    jobs = {row["id"]: msgspec.convert(row, NewJob) for row in rows}
    staging.drop(tx, [id_ for id_, job in jobs.items() if not job.size])
    for id_, job in jobs.items():
        if job.kind == "document":
            _read_again(tx, id_, job)
    changes.plan_patches(tx, {id_: job for id_, job in jobs.items() if job.parent_id is None})
    submit.wake_scheduler(tx)


def _read_again(tx: Transaction, id_: int, job: NewJob) -> None:
    """The file may have been mended. If it is gone, the copy that was kept is replayed."""
    assert job.target is not None
    try:
        body = submit.document_body(DocumentTarget(Path(job.target), None))
    except IngestError as error:
        if not job.size:
            changes.fail_unclaimed(tx, id_, str(error))
        return
    staging.drop(tx, [id_])
    staging.put(tx, {id_: body})
    tx.run(_RESTAGE, id=id_, size=len(body))

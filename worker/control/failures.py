"""Puts failed jobs back in the queue, or gives them up."""

from collections.abc import Sequence
from uuid import UUID

from worker.control import leftovers
from worker.db.connection import Transaction
from worker.jobs import endings
from worker.jobs.kind import KINDS, add_follow_ups, typed
from worker.ledger import changes, failures, staging


def retry(tx: Transaction, ids: Sequence[int], submission: UUID | None) -> None:
    """A job that is retried asks again for its failed parts, so they are not retried apart."""
    failures.end_parts(tx, [job.id for job in failures.lock(tx, ids, wait=True)])
    jobs = typed(failures.lock(tx, ids, wait=True))
    for job in jobs:
        job.state, job.submission = "queued", submission
        KINDS[job.kind].restart(tx, job)
    changes.requeue(tx, jobs)
    staging.update(tx, jobs, {})
    endings.save(tx, [job for job in jobs if job.has_ended])
    add_follow_ups(
        tx, {job.id: job for job in jobs if KINDS[job.kind].targets and not job.parent_id}
    )
    changes.notify_scheduler(tx)


def forget(tx: Transaction, ids: Sequence[int]) -> list[int]:
    """Returns those that were failures. A gap that one has left stays known to the next crawl."""
    jobs = failures.lock(tx, ids, wait=True)
    found = [job.id for job in jobs]
    failures.end(tx, found, "replaced")
    leftovers.discard(tx, {job.repository_id for job in jobs})
    return found

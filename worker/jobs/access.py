"""A repository that stops being served in mid-work is one failure, not one for each commit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from worker.db.connection import Transaction
from worker.errors import DeniedError, NotFoundError, RepositoryLostError
from worker.jobs import endings
from worker.jobs.kind import KINDS, Fetching, typed
from worker.ledger import changes
from worker.ledger.job import OPEN_STATES, Job

log = structlog.get_logger()


@contextmanager
def checked_on_refusal(job: Job[Any], fetching: Fetching) -> Iterator[None]:
    """Asks whether it is only this request that is refused. A first 404 may be a replica's."""
    try:
        yield
    except (DeniedError, NotFoundError) as error:
        if isinstance(error, DeniedError) or job.retries.misses:
            _check(job, fetching)
        raise


def fail_as_one(tx: Transaction, job: Job[Any], error: RepositoryLostError) -> None:
    """Fails the job that this one is a part of, and cancels all its parts."""
    whole = _whole(tx, job)
    changes.lock(tx, [whole.id])
    changes.hold(tx, [job])
    changes.stop(tx, [whole.id], f"since the host stopped serving {job.url}.")
    (whole,) = typed(changes.read(tx, [whole.id]))
    whole.stage, whole.size = "fetch", 0
    whole.fail(str(error))
    endings.save(tx, [whole])
    log.warning("failed", error=whole.error, job=whole.id, repository=job.url, stage="fetch")


def _check(job: Job[Any], fetching: Fetching) -> None:
    if KINDS[job.kind].reports_refusals:
        return
    with fetching.database.statements() as tx:
        if _whole(tx, job).id == job.id and KINDS[job.kind].is_starting(job):
            return
    try:
        fetching.remote.probe()
    except (DeniedError, NotFoundError) as error:
        if isinstance(error, NotFoundError) and not job.retries.misses:
            raise
        raise RepositoryLostError(
            f"The host stopped serving this repository; what is stored stays. {error}"
        ) from None


def _whole(tx: Transaction, job: Job[Any]) -> Job[Any]:
    """Its highest open ancestor in the same repository, or else itself."""
    for parent in changes.read(tx, [job.parent_id]) if job.parent_id else ():
        is_open = parent.state in OPEN_STATES and not parent.has_ended
        shares_its_fate = is_open and not KINDS[parent.kind].reports_refusals
        if shares_its_fate and parent.repository_id == job.repository_id:
            return _whole(tx, parent)
    return job

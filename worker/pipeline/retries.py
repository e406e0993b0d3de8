"""What an error means for a job: wait for the host, go around, try again later, or fail."""

import random

import structlog

from worker.errors import (
    CrashError,
    HostBusyError,
    IngestError,
    NotFoundError,
    PassingError,
    ThrottledError,
)
from worker.jobs import KINDS
from worker.ledger.job import ATTEMPTS, Job
from worker.text import brief

log = structlog.get_logger()

ATTEMPTS_AT_A_TERMINAL = 4
MISSES = 3
# These two are in units of the first retry's delay, which is a second by default.
REPLICA_LAG = 45 * 60
LONGEST_DELAY = 300
THROTTLES = 400  # about a day of them


def job_context(job: Job) -> dict[str, object]:
    return {"job": job.id, "kind": job.kind, "repository": job.repository, "stage": job.stage}


def apply(job: Job, error: IngestError, unit: float) -> None:
    context = job_context(job)
    if isinstance(error, HostBusyError):
        _wait_for_host(job, error, unit)
    else:
        job.attempts += 1
        job.error = brief(str(error))
        if KINDS[job.kind].recover(job, error):
            job.size = 0
        elif (delay := _delay(job, error)) is None:
            job.fail(str(error))
        elif isinstance(error, CrashError):
            job.go_to(job.stage)
        else:
            job.size = 0
            job.go_to("fetch", delay=delay * unit)
    if job.state == "failed":
        log.warning("failed", error=job.error, attempts=job.attempts, **context)
    elif type(error) is not HostBusyError:
        log.info("setback", error=brief(str(error)), attempts=job.attempts, **context)


def _wait_for_host(job: Job, error: HostBusyError, unit: float) -> None:
    if not isinstance(error, ThrottledError):
        return job.go_to("fetch")
    job.progress.throttles += 1
    throttles = job.progress.throttles
    if throttles >= THROTTLES:
        return job.fail(f"{error} It has done so {throttles} times. Lower the rate, then retry.")
    # One URL that is always refused must not keep its whole host paused.
    return job.go_to("fetch", delay=_backoff(throttles - 2) * unit if throttles > 2 else 0)


def _delay(job: Job, error: IngestError) -> float | None:
    """None if the job has no attempt left."""
    progress = job.progress
    if isinstance(error, CrashError):
        return 0 if job.attempts - progress.misses < ATTEMPTS else None
    if job.kind == "document":  # its bytes will not change
        return None
    asked_for = job.parent_id is None and job.kind != "page" and progress.step == "start"
    if isinstance(error, NotFoundError):
        lagging = job.patient and asked_for and job.kind in ("commit", "range")
        progress.misses += 1
        if progress.missed_for >= REPLICA_LAG if lagging else progress.misses >= MISSES:
            return None
        delay = _backoff(progress.misses)
        progress.missed_for += delay
        return delay
    if isinstance(error, PassingError):
        allowed = ATTEMPTS_AT_A_TERMINAL if asked_for and not job.patient else ATTEMPTS
    else:
        # An answer that cannot be parsed is fetched once more: it may be a replay, or a fluke.
        allowed = 2 if job.stage == "parse" else 1
    attempts = job.attempts - progress.misses
    return _backoff(attempts) if attempts < allowed else None


def _backoff(attempt: int) -> float:
    return min(2.0 ** min(attempt - 1, 20), LONGEST_DELAY) * random.uniform(0.75, 1)

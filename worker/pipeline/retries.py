"""What an error means for a job: wait for the host, go around, try again later, or fail."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import redis
import structlog

from worker.db.connection import OUTAGES, Transaction
from worker.errors import (
    BusyError,
    CrashError,
    HostBusyError,
    IngestError,
    NotFoundError,
    OverdueError,
    PassingError,
    PermanentError,
    ThrottledError,
)
from worker.jobs import endings
from worker.jobs.kind import KINDS, typed
from worker.ledger.changes import LeaseLostError
from worker.ledger.job import ATTEMPTS, ATTEMPTS_AT_A_TERMINAL, MISSES, Job
from worker.settings import Settings
from worker.text import brief, first_line

log = structlog.get_logger()

# These two are in units of the first retry's delay, which is a second by default.
REPLICA_LAG = 45 * 60
LONGEST_DELAY = 300
THROTTLES = 400  # about a day of them
_OVERRUNS = 3  # few, since each holds a process for the whole of a step's time limit

# SQLSTATEs. psycopg files many more with the outages, though one job alone may cause them.
_POSTGRES_IS_DOWN = ("08", "57P", "53300", "25006", "25P03")
_POSTGRES_IS_BUSY = ("40", "53100", "55P03", "58")  # a deadlock, a full disk, a lock, I/O
_OUTAGES = (*OUTAGES, redis.RedisError, LeaseLostError)


def job_context(job: Job[Any]) -> dict[str, object]:
    return {"job": job.id, "kind": job.kind, "repository": job.repository, "stage": job.stage}


@contextmanager
def guard(job: Job[Any], settings: Settings) -> Iterator[None]:
    try:
        yield
    except (HostBusyError, PassingError, PermanentError) as error:
        apply(job, error, settings.retry_seconds)


def blame(error: Exception) -> IngestError | None:
    """What an error that no stage caught means for its jobs. None if they had no part in it."""
    code = (error.sqlstate or "") if isinstance(error, psycopg.Error) else ""
    if code.startswith(_POSTGRES_IS_BUSY):
        return BusyError(f"Postgres could not take it: {first_line(error)}. Look in its log.")
    if code.startswith(_POSTGRES_IS_DOWN) if code else isinstance(error, _OUTAGES):
        return None
    if isinstance(error, PermanentError):
        return error
    return CrashError(
        f"Unforeseen {type(error).__name__}: {first_line(error)}. See the worker's log."
    )


def charge(tx: Transaction, jobs: list[Job[Any]], cause: IngestError, settings: Settings) -> None:
    """For jobs whose step came to no end."""
    for job in typed(jobs):
        apply(job, cause, settings.retry_seconds)
    if jobs:
        endings.save(tx, jobs)


def apply(job: Job[Any], error: IngestError, unit: float) -> None:
    context = job_context(job)
    if isinstance(error, HostBusyError | BusyError):
        _wait(job, error, unit)
    else:
        job.attempts += 1
        job.error = brief(str(error))
        if KINDS[job.kind].recover(job, error):
            job.size = 0
        elif (delay := _delay(job, error)) is None:
            job.fail(str(error))
        elif isinstance(error, CrashError):
            job.go_to(job.stage, delay=delay * unit)
        else:
            job.size = 0
            job.go_to("fetch", delay=delay * unit)
    if job.state == "failed":
        log.warning("failed", error=job.error, attempts=job.attempts, **context)
    elif type(error) is not HostBusyError:
        log.info("setback", error=brief(str(error)), attempts=job.attempts, **context)


def _wait(job: Job[Any], error: HostBusyError | BusyError, unit: float) -> None:
    if type(error) is HostBusyError:
        return job.go_to(job.stage)
    job.error = brief(str(error))
    job.retries.throttles += 1
    throttles = job.retries.throttles
    if throttles >= THROTTLES:
        advice = " Lower the rate, then retry." * isinstance(error, ThrottledError)
        return job.fail(f"{error} It has done so {throttles} times.{advice}")
    # One job that is always refused must not keep its host paused, or hold up those behind it.
    job.go_to(job.stage, delay=_backoff(throttles - 2) * unit if throttles > 2 else 0)
    if isinstance(error, ThrottledError):  # the pause holds it back anyway; this tells until when
        job.delay = max(job.delay, error.pause)
    return None


def _delay(job: Job[Any], error: IngestError) -> float | None:
    """None if the job has no attempt left."""
    kind, retries = KINDS[job.kind], job.retries
    attempts = job.attempts - retries.misses
    if isinstance(error, CrashError):
        # The first may have been the fault of another job in its batch.
        allowed = _OVERRUNS if isinstance(error, OverdueError) else ATTEMPTS
        return _backoff(attempts - 1) * (attempts > 1) if attempts < allowed else None
    if not kind.refetchable:
        return None
    asked_for = job.parent_id is None and kind.is_starting(job)
    if isinstance(error, NotFoundError):
        lagging = job.background and asked_for and kind.waits_for_replicas
        retries.misses += 1
        if retries.missed_for >= REPLICA_LAG if lagging else retries.misses >= MISSES:
            return None
        delay = _backoff(retries.misses)
        retries.missed_for += delay
        return delay
    if isinstance(error, PassingError):
        allowed = ATTEMPTS_AT_A_TERMINAL if asked_for and not job.background else ATTEMPTS
    else:
        # An answer that cannot be parsed is fetched once more: it may be a replay, or a fluke.
        allowed = 2 if job.stage == "parse" else 1
    return _backoff(attempts) if attempts < allowed else None


def _backoff(attempt: int) -> float:
    return min(2.0 ** min(attempt - 1, 20), LONGEST_DELAY) * random.uniform(0.75, 1)

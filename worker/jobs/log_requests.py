"""Asking for a log, in the size that its host can answer.

Gitiles builds a whole page before it sends a byte, so a proxy's time limit shows as a failure of
large requests only. A small request tells that from an outage.
"""

from collections.abc import Sequence
from typing import TypeVar

from worker.db.connection import Transaction
from worker.errors import (
    GarbledError,
    GatewayError,
    HostError,
    PassingError,
    ThrottledError,
    TooSlowError,
    UnavailableError,
    UnreachableError,
)
from worker.formats.answers import Body
from worker.jobs import revisions
from worker.jobs.kind import Fetching, State
from worker.ledger.job import Job
from worker.settings import Settings

LONGEST = 10_000  # Gitiles' own limit
_SMALLEST = 10  # that is remembered; a request that fails below it is split by itself
_LARGE = 100

# What is too long without files is too long with them.
_REMEMBERED = """
SELECT min(size) FROM ingest.log_sizes WHERE host = %(host)s AND with_files <= %(files)s
"""
_SHRINK = """
INSERT INTO ingest.log_sizes AS s VALUES (%(host)s, %(files)s, %(size)s)
ON CONFLICT (host, with_files) DO UPDATE SET size = least(s.size, excluded.size)
"""
_GROW = f"""
UPDATE ingest.log_sizes SET size = size + greatest(size / 100, 1)
WHERE host = %(host)s AND with_files = %(files)s AND size < least(2 * %(size)s, {LONGEST})
"""


class LogRequest(State):
    """+log/BASE..REVISION?s=START&n=SIZE"""

    revision: str | None = None
    base: str | None = None
    start: str | None = None
    size: int = 0
    broke: bool = False  # it may have been too large, which the host's pause left open


R = TypeVar("R", bound=LogRequest)


def most(tx: Transaction, settings: Settings, host: str, *, files: bool) -> int:
    remembered: int | None = tx.value(_REMEMBERED, host=host, files=files)
    return min(settings.page_size * (1 if files else 10), remembered or LONGEST, LONGEST)


def ask(
    job: Job[R],
    fetching: Fetching,
    *,
    files: bool,
    revision: str | None = None,
    wanted: Sequence[str] = (),
) -> Body:
    """May ask for less than the request says. Raises TooSlowError if even that was too much."""
    request = job.progress
    if request.broke:
        _blame_the_size(job, fetching, files, f"{job.host} answered 503")
    with fetching.database.statements() as tx:
        allowed = most(tx, fetching.settings, job.host, files=files)
    request.size = min(request.size, allowed)
    revision = revision or request.revision
    assert revision is not None
    try:
        body = fetching.remote.log(
            revision,
            request.size,
            base=request.base,
            start=request.start,
            files=files,
            wanted=wanted,
        )
    except HostError as error:
        raise revisions.blame(fetching.remote, error) from None
    except UnavailableError:
        request.broke = request.size > 1
        raise
    except (GatewayError, UnreachableError, GarbledError, TooSlowError) as error:
        if request.size > 1:
            _blame_the_size(job, fetching, files, str(error).partition(". ")[0].rstrip("."))
        raise
    if 2 * request.size > allowed:
        with fetching.database.statements() as tx:
            tx.run(_GROW, host=job.host, files=files, size=request.size)
    return body


def _blame_the_size(job: Job[R], fetching: Fetching, files: bool, cause: str) -> None:
    """Raises TooSlowError, unless a small request fails too: then it raises that failure."""
    request, size = job.progress, job.progress.size
    with fetching.database.statements() as tx:
        allowed = most(tx, fetching.settings, job.host, files=files)
    if size <= allowed:  # else another job has just found out
        try:
            fetching.remote.probe()
        except (PassingError, ThrottledError):
            request.broke = False
            raise
        if size > min(_LARGE, allowed // 2):
            with fetching.database.statements() as tx:
                tx.run(_SHRINK, host=job.host, files=files, size=max(size // 2, _SMALLEST))
    request.broke = False
    raise TooSlowError(f"{cause} for a log of {size:,} commits, so they are asked for in parts.")

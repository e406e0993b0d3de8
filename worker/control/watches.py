"""Scheduled crawls."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from cronsim import CronSim, CronSimError
from sqlalchemy import delete, func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import OperationalError

from models.crawl import Watch
from worker.control.submit import submit
from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.ledger import changes
from worker.ledger.job import OPEN, Options
from worker.targets import IndexTarget, RepositoryTarget

STARTED_AT_ONCE = 200
_WHEN_BLOCKED = timedelta(seconds=5)

_RECORD_ENDINGS = f"""
WITH ended AS (
    SELECT w.id, j.error, j.finished_at FROM ingest.watches w
    LEFT JOIN LATERAL (SELECT * FROM ingest.jobs WHERE id = w.job_id OFFSET 0) j ON true
    WHERE w.job_id IS NOT NULL AND ({OPEN}) IS NOT TRUE FOR UPDATE OF w SKIP LOCKED
)
UPDATE ingest.watches w SET job_id = NULL, last_error = ended.error,
    last_success_at = coalesce(CASE WHEN ended.error IS NULL THEN finished_at END, last_success_at)
FROM ended WHERE w.id = ended.id
"""

_LISTING = """
SELECT url, all_repos, options, extract(epoch FROM every)::float8 AS every_seconds, cron,
       job_id IS NOT NULL AS running, last_success_at, next_run_at, last_error
FROM ingest.watches ORDER BY url
"""


def add(
    tx: Transaction, url: str, options: Options, *, all_repos: bool, schedule: timedelta | str
) -> None:
    """Replaces any watch of that URL. The first crawl is due at once."""
    cron = schedule if isinstance(schedule, str) else None
    if cron is not None:
        _next_by_cron(cron, datetime.now(UTC))
    values = {
        "all_repos": all_repos,
        "options": msgspec.to_builtins(options),
        "every": None if cron else schedule,
        "cron": cron,
        "next_run_at": func.now(),
    }
    new = insert(Watch).values(url=url, **values)
    tx.execute(new.on_conflict_do_update(index_elements=[Watch.url], set_=values))
    changes.notify_scheduler(tx)


def remove(tx: Transaction, url: str) -> bool:
    return tx.execute(delete(Watch).where(Watch.url == url)).rowcount > 0


def listing(tx: Transaction) -> list[dict[str, Any]]:
    return tx.records(_LISTING)


def run(tx: Transaction) -> bool:
    """Starts the crawls that are due. True if there may be more."""
    tx.run(_RECORD_ENDINGS)
    # The row locks make two schedulers start a crawl once; a run under way holds the next.
    due = (
        select(Watch.id, Watch.url, Watch.all_repos, Watch.options, Watch.every, Watch.cron)
        .where(Watch.next_run_at <= func.now(), Watch.job_id.is_(None))
        .order_by(Watch.next_run_at)
        .limit(STARTED_AT_ONCE)
        .with_for_update(skip_locked=True)
    )
    watches = tx.execute(due).all()
    for id_, url, all_repos, options, every, cron in watches:
        target = IndexTarget(url) if all_repos else RepositoryTarget(url)
        # Counted from now, so that missed runs collapse into this one.
        following = _next_by_cron(cron, tx.value("SELECT now()")) if cron else func.now() + every
        try:
            with tx.driver.transaction():
                job_id: int | None = submit(tx, [target], msgspec.convert(options, Options))[0]
        except OperationalError:  # someone's open transaction is adding the same repository
            job_id, following = None, func.now() + _WHEN_BLOCKED
        tx.execute(
            update(Watch).where(Watch.id == id_).values(job_id=job_id, next_run_at=following)
        )
    return len(watches) == STARTED_AT_ONCE


def _next_by_cron(expression: str, after: datetime) -> datetime:
    try:
        return next(CronSim(expression, after.astimezone(UTC)))
    except (CronSimError, StopIteration) as error:
        raise UsageError(
            f"--cron {expression!r}: {str(error) or 'it never comes due'}. "
            "Give five fields, in UTC, such as '*/10 * * * *'."
        ) from None

"""Scheduled crawls."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from cronsim import CronSim, CronSimError
from psycopg.errors import LockNotAvailable

from worker.control.submit import submit
from worker.db import exclusions, repositories, sources
from worker.db.connection import Transaction, as_json
from worker.errors import UsageError
from worker.ledger import changes
from worker.ledger.cancelling import Work
from worker.ledger.job import OPEN, Options
from worker.targets import IndexTarget, RepositoryTarget

STARTED_AT_ONCE = 200
_WHEN_BLOCKED = timedelta(seconds=5)

_ADD = """
INSERT INTO ingest.watches (url, all_repos, options, every, cron, next_run_at)
VALUES (%(url)s, %(all_repos)s, %(options)s, %(every)s, %(cron)s, now())
ON CONFLICT (url) DO UPDATE SET all_repos = excluded.all_repos, options = excluded.options,
    every = excluded.every, cron = excluded.cron, next_run_at = now()
"""
_REMOVE = "DELETE FROM ingest.watches WHERE url = %(url)s"
_RENAME = "UPDATE ingest.watches SET url = %(new)s WHERE url = %(old)s"
_POSTPONE = "UPDATE ingest.watches SET next_run_at = %(next)s WHERE id = %(id)s"
_STARTED = "UPDATE ingest.watches SET job_id = %(job)s, next_run_at = %(next)s WHERE id = %(id)s"

_ALL = "SELECT * FROM ingest.watches"
# The row locks make two schedulers start a crawl once; a run under way holds the next.
_DUE = f"""
{_ALL} WHERE next_run_at <= now() AND job_id IS NULL
ORDER BY next_run_at LIMIT {STARTED_AT_ONCE} FOR UPDATE SKIP LOCKED
"""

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
_RUNNING = """
SELECT * FROM ingest.watches
WHERE job_id IN (SELECT coalesce(root_id, id) FROM ingest.jobs WHERE id = ANY (ARRAY({})))
   OR url IN (SELECT root.target FROM ingest.jobs j JOIN ingest.jobs root ON root.id = j.root_id
              WHERE all_repos AND j.id = ANY (ARRAY({})))
ORDER BY id
"""
_OF_HOSTS = f"{_ALL} WHERE all_repos AND starts_with(%(url)s, url || '/') ORDER BY length(url) DESC"
_OWN = "FROM ingest.watches WHERE url = %(url)s AND NOT all_repos"
_COPY = """
INSERT INTO ingest.watches (url, all_repos, options, every, cron, next_run_at)
SELECT %(new)s, false, options - 'exclude', every, cron, next_run_at
FROM ingest.watches WHERE url = %(host)s ON CONFLICT DO NOTHING
"""


class Watch(msgspec.Struct, frozen=True):
    id: int
    url: str
    all_repos: bool
    options: Options
    every: timedelta | None
    cron: str | None
    created_at: datetime
    last_success_at: datetime | None

    @property
    def target(self) -> IndexTarget | RepositoryTarget:
        return IndexTarget(self.url) if self.all_repos else RepositoryTarget(self.url)

    def lets_in(self, url: str) -> bool:
        """Whether it is of a whole host or prefix, and its globs leave this repository in."""
        return self.all_repos and exclusions.covers(self.url, url, self.options.exclude)

    def next_after(self, time: datetime) -> datetime:
        return time + self.every if self.every else _next_by_cron(self.cron or "", time)


def read(tx: Transaction, query: str = f"{_ALL} ORDER BY url", **parameters: object) -> list[Watch]:
    return msgspec.convert(tx.records(query, **parameters), list[Watch])


def add(
    tx: Transaction, url: str, options: Options, *, all_repos: bool, schedule: timedelta | str
) -> None:
    """Replaces any watch of that URL. The first crawl is due at once."""
    cron = schedule if isinstance(schedule, str) else None
    if cron is not None:
        _next_by_cron(cron, datetime.now(UTC))
    every = None if cron else schedule
    if options.via and not all_repos:
        sources.force(tx, repositories.ensure(tx, [url]).values(), options.via)
        options = options.for_repositories()
    tx.run(_ADD, url=url, all_repos=all_repos, options=as_json(options), every=every, cron=cron)
    changes.notify_scheduler(tx)


def remove(tx: Transaction, url: str) -> bool:
    return tx.run(_REMOVE, url=url) > 0


def remove_own(tx: Transaction, url: str) -> bool:
    """A repository's, and not that of a prefix with the same URL."""
    return tx.run(f"DELETE {_OWN}", url=url) > 0


def has_own(tx: Transaction, url: str) -> bool:
    return bool(tx.value(f"SELECT true {_OWN}", url=url))


def of_host(tx: Transaction, url: str) -> str | None:
    """The URL of the nearest watch with --all-repos whose globs let this repository in."""
    return next((host.url for host in read(tx, _OF_HOSTS, url=url) if host.lets_in(url)), None)


def covering(tx: Transaction, url: str) -> str | None:
    """The URL of the watch that keeps this repository current."""
    if has_own(tx, url):
        return url
    return None if exclusions.removed(tx, [url]) else of_host(tx, url)


def rename(tx: Transaction, old: str, new: str, host: str | None) -> None:
    """`host` is the watch of a host that covered it. One that `new` has already stays."""
    if has_own(tx, new):
        remove_own(tx, old)
    elif has_own(tx, old):
        tx.run(_RENAME, old=old, new=new)
    elif host and not of_host(tx, new):
        tx.run(_COPY, new=new, host=host)


def running(tx: Transaction, work: Work) -> list[Watch]:
    """Those that have started some of this work."""
    return read(tx, _RUNNING.format(work.query, work.query), value=work.value)


def postpone(tx: Transaction, work: Work) -> None:
    """One whose run has outlasted its interval would start again as soon as that is cancelled."""
    for watch in running(tx, work):
        tx.run(_POSTPONE, id=watch.id, next=watch.next_after(tx.value("SELECT now()")))


def listing(tx: Transaction) -> list[dict[str, Any]]:
    return tx.records(_LISTING)


def run(tx: Transaction) -> bool:
    """Starts the crawls that are due. True if there may be more."""
    tx.run(_RECORD_ENDINGS)
    watches = read(tx, _DUE)
    for watch in watches:
        now = tx.value("SELECT now()")
        following = watch.next_after(now)  # so that missed runs collapse into one
        try:
            with tx.driver.transaction():
                job_id: int | None = submit(tx, [watch.target], watch.options)[0]
        except LockNotAvailable:  # someone's open transaction is adding the same repository
            job_id, following = None, now + _WHEN_BLOCKED
        tx.run(_STARTED, id=watch.id, job=job_id, next=following)
    return len(watches) == STARTED_AT_ONCE


def _next_by_cron(expression: str, after: datetime) -> datetime:
    try:
        return next(CronSim(expression, after.astimezone(UTC)))
    except (CronSimError, StopIteration) as error:
        raise UsageError(
            f"--cron {expression!r}: {str(error) or 'it never comes due'}. "
            "Give five fields, in UTC, such as '*/10 * * * *'."
        ) from None

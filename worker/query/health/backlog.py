"""The work that is open or has failed, the processes that do it, and why it is not moving."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import redis

from worker.db import messages, patches
from worker.db.connection import Transaction
from worker.ledger.job import LIVE, OPEN_STATES, STAGES, Stage
from worker.query import troubles
from worker.query.troubles import Trouble
from worker.settings import PREFIX, Settings
from worker.sources import ratelimit
from worker.text import count, span

# Every role may see these IDs, but `xact_start` only of its own sessions. Vacuum holds nothing.
# A transaction that has written counts in any database, since each new snapshot reaches back to
# it. For that reason too it goes before the snapshots of its age.
_OLDEST = """
WITH sessions AS (
    SELECT *, concat('session ', pid, ' of ' || usename,
                     ' (' || nullif(application_name, '') || ')') AS name
    FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
), holders (id, has_written, since, name) AS (
    SELECT backend_xid, true, xact_start, name FROM sessions
    UNION ALL
    SELECT backend_xmin, false, xact_start, name FROM sessions WHERE datname = current_database()
    UNION ALL
    SELECT backend_xmin, false, NULL, 'the replica ' || application_name FROM pg_stat_replication
    UNION ALL
    SELECT xmin, false, NULL, 'the replication slot ' || slot_name FROM pg_replication_slots
    UNION ALL
    SELECT transaction, true, prepared, 'the prepared transaction ' || gid FROM pg_prepared_xacts
)
SELECT name, greatest(age(id), 0), extract(epoch FROM now() - since)::float8
FROM holders WHERE id IS NOT NULL ORDER BY age(id) DESC, has_written DESC, since LIMIT 1
"""

# It looks back from now, since the age of a much older mark may have wrapped around.
_SINCE_FIRST_MARK_AFTER = """
SELECT extract(epoch FROM now() - min(at))::float8 FROM ingest.time_marks WHERE at > coalesce(
    (SELECT max(at) FROM ingest.time_marks WHERE age(xmin) > %(transactions)s), '-infinity')
"""

STATES = (*OPEN_STATES, "failed")
ROLES = (*STAGES, "scheduler", "dispatcher")

# A job's age counts from when its present step came due, so a long crawl that moves is young.
_AGE = "greatest(extract(epoch FROM now() - min(coalesce(run_at, created_at))), 0)::float8"

# Only the first of these can be millions of rows, and it is spared the cost of grouping them.
_JOBS = f"""
SELECT 'fetch', 'queued', count(*), {_AGE} FROM ingest.jobs
WHERE state = 'queued' AND stage = 'fetch' AND {LIVE}
UNION ALL
SELECT stage, state, count(*), {_AGE} FROM ingest.jobs
WHERE (state = 'queued' AND stage <> 'fetch' AND {LIVE}) OR (state = 'running' AND {LIVE})
   OR (state = 'delayed' AND {LIVE}) OR state = 'waiting' OR state = 'failed'
GROUP BY stage, state
"""

_PROCESSES = "SELECT unnest(roles) FROM ingest.processes WHERE expires_at > now()"
_WATCHES = "SELECT count(*) FROM ingest.watches"
_COMMITS = "SELECT coalesce((SELECT commits FROM ingest.feed_counter), 0)"

_THROTTLING = ("429", "503")

_NOTABLE_WAIT_SECONDS = 5
_OLD_SNAPSHOT_SECONDS = 3600  # as in deploy/alerts.yml


@dataclass(frozen=True)
class OldestSnapshot:
    holder: str | None = None
    transactions: int = 0
    seconds: float = 0  # at least


def oldest_snapshot(tx: Transaction) -> OldestSnapshot:
    for holder, transactions, open_seconds in tx.rows(_OLDEST):
        marked_seconds = tx.value(_SINCE_FIRST_MARK_AFTER, transactions=transactions)
        return OldestSnapshot(holder, transactions, max(open_seconds or 0, marked_seconds or 0, 0))
    return OldestSnapshot()


@dataclass
class StageBacklog:
    name: Stage
    workers: int
    jobs: Counter[str] = field(default_factory=Counter)  # by state
    oldest_seconds: dict[str, float] = field(default_factory=dict)  # by state

    @property
    def pending(self) -> int:
        """All that is open but in no worker's hands."""
        return self.jobs["queued"] + self.jobs["delayed"] + self.jobs["waiting"]


@dataclass(frozen=True)
class Backlog:
    stages: list[StageBacklog]
    processes: Counter[str]  # by role
    watches: int
    commits: int
    rederive_due: bool = False
    troubles: Sequence[Trouble] = ()
    missing_patches: int = 0
    oldest_snapshot: OldestSnapshot = field(default_factory=OldestSnapshot)

    @property
    def pending(self) -> int:
        return sum(stage.pending for stage in self.stages)

    @property
    def running(self) -> int:
        return sum(stage.jobs["running"] for stage in self.stages)

    @property
    def failed(self) -> int:
        return sum(stage.jobs["failed"] for stage in self.stages)


def read(tx: Transaction) -> Backlog:
    processes = Counter(tx.column(_PROCESSES))
    stages = {name: StageBacklog(name, processes[name]) for name in STAGES}
    for name, state, jobs, age in tx.rows(_JOBS):
        if jobs:
            stages[name].jobs[state] = jobs
            stages[name].oldest_seconds[state] = age
    watches, commits = tx.value(_WATCHES), tx.value(_COMMITS)
    return Backlog(
        list(stages.values()),
        processes,
        watches,
        commits,
        messages.is_due(tx),
        troubles.read(tx),
        patches.count_refused(tx, None),
        oldest_snapshot(tx),
    )


@dataclass(frozen=True)
class Host:
    name: str
    requests: dict[str, int]  # by status, or "error" for no answer
    wait_seconds: float

    @property
    def throttled(self) -> int:
        return sum(self.requests.get(status, 0) for status in _THROTTLING)


def read_hosts(client: redis.Redis, settings: Settings) -> list[Host] | None:
    """None if Redis is down, which must not hide what Postgres has to say."""
    limiter = ratelimit.RateLimiter(client, settings)
    requests: dict[str, dict[str, int]] = {}
    try:
        for (name, status), number in sorted(ratelimit.request_counts(client).items()):
            requests.setdefault(name, {})[status] = number
        return [Host(name, answers, limiter.wait_for(name)) for name, answers in requests.items()]
    except redis.RedisError:
        return None


def problems(backlog: Backlog, hosts: list[Host] | None) -> list[str]:
    return list(_problems(backlog, hosts))


def _problems(backlog: Backlog, hosts: list[Host] | None) -> Iterator[str]:
    if hosts is None:
        yield (
            "Redis does not answer, so no worker is woken; the work stays queued. "
            f"Check that it runs, and {PREFIX}REDIS_URL."
        )
    for stage in backlog.stages:
        # A job that is "running" with no live worker was left by one that died.
        if (jobs := stage.pending + stage.jobs["running"]) and not stage.workers:
            yield (
                f"No worker serves the {stage.name} queue, which has {count(jobs, 'job')} waiting. "
                + _remedy(backlog, f"worker --queues {stage.name}")
            )
    if not backlog.processes["scheduler"]:
        remedy = _remedy(backlog, "scheduler")
        # A running `ingest` hands out work as a scheduler does, but starts no watch.
        if (backlog.pending or backlog.running) and not backlog.processes["dispatcher"]:
            yield f"No scheduler runs, so waiting work is not handed out. {remedy}"
        elif backlog.watches:
            yield f"No scheduler runs, so watches are not crawled. {remedy}"
    yield from map(str, backlog.troubles)
    for host in hosts or ():
        if host.throttled and host.wait_seconds > _NOTABLE_WAIT_SECONDS:
            yield (
                f"{host.name} has throttled requests, and is left alone for another "
                f"{span(host.wait_seconds)}. If that recurs, lower its rate in {PREFIX}HOST_RATES."
            )
    if (oldest := backlog.oldest_snapshot).seconds > _OLD_SNAPSHOT_SECONDS:
        yield (
            f"A snapshot that is {span(oldest.seconds)} old is held by {oldest.holder}, so "
            "Postgres cannot remove dead rows, and the tables grow. End it, or run long queries "
            "on a replica without hot_standby_feedback."
        )


def _remedy(backlog: Backlog, part: str) -> str:
    """With nothing running, one part alone would only move the work to the next missing one."""
    running = backlog.processes["scheduler"] or any(stage.workers for stage in backlog.stages)
    return f"Run: gitiles-ingest {part if running else 'up'}"

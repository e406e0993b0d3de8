"""The work that is open or has failed, and the processes that are there to do it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from worker.db import messages, patches
from worker.db.connection import Transaction
from worker.ledger.job import LIVE, OPEN_STATES, STAGES, Stage
from worker.query import troubles
from worker.query.health import oldest_snapshot
from worker.query.health.oldest_snapshot import OldestSnapshot
from worker.query.troubles import Trouble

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
        oldest_snapshot.read(tx),
    )

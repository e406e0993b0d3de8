"""What work costs Postgres, in buffers, which neither load nor chance disturbs."""

import json
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager

from models import Base
from tests.support.cluster import Cluster
from worker.control.submit import submit
from worker.db.connection import Transaction
from worker.ledger import claims, upkeep
from worker.ledger.job import STAGES, Options
from worker.pipeline.runner import Runner
from worker.pipeline.scheduler import Scheduler
from worker.sources.client import Client
from worker.sources.ratelimit import RateLimiter
from worker.targets import parse_target

_BUFFERS = """
SELECT sum(pg_stat_get_blocks_fetched(oid))::bigint FROM pg_class
WHERE relnamespace = 'ingest'::regnamespace
"""
_SHOW_PLANS = """
LOAD 'auto_explain'; SET LOCAL auto_explain.log_min_duration = 0;
SET LOCAL auto_explain.log_analyze = on; SET LOCAL auto_explain.log_timing = off;
SET LOCAL auto_explain.log_nested_statements = on; SET LOCAL auto_explain.log_format = json;
SET LOCAL auto_explain.log_level = notice
"""


def rows_handled(cluster: Cluster, query: str, *parameters: object) -> int:
    """By every step of every plan, also inside functions. A loop over a CTE reads no buffer."""
    plans = []
    with cluster.connect(autocommit=False) as connection:
        connection.add_notice_handler(lambda notice: plans.append(notice.message_primary))
        connection.execute(_SHOW_PLANS)
        connection.execute(query, parameters)
    return round(sum(_rows(json.loads(plan.partition("plan:")[2])["Plan"]) for plan in plans))


def _rows(step: dict) -> float:
    own = step["Actual Rows"] + sum(step[key] for key in step if key.startswith("Rows Removed"))
    return own * step["Actual Loops"] + sum(map(_rows, step.get("Plans", ())))


class Meter:
    """A worker and a scheduler that take turns in this process, on one connection."""

    def __init__(self, cluster: Cluster, stack: ExitStack) -> None:
        self.cluster = cluster
        settings = cluster.settings
        self.scheduler = Scheduler(settings, run_watches=True)
        self.database = stack.enter_context(closing(self.scheduler.lease.database))
        client = Client(settings, RateLimiter(cluster.redis.client, settings))
        stack.callback(client.close)
        self._runner = Runner(settings, self.scheduler.lease, client, lambda _: None, stages=STAGES)
        # Autovacuum's buffers would count too. So the statistics stay those of empty tables.
        tables = Base.metadata.sorted_tables
        cluster.rows(";".join(f"ALTER TABLE {t} SET (autovacuum_enabled = off)" for t in tables))

    def buffers(self, work: Callable[[], object]) -> int:
        before = self._total()
        work()
        return self._total() - before

    def ask(self, question: Callable[[Transaction], object]) -> object:
        with self.database.transaction() as tx:
            return question(tx)

    def ingest(self, url: str, **options: object) -> None:
        self.ask(lambda tx: submit(tx, parse_target(url), Options(**options)))
        self.work()

    def work(self, until: Callable[[], object] = lambda: False) -> None:
        while not until() and (stages := self.ask(claims.stages_with_work)):
            self._runner.run_batch(max(stages, key=STAGES.index), call_for_help=False)

    def chores(self) -> None:
        """Each of the scheduler's, once, but for the hourly one."""
        for chore in self.scheduler.chores:
            if chore is not upkeep.prune:
                self.ask(chore)

    def _total(self) -> int:
        self.ask(lambda tx: tx.run("SELECT pg_stat_force_next_flush()"))
        return self.ask(lambda tx: tx.value(_BUFFERS))


@contextmanager
def metered(postgres):
    with postgres.cluster() as cluster, ExitStack() as stack:
        yield Meter(cluster, stack)

"""Ingests a workload once in peace, and then under faults, and compares."""

import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from tests.support.cluster import OPEN, PATIENCE, Cluster
from tests.support.gitiles import Gitiles
from tests.support.pgbouncer import behind_pgbouncer
from tests.support.postgres import Postgres
from tests.system.chaos import checks
from tests.system.chaos.faults import LEASE_SECONDS, Saboteur
from tests.system.chaos.workload import Workload

_IN_FLIGHT = (
    f"SELECT count(*), count(*) FILTER (WHERE kind = 'crawl') FROM ingest.jobs WHERE {OPEN}"
)
_PROGRESS = "SELECT count(finished_at) FROM ingest.jobs"


@dataclass(frozen=True)
class Report:
    faults: int
    during_the_crawl: int
    lost: Counter  # rows, by view
    doubled: Counter  # or any other row that a clean run does not have
    stuck: list[tuple]
    partial: set[str]  # commits that a reader saw without all their files
    seen: int
    last_words: dict[str, list[str]]  # of each command, to tell why jobs are stuck

    @property
    def harm(self) -> dict[str, int]:
        return {
            "lost": self.lost.total(),
            "doubled": self.doubled.total(),
            "stuck": len(self.stuck),
            "partial": len(self.partial),
        }


class Chaos:
    def __init__(self, postgres: Postgres, host: Gitiles, workload: Workload):
        self._postgres, self._host, self._workload = postgres, host, workload
        with postgres.cluster() as clean:
            clean.start_pipeline(concurrency=4)
            clean.ingest(workload.crawled, *workload.ids, *workload.clones)
            assert checks.left_over(clean) == []
            self._clean, self._files = checks.snapshot(clean), checks.file_counts(clean)

    def run(
        self,
        seed: int,
        *,
        only: Sequence[str] = (),
        broken: str | None = None,
        pgbouncer: bool = False,
        patience: float = PATIENCE,
    ) -> Report:
        """Every fault once, in an order that the seed decides."""
        chance = random.Random(seed)
        with (
            self._postgres.cluster() as cluster,
            behind_pgbouncer(cluster) if pgbouncer else nullcontext() as pooler,
        ):
            cluster.set(LEASE_SECONDS=LEASE_SECONDS, REQUEST_SECONDS=10, RETRY_SECONDS=0.1)
            if broken:
                cluster.command = [sys.executable, "-m", "tests.system.chaos.broken", broken]
            (reader := checks.Reader(cluster, self._files)).start()
            saboteur = Saboteur(self._postgres, cluster, self._host, chance, pooler)
            faults = list(only) or chance.sample(list(saboteur.faults), len(saboteur.faults))
            asked, during_the_crawl = len(self._host.requests), 0
            cluster.enqueue(self._workload.crawled)
            while len(self._host.requests) == asked:
                time.sleep(0.05)
            for fault, wave in zip(faults, self._workload.waves(len(faults), chance), strict=True):
                cluster.enqueue(*wave)
                during_the_crawl += cluster.rows(_IN_FLIGHT)[0][1]
                saboteur.faults[fault]()
                time.sleep(chance.uniform(0.1, 0.6))
                saboteur.restart_the_dead()
            _wait_while_it_moves(cluster, saboteur, patience)
            saboteur.finish()
            time.sleep(0.5)  # for what was frozen to do its worst
            reader.stop()
            self._host.clear_faults()
            for process in cluster.processes:
                # A broken guard may well cause one, and the report must still show its harm.
                assert broken or "unforeseen error" not in process.log(), process.log()
            found = checks.snapshot(cluster)
            return Report(
                len(faults),
                during_the_crawl,
                _by_view(self._clean - found),
                _by_view(found - self._clean),
                checks.left_over(cluster),
                reader.partial,
                reader.seen,
                saboteur.last_words(),
            )


def _wait_while_it_moves(cluster: Cluster, saboteur: Saboteur, patience: float) -> None:
    progress, moved = None, time.monotonic()
    while cluster.rows(_IN_FLIGHT)[0][0] and time.monotonic() - moved < patience:
        saboteur.restart_the_dead()
        if progress != (progress := cluster.value(_PROGRESS)):
            moved = time.monotonic()
        time.sleep(0.2)


def _by_view(rows: Counter) -> Counter:
    return Counter(view for view, _ in rows.elements())

"""The work that is measured. Each case checks the rows, and gives figures and verdicts."""

import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from benchmarks import yardsticks
from benchmarks.measuring import Figures, measured
from tests.support import oracle
from tests.support.cluster import COMMAND, OPEN, Cluster, eventually
from tests.support.gitiles import Generated, Gitiles, iree
from tests.support.gitiles.generated import MERGE_EVERY
from tests.support.postgres import Postgres
from worker.control import watches
from worker.db.connection import Database
from worker.ledger.job import Options

# What was measured, and whether it meets its target; None where there is none.
Lines = Iterator[tuple[str, bool | None]]

# Each worker's queues, and its --concurrency or None for the default.
Workers = Sequence[tuple[str, int | None]]

ALL_STAGES = [("fetch,parse,store", None)]  # what `worker` and `ingest` run by default
_IS_BUSY = f"SELECT true FROM ingest.jobs WHERE {OPEN} LIMIT 1"
_BYTES = """
SELECT sum(pg_total_relation_size(oid))::float8 FROM pg_class
WHERE relnamespace = 'ingest'::regnamespace AND relkind = 'r'
  AND relname NOT IN ('jobs', 'staging')
"""
_COUNTS = "SELECT count(*), (SELECT count(*) FROM ingest.file_changes) FROM git.commits"


@dataclass
class Bench:
    postgres: Postgres
    host: Gitiles
    clone: Path | None
    perceval_program: str
    runs: int
    stablehlo: Path | None = None

    def crawl(self) -> Lines:
        def running() -> Figures:
            with self.workers(ALL_STAGES) as cluster:
                figures = self.timed(cluster, [self.iree])
                self._check_iree(cluster)
                floors.append(yardsticks.bare_copy(cluster))
                sizes.append(cluster.value(_BYTES))
            return figures

        floors, sizes, commits = [], [], oracle.iree_facts()["commit_count"]
        # In turns, since the machine's speed drifts, and these are compared with each other.
        turns = [(running(), self.command(True), self.command(False)) for _ in range(self.runs)]
        ours, first, command = map(middle, zip(*turns, strict=True))
        floor = middle(floors)
        yield f"bare COPY: {floor}", None
        yield f"IREE crawl, workers running: {ours}", None
        ratio = ours.seconds / floor.seconds
        yield f"  {ratio:.2f} times the bare COPY's time", ratio <= 2.1
        yield f"  {sizes[0] / commits:,.0f} bytes a commit on disk", None
        yield f"IREE crawl, one command: {command}", None
        yield f"IREE crawl, one command that also creates the database: {first}", None
        longer = first.seconds - ours.seconds
        yield f"  {longer:.2f} s longer than with workers running", longer <= 2.5
        if self.clone:
            rival = yardsticks.perceval(self.perceval_program, self.clone, iree().tip, commits)
            yield f"Perceval: {rival}", None
            for name, figures, target in [
                ("workers running", ours, 7),
                ("one command", command, 3),
                ("creating the database", first, 3),
            ]:
                ratio = rival.seconds / figures.seconds
                yield f"  {name}: {ratio:.1f} times Perceval's speed", ratio >= target

    def shuffled(self) -> Lines:
        def run() -> Figures:
            with self.workers(ALL_STAGES) as cluster:
                figures = self.timed(cluster, shas, repo=self.iree)
                self._check_iree(cluster)
            return figures

        shas = random.Random(0).sample(iree().shas, len(iree().shas))
        figures = self._median(run)
        rate = len(shas) / figures.seconds
        met = figures.requests <= 200 and rate >= 2000
        yield f"IREE's IDs, shuffled: {figures}; {rate:,.0f} commits a second", met
        shas = shas[:2000]
        figures = self._median(lambda: self._ids(self.iree, shas, ALL_STAGES))
        rate = len(shas) / figures.seconds
        yield f"2,000 of them: {figures}; {rate:,.0f} commits a second", rate >= 100

    def distant(self) -> Lines:
        source = Generated(200_000)
        with self._serving("distant", source, prerender=False) as url:
            shas = source.shas[::200]
            figures = self._median(lambda: self._ids(url, shas, ALL_STAGES))
            rate = len(shas) / figures.seconds
            met = figures.requests <= 1.1 * len(shas) and rate >= 150
            yield f"1,000 IDs, 200 apart: {figures}; {rate:,.0f} commits a second", met
            self.host.delay = 0.2
            one, four = (
                self._ids(url, shas, [("fetch", 1)] * n + [("parse", 1), ("store", 1)])
                for n in (1, 4)
            )
            self.host.delay = 0
        yield f"the same at 200 ms a request, 1 fetch process: {one}", None
        ratio = one.seconds / four.seconds
        yield f"  4 fetch processes: {four}; {ratio:.2f} times as fast", ratio >= 3.5

    def slow_host(self) -> Lines:
        def run(in_flight: int) -> Figures:
            with self.workers(ALL_STAGES, IN_FLIGHT=in_flight) as cluster:
                figures = self.timed(cluster, [url])
                self._check_iree(cluster)
            return figures

        url, self.host.delay_per_commit = self.iree, 0.0016
        one, four = run(1), run(4)
        self.host.delay_per_commit = 0
        yield f"IREE crawl at 1.6 ms a commit, 1 request in flight: {one}", None
        ratio = one.seconds / four.seconds
        yield f"  4 in flight: {four}; {ratio:.2f} times as fast", ratio >= 2.5

    def scale(self) -> Lines:
        def run(url: str, count: int) -> Lines:
            with self.workers(ALL_STAGES) as cluster:
                figures = self.timed(cluster, [url])
                files = 8 * (count - (count - 1) // MERGE_EVERY)
                assert cluster.rows(_COUNTS) == [(count, files)]
                size = cluster.value(_BYTES) / count
            seconds[count].append(figures.seconds)
            line = f"{count:,} generated commits: {figures}; {size:,.0f} bytes a commit"
            yield line, figures.megabytes <= 300

        small, large = 100_000, 1_000_000
        seconds = {small: [], large: []}
        with (
            self._serving("small", Generated(small)) as small_url,
            self._serving("large", Generated(large)) as large_url,
        ):
            # The machine's speed drifts, so the short runs stand on both sides of the long one.
            yield from run(small_url, small)
            yield from run(large_url, large)
            for _ in range(self.runs - 1):
                yield from run(small_url, small)
        ratio = seconds[large][0] / statistics.median(seconds[small])
        yield f"  {ratio:.1f} times the median time", ratio <= 12

    def watched(self) -> Lines:
        source = Generated(20)
        urls = [self.host.add(f"watched/{n}", source) for n in range(2000)]
        with self.workers(ALL_STAGES) as cluster, closing(Database(cluster.settings)) as database:
            self.timed(cluster, urls)
            with measured(self.host) as figures:
                with database.transaction() as tx:
                    for url in urls:
                        watches.add(tx, url, Options(), all_repos=False, schedule=timedelta(days=1))
                ended = "SELECT count(last_success_at) FROM ingest.watches"
                while cluster.value(ended) < len(urls):
                    time.sleep(0.25)
            assert cluster.value("SELECT count(*) FROM git.refs WHERE history_complete") == 2000
        yield f"2,000 watched repositories, nothing new: {figures}", figures.seconds < 60

    def indexed(self) -> Lines:
        source, index = Generated(20), f"{self.host.url}/indexed/"
        for number in range(2000):
            self.host.add(f"indexed/{number}", source)
        with self.workers(ALL_STAGES) as cluster:
            first, again = (
                self.timed(cluster, [index], all_repos=True, refs=("refs/heads/main",))
                for _ in range(2)
            )
            assert cluster.value("SELECT count(*) FROM git.refs WHERE history_complete") == 2000
        yield f"2,000 repositories under one index, with one named branch: {first}", None
        yield f"  again, with nothing new: {again}", again.requests <= 3

    def backlog(self) -> Lines:
        source = Generated(5)
        url, self.host.refuse_log = self.host.add("backlog", source), True
        listed = "\n".join(random.Random(n).randbytes(20).hex() for n in range(1_000_000))
        with self.workers([]) as cluster:
            with measured() as figures:
                cluster.run("enqueue", "--repo", url, "--from-file", "-", input=listed)
            yield f"enqueue a million IDs: {figures}", None
            cluster.start("worker")
            asked = len(self.host.requests)
            eventually(lambda: len(self.host.requests) > asked + 100)
            other, began = self.host.add("newcomer", source), time.perf_counter()
            cluster.enqueue(source.tip, repo=other)
            eventually(lambda: oracle.held(cluster, other))
            seconds = time.perf_counter() - began
            yield f"  another repository's commit is stored in {seconds:.2f} s", seconds < 1
            megabytes = cluster.redis.client.info()["used_memory_peak"] / 1e6
            yield f"  Redis's peak: {megabytes:.1f} MB", megabytes < 10
        self.host.refuse_log = False

    def help(self) -> Lines:
        def run() -> float:
            began = time.perf_counter()
            subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
            return time.perf_counter() - began

        seconds = statistics.median(run() for _ in range(9))
        yield f"--help: {seconds:.2f} s", seconds < 0.3

    @cached_property
    def iree(self) -> str:
        url = self.host.add("iree", iree())
        self.host.prerender()
        return url

    @contextmanager
    def _serving(self, name: str, source: Generated, *, prerender: bool = True) -> Iterator[str]:
        url = self.host.add(name, source)
        if prerender:
            self.host.prerender()
        yield url
        self.host.remove(name)

    @contextmanager
    def workers(self, workers: Workers, **settings) -> Iterator[Cluster]:
        with self.postgres.cluster() as cluster:
            cluster.set(RETRY_SECONDS=None, **settings)
            cluster.start("scheduler")
            for queues, concurrency in workers:
                size = ["--concurrency", concurrency] if concurrency else []
                cluster.start("worker", "--queues", queues, *size)
            fewest = 1 + sum(concurrency or 1 for _, concurrency in workers)
            eventually(lambda: cluster.value("SELECT count(*) FROM ingest.processes") >= fewest)
            time.sleep(1)
            yield cluster

    def timed(self, cluster: Cluster, targets: Sequence[str], **options) -> Figures:
        """From before the targets are queued until no job is open."""
        with cluster.connect() as connection, measured(self.host) as figures:
            connection.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
            cluster.enqueue(*targets, **options)
            while connection.execute(_IS_BUSY).rowcount:
                time.sleep(0.03)
        assert cluster.failures() == []
        return figures

    def _ids(self, url: str, shas: Sequence[str], workers: Workers) -> Figures:
        with self.workers(workers) as cluster:
            figures = self.timed(cluster, shas, repo=url)
            assert oracle.held(cluster, url) == set(shas)
        return figures

    def command(self, new: bool, url: str | None = None, *options: str) -> Figures:
        url = url or self.iree
        with self.postgres.cluster() as cluster:
            cluster.set(DATABASE_URL=None, REDIS_URL=None, RETRY_SECONDS=None)
            if not new:
                cluster.run("db", "migrate")
            with measured(self.host) as figures:
                cluster.run("ingest", url, *options)
            cluster.database_url = cluster.run("db", "start").stdout.strip()
            try:
                assert oracle.iree_figures(cluster, url) == oracle.iree_facts()
            finally:
                cluster.run("db", "stop")
        return figures

    def _check_iree(self, cluster: Cluster) -> None:
        assert oracle.iree_figures(cluster, self.iree) == oracle.iree_facts()

    def _median(self, run: Callable[[], Figures]) -> Figures:
        return middle([run() for _ in range(self.runs)])


def middle(results: Sequence[Figures]) -> Figures:
    return sorted(results, key=lambda figures: figures.seconds)[len(results) // 2]

"""The first crawl of a host of small repositories: python -m benchmarks.repositories"""

import argparse
import os
import random
import resource
import sys
import time

import psutil

from tests.support.cluster import Cluster
from tests.support.gitiles import Generated, Gitiles
from tests.support.gitiles.source import Ref
from tests.support.postgres import running_postgres

SECONDS_EACH = 300 / 3000

COMMITS = """
SELECT r.repository, r.sha, (SELECT count(*) FROM git.file_changes f WHERE f.sha = r.sha)
FROM git.repository_commits r JOIN git.commits c USING (sha) WHERE c.times_exact
"""
REFS = "SELECT repository, name, sha FROM git.refs WHERE history_complete"


class Small(Generated):
    """20 to 50 commits. A third have a branch that is ahead of main, and a third have a tag."""

    def __init__(self, number: int) -> None:
        chance = random.Random(number)
        super().__init__(chance.randint(20, 50), files=3, seed=number)
        if chance.random() < 1 / 3:
            self.set_main(self.shas[3])
            self._refs["refs/heads/next"] = Ref(self.shas[0])
        if chance.random() < 1 / 3:
            self._refs["refs/tags/v1.0"] = Ref(self.shas[10])

    def reaches(self, refs: object, sha: str) -> bool:
        return self.node(sha) is not None


def cpu_seconds(cluster: Cluster) -> dict[str, float]:
    """So far, of each program's processes and of their children that have ended."""
    with cluster.connect() as connection:
        postgres = psutil.Process(connection.info.backend_pid).parent()
        families = {"Postgres": [postgres, *postgres.children()]}
        families["Redis"] = [psutil.Process(cluster.redis.client.info()["process_id"])]
        seconds = {
            name: sum(sum(process.cpu_times()[:4]) for process in family)
            for name, family in families.items()
        }
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds | {"the command": ended.ru_utime + ended.ru_stime, "host": time.process_time()}


def check(cluster: Cluster, sources: dict[str, Small]) -> None:
    commits = {(url, sha, len(s.changes(sha))) for url, s in sources.items() for sha in s.shas}
    refs = {
        (url, name, ref.value)
        for url, source in sources.items()
        for name, ref in source.refs().items()
        if name != "HEAD"
    }
    for query, expected in ((COMMITS, commits), (REFS, refs)):
        if sorted(cluster.rows(query)) != sorted(expected):
            sys.exit(f"The stored rows differ from the host's: {query}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=3000, help="of repositories")
    count = parser.parse_args().count
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with running_postgres() as postgres, postgres.cluster() as cluster, Gitiles() as host:
        host.time_zone = "UTC"
        cluster.set(RETRY_SECONDS=None)
        sources = {host.add(f"team/{n}", source := Small(n)): source for n in range(count)}
        before, began = cpu_seconds(cluster), time.perf_counter()
        command = cluster.start("ingest", "--all-repos", host.url)
        if command.popen.wait():
            sys.exit(command.log())
        seconds = time.perf_counter() - began
        cpu = {name: now - before[name] for name, now in cpu_seconds(cluster).items()}
        check(cluster, sources)
    commits, met = sum(len(s.shas) for s in sources.values()), seconds < count * SECONDS_EACH
    print(f"{count:,} repositories, {commits:,} commits, {len(host.requests):,} requests")
    shares = ", ".join(f"{name} {1000 * each / count:.0f}" for name, each in cpu.items())
    print(f"{1000 * sum(cpu.values()) / count:.0f} ms of CPU for each repository: {shares}")
    print(f"{seconds:.1f} s, of {count * SECONDS_EACH:.0f} allowed  [{'met' if met else 'MISSED'}]")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())

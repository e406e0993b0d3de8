"""Removing a large repository beside running crawls: python -m benchmarks.removal"""

import argparse
import os
import re
import sys
import time
from pathlib import Path

from benchmarks.measuring import measured
from tests.support.cluster import Cluster
from tests.support.gitiles import Generated, Gitiles
from tests.support.postgres import running_postgres

# No store can wait for longer than the removal holds a lock, whether or not one happens to.
_LONGEST_WAIT = """
SELECT extract(epoch FROM max(clock_timestamp() - xact_start))::float8 FROM pg_stat_activity
WHERE application_name = 'gitiles-ingest' AND backend_xid IS NOT NULL
"""
_COMMITS = "SELECT count(*) FROM git.commits"


def remove(cluster: Cluster, url: str) -> tuple[float, float, float]:
    """Its seconds, its peak in megabytes, and its longest transaction that wrote."""
    began, megabytes, wait = time.perf_counter(), 0.0, 0.0
    process = cluster.start("repo", "remove", url, "--yes")
    with cluster.connect() as connection:
        while process.popen.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+)", status):
                megabytes = int(peak[1]) * 1024 / 1e6
            wait = max(wait, connection.execute(_LONGEST_WAIT).fetchone()[0] or 0)
            time.sleep(0.02)
    assert process.wait() == 0, process.log()
    return time.perf_counter() - began, megabytes, wait


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=100_000)
    size = parser.parse_args().commits
    with running_postgres() as postgres, postgres.cluster() as cluster, Gitiles() as host:
        large = host.add("large", Generated(size))
        fork = host.add("fork", Generated(size // 10))
        other = host.add("other", Generated(size // 10, seed=1))
        host.prerender()
        cluster.start_pipeline(concurrency=4)
        with measured(host) as storing:
            cluster.enqueue(large)
            cluster.wait_until_idle(3600)
        assert cluster.value(_COMMITS) == size

        # Slowly, so that they store for as long as the removal takes.
        host.delay = storing.seconds / 20
        cluster.enqueue(fork, other)
        seconds, megabytes, wait = remove(cluster, large)
        host.delay = 0
        cluster.wait_until_idle(3600)
        assert cluster.value(_COMMITS) == 2 * (size // 10) and not cluster.failures()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"Storing {size:,} commits: {storing.seconds:.1f} s")
    print(
        f"Removing them, while a fork and another are crawled: {seconds:.1f} s, {megabytes:.0f} MB"
    )
    print(f"Its longest transaction, which bounds the wait of a store: {wait:.2f} s")
    return int(seconds > storing.seconds or wait > 1)


if __name__ == "__main__":
    sys.exit(main())

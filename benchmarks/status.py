"""`status`, the metrics and the page under a large backlog: python -m benchmarks.status"""

import os
import statistics
import sys
import time
from collections.abc import Callable

from tests.support.postgres import running_postgres
from tests.web.client import Server

JOBS, REPOSITORIES, RUNS = 1_000_000, 3000, 9

FILL = f"""
INSERT INTO ingest.repositories (url, host, name)
SELECT 'https://git.example/' || n, 'git.example', n FROM generate_series(1, {REPOSITORIES}) n;
INSERT INTO ingest.jobs (kind, repository_id, host, revision, priority, commits)
SELECT 'commit', 1, 'git.example', rpad(md5(n::text), 40, '0'), 3, 1
FROM generate_series(1, {JOBS}) n
"""


def median_seconds(name: str, ask: Callable[[], bool]) -> float:
    seconds = []
    for _ in range(RUNS):
        began = time.perf_counter()
        if not ask():
            sys.exit(f"{name} gave a wrong count.")
        seconds.append(time.perf_counter() - began)
    median = statistics.median(seconds)
    print(f"{name}: median {median:.2f} s, from {min(seconds):.2f} to {max(seconds):.2f} s")
    return median


def main() -> None:
    # No worker runs, so the jobs stay queued and no host is asked.
    with running_postgres() as postgres, postgres.cluster() as cluster:
        cluster.rows(FILL)
        status = median_seconds(
            "status", lambda: cluster.json("status", "--json")["queued"] == JOBS
        )
        server = Server(cluster)
        server.get("/healthz")
        median_seconds("/metrics", lambda: 'state="queued"} 1e+06' in server.get("/metrics").text)
        median_seconds("/", lambda: f"{JOBS:,}" in server.get("/").text)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    sys.exit(0 if status < 1 else "`status` took a second or more.")


if __name__ == "__main__":
    main()

"""A first crawl of Chromium's size, and then single pushes: python -m benchmarks.chromium"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from benchmarks.chromium_model import MAIN, Chromium
from benchmarks.measuring import measured
from tests.support.cluster import Cluster, eventually
from tests.support.gitiles import Gitiles
from tests.support.gitiles.prerender import Packed
from tests.web.client import Server, ref_updated, stored_refs, watch

Lines = Iterator[tuple[str, bool | None]]  # what was measured, and whether it meets its target

PROJECT, ZONE = "chromium/src", "UTC"
POLL_SECONDS, PUSH_PAUSE_SECONDS = 0.5, 2
_PROGRESS = """
SELECT (SELECT coalesce(sum(commits), 0)::bigint FROM ingest.repository_tallies),
       EXISTS (SELECT FROM git.refs WHERE name = %s AND history_complete),
       (SELECT last_success_at IS NOT NULL OR last_error IS NOT NULL FROM ingest.watches)
"""
_COUNTS = """
SELECT count(*), count(*) FILTER (WHERE times_exact), (SELECT count(*) FROM ingest.file_changes),
       (SELECT count(*) FROM git.refs WHERE NOT history_complete)
FROM ingest.commits
"""
_COMMIT = """
SELECT tree, parents, extract(epoch FROM authored_at), extract(epoch FROM committed_at), message
FROM ingest.commits WHERE sha = %s
"""
_SIZE = "SELECT pg_database_size(current_database()) / 1e9"


def crawl(cluster: Cluster, host: Gitiles, source: Chromium, url: str) -> Lines:
    stored, main_seconds, ended = [], None, False  # `stored` has (seconds, commits) at each look
    with cluster.connect() as connection, measured(host) as figures:
        began = time.perf_counter()
        watch(cluster, url)
        while not ended:
            time.sleep(POLL_SECONDS)
            commits, has_main, ended = connection.execute(_PROGRESS, [MAIN]).fetchone()
            stored.append((time.perf_counter() - began, commits))
            if has_main and main_seconds is None:
                main_seconds, rates = stored[-1][0], _rates_by_tenth(stored, len(source.on_main))
                line = f"main can be queried after {main_seconds / 60:.1f} minutes"
                yield f"{line} and {len(host.requests):,} requests", main_seconds <= 25 * 60
                yield "  commits a second, by tenth: " + " ".join(f"{r:,.0f}" for r in rates), None
                ratio = rates[-1] / rates[0]
                yield f"  the last tenth is {ratio:.2f} times as fast as the first", ratio >= 0.8
    yield f"all refs after {figures.seconds / 60:.1f} minutes: {figures}", figures.seconds <= 3600
    yield f"  the largest process took {figures.megabytes:.0f} MB", figures.megabytes <= 300
    visits = sum(request.visited for request in host.requests)
    refused = sum(request.status != 200 for request in host.requests)
    each = visits / (len(source.on_main) + len(source.off_main))
    yield f"  the host read each commit {each:.1f} times, and refused {refused} requests", None
    yield f"  the database takes {cluster.value(_SIZE):.1f} GB", None


def _rates_by_tenth(stored: list[tuple[float, int]], total: int) -> list[float]:
    """From the first stored commit, so that a slow start does not flatter the last tenth."""
    marks = [max(total * tenth // 10, 1) for tenth in range(11)]
    looks = [next(look for look in stored if look[1] >= mark) for mark in marks]
    return [(b[1] - a[1]) / max(b[0] - a[0], POLL_SECONDS) for a, b in pairwise(looks)]


def check(cluster: Cluster, source: Chromium, url: str) -> None:
    assert cluster.failures() == []
    shas = [*source.on_main, *source.off_main]
    assert cluster.rows(_COUNTS) == [(len(shas), len(shas), source.file_changes, 0)]
    refs = {name: ref.value for name, ref in source.refs().items() if name != "HEAD"}
    assert stored_refs(cluster, url) == refs
    with cluster.connect() as connection:
        for sha in random.Random(0).sample(shas, min(len(shas), 5000)):
            tree, parents, author, committer, message = source.commit(sha)
            expected = (tree, parents, author.seconds, committer.seconds, message)
            assert connection.execute(_COMMIT, [sha]).fetchone() == expected


def pushes(server: Server, host: Gitiles, source: Chromium) -> Lines:
    seconds, requests, first = [], [], len(host.requests)
    with server.cluster.connect() as connection:
        for sha in source.unpushed:
            time.sleep(PUSH_PAUSE_SECONDS)
            source.push(sha)
            asked, began = len(host.requests), time.perf_counter()
            assert server.event(ref_updated(PROJECT, new=sha)).json["jobs"]
            eventually(lambda sha=sha: connection.execute(_COMMIT, [sha]).rowcount)
            seconds.append(time.perf_counter() - began)
            server.cluster.wait_until_idle()
            requests.append(len(host.requests) - asked)
    assert server.cluster.value("SELECT sha FROM git.refs WHERE name = %s", MAIN) == sha
    median = statistics.median(seconds)
    line = f"{len(seconds)} pushes, from event to row: median {median:.2f} s"
    yield f"{line}, slowest {max(seconds):.2f} s", median < 1
    listings = sum(r.path.endswith(("+refs", "+refs/tags")) for r in host.requests[first:])
    line = f"  at most {max(requests)} requests each; {listings} listed the tags"
    yield line, max(requests) <= 5 and not listings


def idle_round(cluster: Cluster, host: Gitiles, url: str) -> Lines:
    with measured(host) as figures:
        cluster.ingest(url)
    yield f"a crawl with nothing new: {figures}", None


@contextmanager
def running(folder: Path) -> Iterator[Server]:
    """`up` on the embedded servers, with no setting changed."""
    with Cluster(folder, "") as cluster:
        cluster.set(DATABASE_URL=None, REDIS_URL=None, RATE=None, RETRY_SECONDS=None)
        url = cluster.run("db", "start").stdout.strip()
        try:
            server = Server(cluster, "up")
            cluster.database_url = url
            cluster.set(DATABASE_URL=url)
            yield server
            server.process.stop()
        finally:
            cluster.set(DATABASE_URL=None)
            for process in cluster.processes:
                process.kill()
            cluster.run("db", "stop")


def run(source: Chromium, home: Path) -> Lines:
    charges = {"delay_per_commit": 0.0016, "charges_for_walks": True, "time_limit": 60}
    with Gitiles(time_zone=ZONE, **charges) as host, running(home) as server:
        url = host.add(PROJECT, source)
        yield from crawl(server.cluster, host, source, url)
        check(server.cluster, source, url)
        yield from pushes(server, host, source)
        yield from idle_round(server.cluster, host, url)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="0.05 takes about 5 minutes")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the host's rendered pages")
    parser.add_argument("--home", type=Path, help="a new folder that keeps the database")
    arguments, missed = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        source = Chromium(arguments.scale)
        source.prerendered = Packed(source, ZONE, arguments.cache or Path(scratch))
        commits = f"{len(source.on_main):,} commits on main, {len(source.off_main):,} off it"
        machine = f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
        print(f"{commits}, {len(source.refs()) - 2:,} tags; {machine}")
        home = arguments.home or Path(scratch) / "home"
        home.mkdir()
        for line, met in run(source, home):
            print(line + {None: "", True: "  [met]", False: "  [MISSED]"}[met], flush=True)
            missed += met is False
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())

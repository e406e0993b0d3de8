"""From a Gerrit event to its row, and a burst of events: python -m benchmarks.events"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo, git_facts
from tests.support.postgres import running_postgres
from tests.web.client import Server, ref_updated, settle, stored_refs, watch

PROJECT = "project"
PUSHES, BURST = 100, 1000
POLL_SECONDS, REPEAT_SECONDS, GIVE_UP_SECONDS = 0.003, 0.01, 60
ROW = "SELECT FROM git.commits WHERE sha = %s"


def announce(server: Server, sha: str) -> float:
    """Returns the seconds that the answer took. Each event has a connection of its own."""
    began = time.perf_counter()
    answer = server.event(ref_updated(PROJECT, new=sha))
    if answer.status != 202 or not answer.json["jobs"]:
        sys.exit(f"An event was not taken: {answer.status} {answer.text}")
    return time.perf_counter() - began


def latency(server: Server, repo: Repo, pause: float) -> bool:
    seconds = []
    with server.cluster.connect() as connection:
        for _ in range(PUSHES):
            time.sleep(pause)
            sha, began = repo.commit(), time.perf_counter()
            announce(server, sha)
            while not connection.execute(ROW, [sha]).rowcount:
                if time.perf_counter() - began > GIVE_UP_SECONDS:
                    sys.exit(f"{sha} was never stored.")
                time.sleep(POLL_SECONDS)
            seconds.append(time.perf_counter() - began)
    server.cluster.wait_until_idle()
    median, p99 = statistics.median(seconds), sorted(seconds)[PUSHES * 99 // 100 - 1]
    print(
        f"{PUSHES} pushes, each {pause} s after the last one's row: median {median:.3f} s, "
        f"99th percentile {p99:.3f} s, slowest {max(seconds):.3f} s"
    )
    return median < 0.5 and p99 < 1


def pushes(server: Server, repo: Repo, senders: int) -> Iterator[float]:
    """The branch moves all through the burst, so only the last crawl can leave it current."""
    repo.branch("refs/unseen/burst", repo.git("rev-parse", "main"))
    shas = repo.commits(BURST, branch="refs/unseen/burst")
    with ThreadPoolExecutor(senders) as pool:
        for start in range(0, BURST, senders):
            wave = shas[start : start + senders]
            repo.branch("main", wave[-1])
            yield from pool.map(partial(announce, server), wave)


def repeats(server: Server, repo: Repo) -> Iterator[float]:
    """One push, announced so slowly that a crawl could keep up."""
    sha = repo.commit()
    for _ in range(BURST):
        yield announce(server, sha)
        time.sleep(REPEAT_SECONDS)


def burst(name: str, answers: Iterator[float], server: Server, repo: Repo, host: Gitiles) -> bool:
    before = len(host.requests)
    slowest = max(answers)
    answered = time.perf_counter()
    server.cluster.wait_until_idle()
    settled, requests = time.perf_counter() - answered, len(host.requests) - before
    current = stored_refs(server.cluster, f"{host.url}/{PROJECT}") == git_facts(repo).refs
    print(
        f"{BURST} {name}: slowest answer {slowest:.3f} s, {requests} requests, "
        f"refs {'current' if current else 'STALE'} {settled:.1f} s after the last answer"
    )
    return slowest < 5 and requests <= 50 and current


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["latency", "burst"])
    only = parser.parse_args().only
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres() as postgres,
        postgres.cluster() as cluster,
        Gitiles() as host,
    ):
        repo = Repo(folder)
        repo.commits(100)
        watch(cluster, host.add(PROJECT, GitRepository(repo)))
        cluster.set(RETRY_SECONDS=None)
        server = Server(cluster, "up")
        settle(cluster)
        met = []
        if only != "burst":
            met += [latency(server, repo, pause) for pause in (0.3, 0)]
        if only != "latency":
            bursts = {f"pushes, {n} at a time": pushes(server, repo, n) for n in (1, 20, 250)}
            bursts[f"repeats, {REPEAT_SECONDS} s apart"] = repeats(server, repo)
            met += [burst(name, answers, server, repo, host) for name, answers in bursts.items()]
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()

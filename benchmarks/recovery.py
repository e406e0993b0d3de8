"""How long recovery takes with the default settings: python -m benchmarks.recovery"""

import socket
import sys
import time
from collections.abc import Callable

from tests.support import oracle
from tests.support.cluster import Cluster, eventually
from tests.support.gitiles import Generated, Gitiles
from tests.support.gitiles.faults import Stall
from tests.support.postgres import running_postgres

OUTAGE_SECONDS = 70  # long enough for the workers' reconnecting to reach its longest pause


def within(limit: float, name: str, wait: Callable[[], object]) -> bool:
    began = time.perf_counter()
    wait()
    seconds = time.perf_counter() - began
    print(f"{name}: {seconds:.1f} s, of {limit} allowed", flush=True)
    return seconds <= limit


def stall_a_request(cluster: Cluster, host: Gitiles, target: str) -> None:
    asked = len(host.requests)
    host.inject(Stall(600))
    cluster.enqueue(target)
    eventually(lambda: len(host.requests) > asked)


def measure(cluster: Cluster, host: Gitiles, closed_port: int) -> list[bool]:
    def stored(number: int) -> Callable[[], object]:
        return lambda: eventually(lambda: source.shas[number] in oracle.held(cluster, url))

    def refused(target: str) -> Callable[[], object]:
        return lambda: cluster.run("ingest", f"{target}/+/{'1' * 40}", status=1)

    url = host.add("repo", source := Generated(3))
    met = [
        within(15, "`ingest` reports an unknown ID", refused(url)),
        within(15, "and a closed port", refused(f"http://127.0.0.1:{closed_port}/repo")),
    ]
    worker, _ = cluster.start_pipeline()
    stall_a_request(cluster, host, f"{url}/+/{source.shas[0]}")
    met.append(within(10, "SIGTERM in mid-request", worker.stop))

    worker = cluster.start("worker")
    stored(0)()
    stall_a_request(cluster, host, f"{url}/+/{source.shas[1]}")
    worker.kill()
    cluster.start("worker")
    met.append(within(60, "SIGKILL in mid-request, until it is stored", stored(1)))

    cluster.redis.kill()
    cluster.enqueue(f"{url}/+/{source.shas[2]}")
    time.sleep(OUTAGE_SECONDS)
    cluster.redis.start()
    met.append(within(60, f"Redis back after {OUTAGE_SECONDS} s, until it is stored", stored(2)))
    return met


if __name__ == "__main__":
    with (
        running_postgres() as postgres,
        postgres.cluster() as cluster,
        Gitiles() as host,
        socket.socket() as unheard,
    ):
        unheard.bind(("127.0.0.1", 0))
        cluster.set(RATE=None, RETRY_SECONDS=None)
        met = measure(cluster, host, unheard.getsockname()[1])
    sys.exit(not all(met))

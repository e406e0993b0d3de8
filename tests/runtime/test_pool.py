import os
import threading

import pytest

from tests.support import oracle
from tests.support.cluster import PATIENCE, eventually
from tests.support.gitiles import Generated
from worker.runtime.pool import Usage

CORES = os.cpu_count()
IN_FLIGHT = CORES + 2
PROCESSES = "SELECT count(*) FROM ingest.processes WHERE 'fetch' = ANY (roles)"
needs_few_cores = pytest.mark.skipif(CORES > 16, reason="it starts a process for each core")


@pytest.mark.parametrize(
    ("idle", "own", "waits"),
    [
        pytest.param(0.1, 3.6, False, id="the pool uses the cores"),
        pytest.param(0.1, 1.0, False, id="it shares them with Postgres"),
        pytest.param(1.2, 2.0, True, id="over half a core is idle"),
        pytest.param(0.0, 0.2, True, id="other programs use the cores"),
    ],
)
def test_two_processes_are_seen_to_wait_over_two_seconds(idle, own, waits):
    before = Usage(clock=100, idle=50, own=7)
    assert Usage(102, 50 + idle, 7 + own).shows_waiting(before, processes=2) == waits


def fetch_from_a_slow_host(cluster, host, *, together):
    """The host answers nothing until that many requests wait for it."""
    source, all_wait = Generated(3 * IN_FLIGHT), threading.Event()

    def hold(_request):
        if len(host.requests) >= together:
            all_wait.set()
        all_wait.wait(PATIENCE)

    url, host.before = host.add("slow", source), hold
    cluster.start("scheduler")
    cluster.enqueue(*(sha[:6] for sha in source.shas), repo=url)  # too short to share a request
    eventually(all_wait.is_set)
    cluster.wait_until_idle()
    assert oracle.held(cluster, url) == set(source.shas)


@needs_few_cores
def test_a_default_worker_grows_from_a_process_a_core_when_the_host_is_slow(cluster, host):
    cluster.set(IN_FLIGHT=IN_FLIGHT)
    worker = cluster.start("worker")
    eventually(lambda: cluster.value(PROCESSES) >= CORES)
    assert len(worker.family()) == 2 + CORES  # with its supervisor and Celery's main process
    fetch_from_a_slow_host(cluster, host, together=IN_FLIGHT)
    eventually(lambda: cluster.value(PROCESSES) == IN_FLIGHT + 2)
    assert host.peak_in_flight == IN_FLIGHT
    assert worker.stop() == 0
    assert cluster.value(PROCESSES) == 0


@needs_few_cores
def test_a_worker_with_a_given_concurrency_keeps_it(cluster, host):
    cluster.set(IN_FLIGHT=IN_FLIGHT)
    cluster.start("worker", "--concurrency", CORES + 1)
    fetch_from_a_slow_host(cluster, host, together=CORES + 1)
    assert cluster.value(PROCESSES) == host.peak_in_flight == CORES + 1

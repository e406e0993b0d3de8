"""What a host sees of real workers. Load can only make them gentler, so it fails no test."""

import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
import redis

from tests.support.cluster import eventually
from tests.support.gitiles import Generated, Gitiles, faults
from worker.errors import HostBusyError
from worker.sources import ratelimit

HISTORY = Generated(60)
HOST = "git.example.org"  # only a key in Redis


def name_of(host) -> str:
    return host.origin.removeprefix("http://")


def enqueue(cluster, host, number: int, name="project") -> None:
    """By IDs that are too short to share a request."""
    url = host.add(name, HISTORY)
    cluster.enqueue(*(f"{url}/+/{sha[:6]}" for sha in HISTORY.commits()[:number]))


def start_fetchers(cluster, *sizes: int) -> None:
    for size in sizes:
        cluster.start("worker", "--queues", "fetch", "--concurrency", size)
    cluster.start("worker", "--queues", "parse,store", "--concurrency", 1)
    cluster.start("scheduler")
    running = "SELECT count(*) FROM ingest.processes WHERE 'fetch' = ANY (roles)"
    eventually(lambda: cluster.value(running) == sum(sizes))


def burst(requests, rate: float) -> float:
    """The most by which any stretch of time exceeds the rate."""
    times = sorted(request.started for request in requests)
    return max(
        last - first + 1 - rate * (times[last] - times[first])
        for first in range(len(times))
        for last in range(first, len(times))
    )


def stored(cluster, host) -> int:
    query = "SELECT count(*) FROM git.repository_commits WHERE starts_with(repository, %s)"
    return cluster.value(query, f"{host.url}/")


def refusals_heard(cluster) -> int:
    """A worker counts one just after it has shared the pause."""
    counts = ratelimit.request_counts(cluster.redis.client)
    return sum(number for (_, status), number in counts.items() if status != "200")


def gate_of(cluster, **settings) -> ratelimit.RateLimiter:
    return ratelimit.RateLimiter(cluster.redis.client, replace(cluster.settings, **settings))


def test_four_processes_share_each_hosts_rate(cluster, host):
    with Gitiles() as fragile:
        cluster.set(RATE=10, HOST_RATES=f"{name_of(fragile)}=2")
        start_fetchers(cluster, 2, 2)
        enqueue(cluster, host, 50)
        enqueue(cluster, fragile, 10)
        cluster.wait_until_idle()
    assert (stored(cluster, host), stored(cluster, fragile)) == (50, 10)
    assert (len(host.requests), len(fragile.requests)) == (50, 10)
    assert burst(host.requests, 10) <= 10
    assert burst(fragile.requests, 2) <= 1 + 4  # one held up by load, in each process
    assert len({request.connection for request in host.requests}) <= 4


def test_the_cap_on_requests_in_flight_holds_across_processes(cluster, host):
    cluster.set(IN_FLIGHT=2)
    start_fetchers(cluster, 2, 2)
    pair = threading.Barrier(2, action=lambda: time.sleep(0.2))  # time for a third to come

    def answer_in_pairs(_request):
        pair.wait(60)

    host.before = answer_in_pairs
    enqueue(cluster, host, 12)
    cluster.wait_until_idle()
    assert (host.peak_in_flight, stored(cluster, host)) == (2, 12)


def test_no_request_starts_during_a_pause_and_it_costs_no_attempt(cluster, host):
    cluster.set(RATE=10, RETRY_SECONDS=1)
    start_fetchers(cluster, 2, 2)
    dated = {"Date": formatdate(1e9, usegmt=True), "Retry-After": formatdate(1e9 + 2, usegmt=True)}
    for number, (fault, seconds) in enumerate(
        [
            (faults.Status(429, {"Retry-After": "2"}), 2),
            (faults.Status(503, dated), 2),
            (faults.Status(429), 1),
        ]
    ):
        host.requests.clear()
        together, shared = threading.Barrier(4), threading.Event()

        # With all four in flight at the refusal, a fifth cannot have been on its way.
        def refuse_one(request, together=together, shared=shared, fault=fault):
            if request in host.requests[:4]:
                if together.wait(60) == 0:
                    return fault
                shared.wait(60)
            return None

        host.before = refuse_one
        enqueue(cluster, host, 8, f"project{number}")
        eventually(lambda earlier=number: refusals_heard(cluster) > earlier)
        shared.set()
        cluster.wait_until_idle()
        (refused,) = [request for request in host.requests if request.status != 200]
        assert min(request.started for request in host.requests[4:]) >= refused.ended + seconds
    assert stored(cluster, host) == 24
    assert cluster.value("SELECT max(attempts) FROM ingest.jobs") == 0


def test_a_pause_holds_up_no_other_host_and_outlives_redis(cluster, host):
    start_fetchers(cluster, 1)
    host.inject(faults.Status(429, {"Retry-After": "3600"}))
    enqueue(cluster, host, 5)
    eventually(lambda: gate_of(cluster).wait_for(name_of(host)))
    with Gitiles() as other:
        cluster.redis.client.flushall()
        enqueue(cluster, other, 5)
        eventually(lambda: stored(cluster, other) == 5)
        cluster.redis.kill()
        enqueue(cluster, other, 5, "second")
        time.sleep(0.5)
        assert len(other.requests) == 5
        cluster.redis.start()
        eventually(lambda: stored(cluster, other) == 10)
    assert len(host.requests) == 1
    assert gate_of(cluster).wait_for(name_of(host)) > 3000


def test_while_redis_is_down_no_one_enters_and_a_pause_is_kept_for_later(cluster):
    limiter = gate_of(cluster)
    cluster.redis.kill()
    with pytest.raises(redis.RedisError):
        limiter.enter(HOST, wait=True)
    limiter.count(HOST, 429)
    assert limiter.pause(HOST, 3600) == 3600
    cluster.redis.start()
    with pytest.raises(HostBusyError):
        limiter.enter(HOST, wait=True)
    assert gate_of(cluster).wait_for(HOST) > 3000


def test_backoff_doubles_with_jitter_up_to_five_minutes_until_an_answer_is_good(cluster):
    def strike() -> float:
        cluster.redis.client.delete(f"gitiles-ingest:pause:{HOST}")  # as if it had run out
        return gate_of(cluster, retry_seconds=20).pause(HOST, None)

    lengths = [strike() for _ in range(6)]
    for length, most in zip(lengths, [40, 80, 160, 300, 300, 300], strict=True):
        assert most / 2 <= length <= most
    assert len(set(lengths[3:])) > 1
    gate_of(cluster).count(HOST, 200)
    assert strike() <= 40


def test_refusals_that_come_together_are_one_strike_and_shorten_no_pause(cluster):
    limiter = gate_of(cluster, retry_seconds=60)
    assert all(limiter.pause(HOST, None) <= 120 for _ in range(4))
    limiter.pause(HOST, 3600)
    assert limiter.pause(HOST, 1) > 3000


def test_a_pause_stops_a_request_that_was_already_waiting_its_turn(cluster, monkeypatch):
    limiter = gate_of(cluster, rate=0.001)
    limiter.enter(HOST, wait=False)
    monkeypatch.setattr(time, "sleep", lambda _: gate_of(cluster).pause(HOST, 3600))
    with pytest.raises(HostBusyError):
        limiter.enter(HOST, wait=True)


def test_the_slowest_and_the_fastest_rates_work(cluster):
    slow, fast = gate_of(cluster, rate=0.0001), gate_of(cluster, rate=1e12)
    slow.enter(HOST, wait=False)
    with pytest.raises(HostBusyError):
        slow.enter(HOST, wait=False)
    for _ in range(3):
        fast.enter("other", wait=False)
    assert (round(slow.wait_for(HOST), -3), fast.wait_for("other")) == (10_000, 0)

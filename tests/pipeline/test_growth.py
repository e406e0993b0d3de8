"""Backlogs stay bounded and fair, and lists of IDs share requests."""

import random

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import Generated, GitRepository
from tests.support.gitiles.faults import Status
from worker.ledger.claims import STAGED_JOBS

UNKNOWN = "0123456789" * 4


def rings(cluster) -> int:
    return cluster.redis.client.info("commandstats")["cmdstat_lpush"]["calls"]


def test_with_the_store_stage_stopped_fetching_stops_at_a_cap(cluster, host):
    source = Generated(STAGED_JOBS + 300, files=1)
    url, host.refuse_log = host.add("repo", source), True
    cluster.start("scheduler")
    cluster.start("worker", "--queues", "fetch,parse", "--concurrency", 2)
    cluster.enqueue(*source.shas, repo=url)
    staged = "SELECT count(*) FROM ingest.jobs WHERE stage = 'store'"
    eventually(lambda: cluster.value(staged) >= STAGED_JOBS)
    # The scheduler rings again and again, and the worker finds nothing that it may do.
    rung = rings(cluster)
    eventually(lambda: rings(cluster) > rung + 8)
    assert (
        cluster.value("SELECT count(*) FROM ingest.staging") <= STAGED_JOBS + 4 * 32
    )  # claims in hand
    cluster.start("worker", "--queues", "store", "--concurrency", 1)
    cluster.wait_until_idle()
    assert oracle.held(cluster, url) == set(source.shas)


def test_a_new_commit_does_not_wait_behind_another_repositorys_backlog(pipeline, host, repo):
    source = Generated(3000, files=1)
    backlog, host.refuse_log = host.add("backlog", source), True
    url = host.add("repo", GitRepository(repo))
    pipeline.enqueue(*source.shas, repo=backlog)
    eventually(lambda: host.requests)
    pipeline.enqueue(repo.commit(), repo=url)
    asked = len(host.requests)
    place = eventually(lambda: [n for n, r in enumerate(host.requests) if "/repo/" in r.path])[0]
    assert place <= asked + 6
    assert sum(map(pipeline.redis.client.llen, ("fetch", "parse", "store"))) <= 12


def test_jobs_are_pruned_a_day_after_they_end_and_failures_stay(cluster, host, repo):
    url = host.add("repo", GitRepository(repo))
    host.inject(Status(400), lambda request: UNKNOWN in request.path)
    _, scheduler = cluster.start_pipeline()
    old, recent, failed = cluster.ingest(*repo.commits(2), UNKNOWN, repo=url)
    scheduler.stop()
    age = "UPDATE ingest.jobs SET finished_at = now() - %s::interval WHERE id = %s"
    for id_, interval in {old: "2 days", recent: "23 hours", failed: "90 days"}.items():
        cluster.rows(age, interval, id_)
    cluster.start("scheduler")
    eventually(lambda: set(cluster.column("SELECT id FROM ingest.jobs")) == {recent, failed})


def test_neighbouring_ids_share_requests_and_each_ends_by_itself(pipeline, host):
    source = Generated(3000, files=1)
    url, wanted = host.add("repo", source), source.shas[500:2500]
    listed = random.Random(0).sample([*wanted, UNKNOWN], 2001)
    pipeline.run("ingest", "--repo", url, "--from-file", "-", input="\n".join(listed), status=1)
    assert oracle.held(pipeline, url) == set(wanted)
    assert [f["target"] for f in pipeline.json("failures", "--json")] == [f"{url}/+/{UNKNOWN}"]
    assert len(host.requests) < 150  # 30 to 70, as the processes happen to take turns


def test_short_ids_share_requests_too_and_get_their_patches(pipeline, host, repo):
    shas, url = repo.commits(60)[::-1], host.add("repo", GitRepository(repo))
    pipeline.ingest(*(sha[:9] for sha in shas[:50]), repo=url, patches=True)
    assert set(pipeline.rows("SELECT sha, lines_added FROM git.file_changes")) == {
        (sha, 1) for sha in shas[:50]
    }
    assert sum(request.query["format"] == "JSON" for request in host.requests) < 12


def test_wanting_patches_for_many_held_commits_does_not_stop_fetching(cluster, host):
    source = Generated(STAGED_JOBS + 50, files=1)
    url = host.add("repo", source)
    cluster.run("ingest", f"{url}/+log/{source.shas[1]}")
    cluster.enqueue(*source.shas[1:], repo=url, patches=True)
    cluster.enqueue(source.tip, repo=url)
    cluster.start("scheduler"), cluster.start("worker", "--queues", "fetch", "--concurrency", 1)
    eventually(lambda: host.requests[-1].path.endswith(source.tip))


def test_distant_ids_waste_few_requests_on_trying_to_share(pipeline, host):
    source = Generated(20_000, files=1)
    url, wanted = host.add("repo", source), source.shas[::200]
    pipeline.ingest(*wanted, repo=url)
    assert oracle.held(pipeline, url) == set(wanted)
    assert len(host.requests) <= 1.1 * len(wanted)

"""Work survives the death of any process or server, with no one stepping in."""

import signal

import psutil
import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import Stall

HOLDER = """
SELECT split_part(p.name, ':', 2)::int FROM ingest.jobs j, ingest.processes p
WHERE j.state = 'running' AND p.id = j.worker_id
"""
JOBS = "SELECT state, attempts FROM ingest.jobs"


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


def test_a_slow_request_is_not_taken_from_its_live_worker(cluster, host, repo, url):
    cluster.set(LEASE_SECONDS=2)
    cluster.start_pipeline()
    host.inject(Stall(5))
    cluster.ingest(sha := repo.commit(), repo=url)
    assert (oracle.held(cluster, url), len(host.requests)) == ({sha}, 1)


def test_a_frozen_worker_loses_its_job_and_then_changes_nothing(cluster, host, repo, url):
    cluster.set(LEASE_SECONDS=1.5)
    worker, _ = cluster.start_pipeline()
    frozen = []

    def freeze_the_first_to_ask(request):
        if not frozen:
            frozen.append(psutil.Process(cluster.value(HOLDER)))
            frozen[0].suspend()

    host.before = freeze_the_first_to_ask
    cluster.ingest(sha := repo.commit(), repo=url)
    before = cluster.rows("SELECT xmin::text, * FROM ingest.jobs")
    frozen[0].resume()
    eventually(lambda: "lease lost" in worker.log() or "outage" in worker.log())
    assert cluster.rows("SELECT xmin::text, * FROM ingest.jobs") == before
    assert cluster.column("SELECT sha FROM git.file_changes") == [sha]
    assert cluster.rows("TABLE ingest.staging") == []


def test_a_lock_that_is_never_released_does_not_keep_the_scheduler_from_recovering(
    cluster, repo, url
):
    waiting, lost = cluster.enqueue(*repo.commits(2), repo=url)
    cluster.rows("UPDATE ingest.jobs SET state = 'waiting' WHERE id = %s", waiting)
    cluster.rows("INSERT INTO ingest.wakeups (job_id) VALUES (%s)", waiting)
    with cluster.connect(autocommit=False) as frozen:
        frozen.execute("SELECT FROM ingest.jobs WHERE id = %s FOR UPDATE", [waiting])
        cluster.start("scheduler")
        eventually(lambda: cluster.value("SELECT true FROM pg_locks WHERE NOT granted"))
        take = "SET state = 'running', worker_id = gen_random_uuid(), claim = 1"
        cluster.rows(f"UPDATE ingest.jobs {take} WHERE id = %s", lost)
        eventually(lambda: ("queued", 1) in cluster.rows(JOBS))


def test_a_job_that_kills_its_worker_every_time_ends_as_a_failure(cluster, host, repo, url):
    cluster.set(LEASE_SECONDS=0.8)
    deadly, harmless = repo.commits(2)
    holder = f"{HOLDER} AND j.revision = '{deadly}'"

    def kill(request):
        for pid in cluster.column(holder) if request.path.endswith(deadly) else ():
            psutil.Process(pid).kill()

    host.before = kill
    cluster.start_pipeline()
    cluster.enqueue(deadly, harmless, repo=url)
    (failure,) = eventually(cluster.failures)
    assert "worker died" in failure
    eventually(lambda: oracle.held(cluster, url) == {harmless})


def test_enqueue_succeeds_while_redis_is_down_and_workers_resume(cluster, repo, url):
    first, second = repo.commits(2)
    worker, _ = cluster.start_pipeline()
    cluster.ingest(first, repo=url)
    family = worker.family()
    cluster.redis.kill()
    assert cluster.run("enqueue", f"{url}/+/{second}").stdout.strip().isdecimal()
    cluster.redis.start()
    cluster.wait_until_idle()
    assert oracle.held(cluster, url) == {first, second}
    assert worker.family() == family


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stopped_worker_hands_back_its_work_at_no_cost(cluster, host, repo, url, number):
    worker, _ = cluster.start_pipeline()
    host.inject(Stall(600))
    cluster.enqueue(repo.commit(), repo=url)
    eventually(lambda: host.requests)
    family = worker.family()
    worker.signal_all(number)  # as a terminal and systemd do
    assert worker.wait() == (0 if number == signal.SIGTERM else 130)
    assert cluster.rows(JOBS) == [("queued", 0)]
    assert not any(process.is_running() for process in family)


def test_a_stopped_worker_finishes_a_short_request_and_signs_off(cluster, host, repo, url):
    worker, _ = cluster.start_pipeline()
    host.inject(Stall(1))
    cluster.enqueue(repo.commit(), repo=url)
    eventually(lambda: host.requests)
    worker.stop()
    assert cluster.rows("SELECT stage, state FROM ingest.jobs") == [("store", "done")]
    assert cluster.column("SELECT roles FROM ingest.processes") == [["scheduler"]]


def test_a_stopped_worker_leaves_no_temporary_folder(cluster, host, repo, url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    cluster.env["TMPDIR"] = str(folder)
    worker, _ = cluster.start_pipeline()
    cluster.ingest(repo.commit(), repo=url)
    worker.stop()
    assert list(folder.iterdir()) == []


def test_after_ingest_is_killed_the_next_one_cleans_up_and_goes_on(cluster, host, repo, url):
    cluster.set(DATABASE_URL=None, REDIS_URL=None, LEASE_SECONDS=2)
    repo.commits(5)
    host.inject(Stall(600), lambda request: "name-status" in request.query)
    killed = cluster.start("ingest", url)
    eventually(lambda: any("name-status" in request.query for request in host.requests))
    killed.kill()
    assert "5 new" in cluster.run("ingest", url).stdout
    cluster.redis.kill()
    left = [p for p in psutil.process_iter(["cwd"]) if str(cluster.home) in str(p.info)]
    assert left == []


def test_timeout_stops_waiting_and_the_work_stays_queued(cluster, host, repo, url):
    sha = repo.commit()
    assert "still queued" in cluster.run("ingest", f"{url}/+/{sha}", "--timeout=0", status=1).stdout
    cluster.start_pipeline()
    cluster.wait_until_idle()
    assert oracle.held(cluster, url) == {sha}

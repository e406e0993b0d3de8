"""From an event to its rows, with everything run by `up`."""

import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.cluster import PATIENCE, eventually
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import Fault
from tests.support.histories import git_facts
from tests.web.client import (
    ZERO,
    Server,
    batch_ref_updated,
    ref_updated,
    settle,
    stored_refs,
    watch,
)
from worker.runtime.embedded import Servers, programs


@pytest.fixture(scope="module")
def up(postgres):
    with postgres.cluster(template="template0") as cluster:
        cluster.set(IN_FLIGHT=1)
        yield Server(cluster, "up")


@pytest.fixture
def url(up, host, repo):
    """The project "app", watched and crawled once. Its schedule does not come round again."""
    repo.commits(3)
    up.cluster.rows("DELETE FROM ingest.watches")
    url = watch(up.cluster, host.add("app", GitRepository(repo)))
    settle(up.cluster)
    return url


class HeldAnswer(Fault):
    """The answer is made at once, but sent only when the test says so."""

    def __init__(self):
        self.made, self.released = threading.Event(), threading.Event()

    def serve(self, exchange):
        answer = exchange.answer()
        self.made.set()
        self.released.wait(PATIENCE)
        exchange.send(answer)


def assert_current(cluster, url, repo):
    cluster.wait_until_idle()
    facts = git_facts(repo)
    held = cluster.column("SELECT sha FROM git.repository_commits WHERE repository = %s", url)
    assert stored_refs(cluster, url) == facts.refs
    assert sorted(held) == sorted(facts.commits)
    assert cluster.failures() == []


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_late_repeated_and_wrong_events_leave_what_the_host_has(up, url, repo):
    first, second = repo.commits(2)
    for new in (second, first, first, "f" * 40, ZERO):
        assert up.event(ref_updated("app", new=new)).status == 202
        assert_current(up.cluster, url, repo)
    kinds = "SELECT kind FROM git.ref_updates WHERE repository = %s ORDER BY seen_at"
    assert up.cluster.column(kinds, url) == ["create", "fast-forward"]


@pytest.mark.parametrize("step", ["+refs/heads", "+log"])
def test_an_event_that_comes_during_a_crawl_is_not_lost(up, url, repo, host, step):
    held = HeldAnswer()
    host.inject(held, when=lambda request: step in request.path)
    up.event(ref_updated("app", new=repo.commit(f"Before {step}")))
    assert held.made.wait(PATIENCE)
    up.event(ref_updated("app", new=repo.commit()))
    held.released.set()
    assert_current(up.cluster, url, repo)


def test_a_push_asks_for_its_own_refs_alone(up, url, repo, host):
    repo.tag("v1", repo.commit("Tagged"))
    host.requests.clear()
    up.event(ref_updated("app"))
    up.cluster.wait_until_idle()
    assert [request.path.split("/")[2] for request in host.requests] == ["+refs", "+log", "+log"]
    assert list(stored_refs(up.cluster, url)) == ["refs/heads/main"]
    up.event(ref_updated("app", "refs/tags/v1"))
    assert_current(up.cluster, url, repo)
    repo.git("tag", "--delete", "v1")
    up.event(ref_updated("app", "refs/tags/v1", new=ZERO))
    assert_current(up.cluster, url, repo)
    listed = {request.path for request in host.requests if "+refs" in request.path}
    assert listed == {"/app/+refs/heads/main", "/app/+refs/tags/v1"}


@pytest.mark.parametrize(
    "refs", [[f"refs/tags/v{n}" for n in range(5)], ["refs/tags/v*"], ["refs/tags/../../x"]]
)
def test_many_refs_or_odd_names_are_listed_in_the_usual_way(up, url, repo, host, refs):
    repo.tag("v1", repo.commit(f"Tagged as {refs}"))
    host.requests.clear()
    up.event(batch_ref_updated("app", *refs))
    assert_current(up.cluster, url, repo)
    listed = [request.path for request in host.requests if "+refs" in request.path]
    assert listed == ["/app/+refs/heads", "/app/+refs/tags"]


def test_a_renamed_default_branch_is_found_from_the_old_ones_event(up, url, repo):
    repo.git("branch", "--move", "main", "trunk")
    up.event(ref_updated("app", new=ZERO))
    assert_current(up.cluster, url, repo)
    default = "SELECT default_branch FROM git.repositories WHERE url = %s"
    assert up.cluster.value(default, url) == "refs/heads/trunk"


def test_a_push_after_a_crawl_with_other_options_lists_every_ref(up, url, repo):
    repo.tag("v1", repo.commit("Tagged in between"))
    up.cluster.ingest(url, refs=("main",))
    up.event(ref_updated("app"))
    assert_current(up.cluster, url, repo)


def test_a_burst_of_pushes_leaves_the_refs_current(up, url, repo):
    with ThreadPoolExecutor(10) as pool:
        answers = pool.map(up.event, (ref_updated("app", new=repo.commit()) for _ in range(100)))
        assert {answer.status for answer in answers} == {202}
    assert_current(up.cluster, url, repo)


def test_dropped_output_finds_what_no_event_announced(up, url, repo):
    repo.tag("v1", repo.commit())
    up.event({"type": "dropped-output"})
    assert_current(up.cluster, url, repo)


def test_a_dump_taken_during_a_crawl_restores_and_finishes_it(
    postgres, up, url, repo, host, tmp_path
):
    held, dump = HeldAnswer(), tmp_path / "gitiles.dump"
    host.inject(held, when=lambda request: "+log" in request.path)
    up.event(ref_updated("app", new=repo.commit("During the dump")))
    assert held.made.wait(PATIENCE)
    backup = ["--format=custom", f"--file={dump}", up.cluster.database_url]
    subprocess.run([programs() / "pg_dump", *backup], check=True)
    held.released.set()
    with postgres.cluster(template="template0") as restored:
        restore = ["--no-owner", "--single-transaction", f"--dbname={restored.database_url}", dump]
        subprocess.run([programs() / "pg_restore", *restore], check=True)
        assert restored.value("SELECT count(*) FROM ingest.jobs WHERE state = 'running'") == 1
        restored.rows("UPDATE ingest.processes SET expires_at = now()")  # as time would
        restored.set(LEASE_SECONDS=10)
        restored.start_pipeline(concurrency=1)
        assert_current(restored, url, repo)


def test_each_part_that_dies_is_restarted(up, url, repo):
    parent = psutil.Process(up.process.pid)
    parts = parent.children()
    assert len(parts) == 3
    for part in parts:
        part.kill()
    eventually(lambda: all(map(is_gone, parts)))
    assert up.event(ref_updated("app", new=repo.commit("After the restart"))).status == 202
    assert_current(up.cluster, url, repo)
    eventually(lambda: up.process.log().count('"restarting"') == 3)


@pytest.fixture
def embedded(cluster):
    cluster.set(DATABASE_URL=None, REDIS_URL=None, IN_FLIGHT=1)
    yield cluster
    for process in cluster.processes:
        process.kill()
    Servers(cluster.settings.home).stop()


def test_ctrl_c_stops_every_process_and_the_embedded_servers(embedded, host, repo):
    sha = repo.commit()
    url = host.add("app", GitRepository(repo))
    embedded.set(ALLOWED_HOSTS=host.origin)
    up = Server(embedded, "up")
    assert up.post("/enqueue", {"targets": [sha], "repo": url}).status == 202
    eventually(lambda: up.metrics()["commits_stored_total",] == 1)
    family = up.process.family()
    assert {"postgres", "redis-server"} <= {process.name() for process in family}
    up.process.signal_all(signal.SIGINT)
    assert up.process.wait() == 130
    eventually(lambda: all(map(is_gone, family)))
    assert "Traceback" not in up.process.log()


@pytest.mark.parametrize("command", ["serve", "up"])
def test_a_port_in_use_is_one_clear_line(cluster, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cluster.run(command, "--port", taken.getsockname()[1], status=2)
    assert "Address already in use. Give another --port" in result.stderr

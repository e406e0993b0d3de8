"""The embedded servers as the commands use them."""

import json
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.cluster import PATIENCE, eventually
from tests.support.gitiles import GitRepository
from worker.runtime.embedded import Servers

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


@pytest.fixture
def user(cluster):
    """Someone with no settings but a home."""
    cluster.set(DATABASE_URL=None, REDIS_URL=None)
    cluster.forks = None  # the true entry point; `left_behind` cannot see a fork's environment
    yield cluster
    for process in cluster.processes:
        process.kill()
    eventually(Servers(cluster.settings.home).stop)


def left_behind(cluster):
    """A command's children have its environment; the servers run inside its home."""
    home, found = str(cluster.settings.home.resolve()), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(home) or str(cluster.home) == process.environ().get("HOME"):
                found.append(process.cmdline())
    # Root may lack the right to look into Postgres's processes, which its lock gives away.
    return found or Servers(cluster.settings.home).running()


def in_examples():
    documents = [json.loads(path.read_bytes()[4:]) for path in EXAMPLES.glob("*.json")]
    return [commit for document in documents for commit in document.get("log", [document])]


def test_the_examples_go_in_once_and_leave_no_process(user):
    commits = in_examples()
    first = user.run("ingest", EXAMPLES)
    assert f"{len(commits)} new, 0 already stored, 0 failed" in first.stdout
    assert not left_behind(user)
    assert f"0 new, {len(commits)} already stored, 0 failed" in user.run("ingest", EXAMPLES).stdout
    assert not left_behind(user)

    query = "SELECT sha, count(*) AS files FROM git.file_changes GROUP BY sha"
    stored = {row["sha"]: row["files"] for row in user.json("sql", query, "--format", "json")}
    assert stored == {commit["commit"]: len(commit["tree_diff"]) for commit in commits}


def test_two_ingests_share_a_new_home_and_the_last_stops_the_servers(user, host, repo):
    (sha,) = repo.commits(1)
    url = host.add("project", GitRepository(repo))
    may_answer = threading.Event()

    def hold(_):
        may_answer.wait(PATIENCE)

    host.before = hold
    quick, slow = user.start("ingest", EXAMPLES), user.start("ingest", f"{url}/+/{sha}")
    try:
        eventually(lambda: host.requests)
        assert quick.wait() == 0, quick.log()
        assert slow.popen.poll() is None
    finally:
        may_answer.set()
    assert slow.wait() == 0, slow.log()
    assert f"{len(in_examples())} new" in quick.output() and "1 new" in slow.output()
    assert not left_behind(user)


def test_kept_servers_serve_other_programs_until_they_are_stopped(user):
    assert "db start" in user.run("db", "url", status=1).stderr
    url = user.run("db", "start").stdout
    assert user.run("db", "url").stdout == url
    user.run("ingest", EXAMPLES)
    with psycopg.connect(url.strip()) as connection:
        stored = connection.execute("SELECT count(*) FROM git.commits").fetchone()
    assert stored == (len(in_examples()),)
    assert left_behind(user)
    user.run("db", "stop")
    assert not left_behind(user)


def test_a_users_own_postgres_works_with_the_embedded_redis(user):
    user.set(DATABASE_URL=user.database_url)
    user.run("ingest", EXAMPLES)
    assert user.value("SELECT count(*) FROM git.commits") == len(in_examples())
    assert not list(user.settings.home.rglob("PG_VERSION"))
    assert not left_behind(user)

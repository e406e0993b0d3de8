"""`worker.connect()`. That its answers are right is in tests/system/test_ways_in.py."""

import subprocess
import sys
from pathlib import Path

import pytest

import worker
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository, faults
from worker import client

_OWN = """
SELECT pid, state FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'gitiles-ingest python'
"""


def test_importing_the_package_loads_no_library():
    probe = "import sys; old = {*sys.modules}; import worker; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"worker"}


def test_every_public_name_exists_and_is_typed():
    assert all(getattr(worker, name) for name in worker.__all__)
    assert not hasattr(worker, "submit")
    assert Path(worker.__file__).with_name("py.typed").exists()


def test_questions_inside_a_stream_share_its_one_idle_connection(site, db, monkeypatch):
    monkeypatch.setattr(client, "_BATCH", 2)
    seen, shas = set(), []
    for entry in db.feed(repository="team/app"):
        assert len(list(db.search("socket", "team/app"))) == 3
        seen.update(site.cluster.rows(_OWN))
        shas.append(entry.sha)
    assert [state for _, state in seen] == ["idle"]
    assert set(shas) == set(site.app.git("rev-list", "--all").split())


def test_a_log_is_refused_at_the_call_and_may_be_read_among_other_questions(site, db):
    with pytest.raises(worker.NotStoredError, match="v9"):
        db.log("team/app", "v1.0", "v9")
    subjects = [db.commit(entry.sha).subject for entry in db.log("team/app", "v1.0", "v2.0")]
    assert subjects == site.app.git("log", "--format=%s", "v1.0..v2.0").splitlines()


@pytest.mark.parametrize("text", ["a\0b", "a\udcffb"])
def test_text_that_postgres_cannot_take_is_refused_in_any_argument(db, text):
    for question in (
        lambda: db.commit(text),
        lambda: db.contains("team/app", text),
        lambda: db.log("team/app", "v1.0", "v2.0", paths=text),
        lambda: next(db.search(text)),
        lambda: next(db.feed(repository=text)),
    ):
        with pytest.raises(worker.UsageError, match="NUL"):
            question()


def test_a_lost_connection_is_made_again_and_a_closed_one_says_so(site, db):
    db.commit(site["fix"])
    site.cluster.rows(f"SELECT pg_terminate_backend(pid, 60000) FROM ({_OWN}) own")
    assert next(db.feed()).cursor == 1
    db.close()
    eventually(lambda: not site.cluster.rows(_OWN))
    with pytest.raises(worker.UsageError, match="closed"):
        next(db.feed())


def test_what_is_enqueued_can_be_waited_for_and_followed(site, db, repo):
    sha = repo.commit("From Python\n")
    repo.commit(parents=[sha], branch="other")
    url = site.host.add("python", GitRepository(repo))
    news = db.feed(max(entry.cursor for entry in db.feed()), follow=True)
    site.host.inject(faults.Status(403), lambda request: "/private" in request.path, times=None)
    jobs = db.enqueue([url, f"{site.host.url}/private"], refs="main", patches=True)
    assert next(news).sha == sha
    done, failed = db.wait(jobs)
    assert (done.id, done.state, failed.state) == (jobs[0], "done", "failed")
    assert "403" in failed.error
    assert {entry.sha for entry in db.feed(repository=url)} == {sha}
    assert [job.state for job in done.follow_ups] == ["done"]
    assert [file.lines_added for file in db.commit(sha).files] == [1]


def test_with_no_worker_enqueue_warns_and_wait_names_the_cause(cluster, connect):
    with connect(cluster) as db:
        with pytest.raises(ValueError, match="since"):
            db.enqueue("https://git.example/app", since="May")
        with pytest.warns(UserWarning, match="gitiles-ingest up"):
            jobs = db.enqueue("https://git.example/app")
        with pytest.raises(TimeoutError, match="No worker is running"):
            db.wait(jobs, timeout=0)
        with pytest.raises(worker.NotStoredError, match="No job"):
            db.wait(jobs[0] + 1)

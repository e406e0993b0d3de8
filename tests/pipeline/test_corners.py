"""Where two features meet."""

import sys
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from tests.support import oracle
from tests.support.cluster import PATIENCE, eventually
from tests.support.gitiles import Gitiles, GitRepository
from worker.control import watches
from worker.db.connection import Database
from worker.ledger import upkeep
from worker.ledger.job import Options

AS_ON_MACOS = """
import billiard.context as context, worker.cli
context._default_context._default_context = context._concrete_contexts["spawn"]
if __name__ == "__main__":
    worker.cli.main()
"""
REFUSE = """
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE USING ERRCODE = '{}', MESSAGE = 'too much';
END $$;
CREATE TRIGGER refuse BEFORE INSERT ON ingest.commits FOR EACH ROW WHEN (NEW.sha = '{}')
    EXECUTE FUNCTION refuse()
"""


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


def test_a_command_leaves_other_peoples_fetches_alone(cluster, repo, url):
    with Gitiles(credentials=("Authorization", "Bearer secret")) as private:
        cluster.enqueue(*repo.commits(12), repo=private.add("repo", GitRepository(repo)))
        assert "12 new, 0 already stored, 0 failed" in cluster.run("ingest", url).stdout
        assert (private.requests, cluster.failures()) == ([], [])


@pytest.mark.parametrize("target", ["", "/+/main", "/+log/main~1..main"])
def test_the_job_that_a_waiting_one_follows_is_not_pruned(cluster, repo, url, target):
    repo.commits(2)
    hold_back = "UPDATE ingest.jobs SET blocked_by = NULL WHERE follows IS NOT NULL"
    (source,) = cluster.enqueue(url + target, patches=True)
    cluster.rows(hold_back)
    cluster.start_pipeline()
    eventually(lambda: cluster.value("SELECT state FROM git.job_status(%s)", source) == "done")
    cluster.rows("UPDATE ingest.jobs SET finished_at = finished_at - interval '30 hours'")
    with closing(Database(cluster.settings)) as database, database.transaction() as tx:
        upkeep.prune(tx)

    cluster.rows("UPDATE ingest.jobs SET state = 'queued' WHERE follows IS NOT NULL")
    cluster.wait_until_idle()
    assert set(cluster.column("SELECT lines_added FROM git.file_changes")) == {1}


@pytest.mark.parametrize(("code", "fails"), [("53400", True), ("53100", False)])
def test_a_commit_that_postgres_always_refuses_holds_up_no_other(cluster, repo, url, code, fails):
    bad, *good = repo.commits(5)
    cluster.rows(REFUSE.format(code, bad))
    cluster.set(RETRY_SECONDS=0.002 if fails else 1)
    cluster.start_pipeline()
    job, *_ = cluster.enqueue(bad, *good, repo=url)
    eventually(lambda: oracle.held(cluster, url) == set(good))
    if fails:
        assert "too much" in eventually(cluster.failures)[0]
    else:  # a full disk is no fault of the commit's
        state = "SELECT state, attempts FROM ingest.jobs WHERE id = %s"
        eventually(lambda: cluster.rows(state, job) == [("delayed", 0)])


def test_a_file_that_is_still_unreadable_fails_again_at_once(pipeline, url, tmp_path):
    (path := tmp_path / "commit.json").write_bytes(b"\xff\xff\xff")
    pipeline.ingest(path, repo=url, patches=True)
    assert "1 failed" in pipeline.run("retry", "--all", status=1).stdout
    assert len(pipeline.failures()) == 1


def test_a_watch_that_is_blocked_holds_up_neither_other_watches_nor_other_work(
    pipeline, host, repo
):
    sha = repo.commit()
    blocked, watched, other = (host.add(name, GitRepository(repo)) for name in "abc")
    with pipeline.connect(autocommit=False) as idle:
        idle.execute("SELECT git.enqueue(%s, %s)", [blocked, sha])
        with closing(Database(pipeline.settings)) as database, database.transaction() as tx:
            for each in (blocked, watched):
                watches.add(tx, each, Options(), all_repos=False, schedule=timedelta(days=1))
        eventually(lambda: oracle.held(pipeline, watched))
        pipeline.ingest(sha, repo=other)
    eventually(lambda: pipeline.value("SELECT count(last_success_at) FROM ingest.watches") == 2)


def test_it_works_where_billiard_would_spawn_its_pool(cluster, repo, url):
    repo.commits(4)
    cluster.command = [sys.executable, "-c", AS_ON_MACOS]
    assert "4 new" in cluster.run("ingest", url).stdout


def test_a_gap_outlives_the_job_that_left_it(pipeline, host, repo, url):
    repo.commits(3)
    asked, deleted = threading.Event(), threading.Event()

    def wait_for_the_deletion(request):
        if "name-status" in request.query:
            asked.set()
            deleted.wait(PATIENCE)

    host.before = wait_for_the_deletion
    pipeline.enqueue(url)
    assert asked.wait(PATIENCE)
    pipeline.rows("DELETE FROM ingest.jobs")
    deleted.set()
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)

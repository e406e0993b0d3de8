"""A step gives its process back, wherever it is stuck, and shows as running until then."""

import sys

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import Stall

SLEEP_IN_SQL = """
CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_sleep(600); RETURN NEW; END $$;
CREATE TRIGGER hang BEFORE INSERT ON ingest.commits FOR EACH ROW
WHEN (NEW.subject = 'stuck') EXECUTE FUNCTION hang()
"""
SLEEPING = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'
"""
JOB = "SELECT state, attempts FROM ingest.jobs WHERE id = %s"


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


@pytest.fixture(params=["C", "SQL"])
def stuck(request, cluster, repo):
    """A commit on which a worker that is started from now on gets stuck."""
    if request.param == "C":
        cluster.command = [sys.executable, "-m", "tests.pipeline.stuck_in_c"]
    else:
        cluster.rows(SLEEP_IN_SQL)
    return repo.commit("stuck")


def test_a_stuck_step_shows_as_running_and_cancel_frees_its_process(cluster, repo, url, stuck):
    cluster.set(LEASE_SECONDS=1.5)
    cluster.start_pipeline(concurrency=1)
    (id_,) = cluster.enqueue(stuck, repo=url)
    eventually(lambda: cluster.value("SELECT stage = 'parse' FROM ingest.jobs"))
    lease = cluster.value("SELECT max(expires_at) + interval '1 s' FROM ingest.processes")
    eventually(lambda: cluster.value("SELECT now() > %s", lease))
    assert cluster.json("status", "--json")["running"] == 1
    assert cluster.rows(JOB, id_) == [("running", 0)]

    cluster.run("cancel", id_)
    cluster.ingest(other := repo.commit(), repo=url)
    assert (oracle.held(cluster, url), cluster.value(SLEEPING)) == ({other}, 0)


def test_a_step_past_its_limit_is_stopped_and_its_job_fails(cluster, repo, url, stuck):
    cluster.set(STEP_SECONDS=0.5)
    cluster.start_pipeline(concurrency=1)
    id_, _ = cluster.ingest(stuck, other := repo.commit(), repo=url)
    assert cluster.rows(JOB, id_) == [("failed", 3)]
    assert "raise GITILES_INGEST_STEP_SECONDS" in cluster.failures()[0]
    assert (oracle.held(cluster, url), cluster.value(SLEEPING)) == ({other}, 0)


def test_waiting_for_a_host_or_a_lock_costs_no_attempt(cluster, host, repo, url):
    cluster.set(STEP_SECONDS=0.5)
    host.inject(Stall(1.5))
    cluster.start_pipeline(concurrency=1)
    with cluster.connect(autocommit=False) as obstacle:
        obstacle.execute("SELECT FROM ingest.feed_counter FOR UPDATE")
        (id_,) = cluster.enqueue(repo.commit(), repo=url)
        error = eventually(lambda: cluster.value("SELECT error FROM ingest.jobs"))
    assert "for a lock" in error
    cluster.wait_until_idle()
    assert cluster.rows(JOB, id_) == [("done", 0)]

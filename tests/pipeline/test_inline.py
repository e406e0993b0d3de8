"""A process that serves every stage takes an answer to the store itself, and loses nothing."""

from contextlib import closing

import pytest

from tests.support import oracle
from tests.support.gitiles import GitRepository
from worker.ledger.job import STAGES
from worker.ledger.leases import Lease
from worker.pipeline import runner
from worker.runtime.pool import Overdue
from worker.sources import ratelimit
from worker.sources.client import Client

JOBS = "SELECT stage, state, attempts FROM ingest.jobs"
STAGED = "SELECT count(*) FROM ingest.staging"


@pytest.fixture
def run(cluster):
    settings, lease = cluster.settings, Lease(cluster.settings, STAGES)
    limiter = ratelimit.RateLimiter(cluster.redis.client, settings)
    with closing(lease.database), closing(Client(settings, limiter)) as client:
        made = runner.Runner(settings, lease, client, lambda _: None, stages=STAGES)
        yield lambda *stages: [made.run_batch(stage, call_for_help=False) for stage in stages]


@pytest.fixture
def url(cluster, host, repo):
    made = host.add("repo", GitRepository(repo))
    cluster.enqueue(repo.commit(), repo=made)
    return made


def test_one_claim_fetches_parses_and_stores(cluster, run, url):
    run("fetch")
    assert cluster.rows(JOBS) == [("store", "done", 0)]
    assert len(oracle.held(cluster, url)) == 1


def test_a_worker_for_the_later_stages_gets_its_share(cluster, run, url):
    other = Lease(cluster.settings, ["store"])
    with closing(other.database), other.claim():
        run("fetch", "parse")
        assert (cluster.rows(JOBS), cluster.value(STAGED)) == ([("store", "queued", 0)], 1)


def test_a_large_answer_is_staged(cluster, run, url, monkeypatch):
    monkeypatch.setattr(runner, "_MOST_INLINE_BYTES", 100)
    run("fetch")
    assert (cluster.rows(JOBS), cluster.value(STAGED)) == ([("parse", "queued", 0)], 1)


def test_an_error_is_charged_to_its_stage_and_costs_no_request(cluster, host, run, url):
    cluster.rows("ALTER TABLE ingest.commits ADD CONSTRAINT never CHECK (false)")
    run(*STAGES)
    assert cluster.rows(JOBS) == [("store", "queued", 1)]
    cluster.rows("ALTER TABLE ingest.commits DROP CONSTRAINT never")
    run("store")
    assert (len(oracle.held(cluster, url)), len(host.requests)) == (1, 1)


def test_an_answer_that_is_lost_on_the_way_is_fetched_again(cluster, run, url, monkeypatch):
    def stop(*_):
        # It holds none of the host's slots meanwhile.
        assert cluster.rows(JOBS) == [("parse", "running", 0)]
        raise Overdue

    with monkeypatch.context() as patch, pytest.raises(Overdue):
        patch.setattr(runner, "store_records", stop)
        run("fetch")
    assert run("parse", "fetch") == [True, True]
    assert cluster.rows(JOBS) == [("store", "done", 0)]
    assert len(oracle.held(cluster, url)) == 1

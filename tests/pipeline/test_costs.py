"""Work costs what its job does, however much is stored, has failed, or cannot be vacuumed."""

from types import SimpleNamespace

import pytest

from tests.support import growth
from tests.support.costs import metered, rows_handled
from tests.support.gitiles import Gitiles
from tests.support.oldest_postgres import running_oldest_postgres
from worker.jobs.crawl.frontier import Frontier
from worker.ledger.job import Options


@pytest.fixture(scope="module", params=[15, 18])
def meter(request, postgres):
    if request.param == 18:
        with metered(postgres) as made:
            yield made
    else:
        with running_oldest_postgres() as oldest, metered(oldest) as made:
            yield made


@pytest.fixture(scope="module")
def host():
    with Gitiles() as server:
        yield server


def test_a_range_between_two_branches_costs_in_proportion_to_their_length(meter, host):
    small, large = (
        rows_handled(meter.cluster, *growth.two_branches(meter, n)) for n in (500, 2000)
    )
    assert 3 * small < large < 5 * small


def test_idle_crawls_under_an_old_snapshot_stay_cheap(meter, host):
    (early, _), (late, _) = growth.idle_crawls(meter, host, 1, [20, 100], sample=20)
    assert late < 1.35 * early


@pytest.mark.parametrize(
    ("since", "ways"),
    [
        (True, [{}, {"patches": True, "refs": ("main",)}]),
        (False, [{"patches": True}]),
    ],
    ids=["since", "whole"],
)
def test_a_push_does_not_cost_the_stored_history(meter, host, since, ways):
    small, large = (growth.Pushed(meter, host, size, since=since) for size in (100, 700))
    for options in ways:
        assert large.cost(**options) < 1.5 * small.cost(**options), options


def test_the_scheduler_does_not_read_old_failures(meter):
    few, many = (growth.scheduler_with_failures(meter, more) for more in (300, 2700))
    assert many < 1.5 * few


def test_a_crawls_next_step_does_not_read_every_commit_while_many_tags_wait(postgres):
    crawl = SimpleNamespace(id=1, repository_id=1, options=Options())
    with metered(postgres) as meter:
        growth.two_branches(meter, 2000)
        meter.cluster.rows("""
            INSERT INTO ingest.frontier (repository_id, crawl_job_id, sha, rank)
            SELECT 1, 1, md5(n::text), 4 FROM generate_series(1, 3000) n;
            ANALYZE ingest.frontier, ingest.commits; SELECT pg_stat_force_next_flush()""")
        assert meter.ask(lambda tx: Frontier(tx, crawl).next())
        assert meter.buffers(lambda: meter.ask(lambda tx: Frontier(tx, crawl).next())) < 20

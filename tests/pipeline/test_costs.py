"""Work costs what its job does, however much is stored, has failed, or cannot be vacuumed."""

from types import SimpleNamespace

import pytest

from tests.support import growth
from tests.support.costs import metered, rows_handled
from tests.support.gitiles import Gitiles
from tests.support.oldest_postgres import running_oldest_postgres
from worker.jobs.crawl.frontier import Frontier
from worker.ledger.job import Options

CHILDREN_BY_JOIN = """
SELECT p.sha FROM git.commits c JOIN git.commit_parents p ON p.parent = c.sha WHERE c.sha = %s
"""


@pytest.fixture(scope="module", params=[15, 18])
def server(request, postgres):
    if request.param == 18:
        yield postgres
    else:
        with running_oldest_postgres() as oldest:
            yield oldest


@pytest.fixture(scope="module")
def meter(server):
    with metered(server) as made:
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


def test_parents_and_children_are_found_without_reading_every_commit(server):
    parents = "SELECT parent FROM git.commit_parents WHERE sha = %s"
    with metered(server) as meter:
        _, _, tip, _ = growth.two_branches(meter, 1000)
        parent = meter.cluster.value(parents, tip)
        meter.cluster.rows("ANALYZE ingest.commits, ingest.merge_parents")
        for query, sha, answer in [
            (parents, tip, [parent]),
            ("SELECT sha FROM git.commit_parents WHERE parent = %s", parent, [tip]),
            ("SELECT ingest.climb(ARRAY[%s], NULL, 9)", parent, [parent, tip]),
            (CHILDREN_BY_JOIN, parent, [tip]),
        ]:
            assert meter.cluster.column(query, sha) == answer
            assert rows_handled(meter.cluster, query, sha) < 50, query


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

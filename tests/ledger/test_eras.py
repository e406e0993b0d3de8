"""No job is left behind in an era that has been retired."""

import pytest

from tests.support.cluster import eventually
from tests.support.costs import metered
from tests.support.gitiles import Generated
from tests.support.gitiles.faults import Status
from worker.control import failures

FIRST = "SELECT coalesce(max(era), 0) FROM ingest.first_era"
STORED = "SELECT sha FROM git.commits"


@pytest.fixture
def meter(postgres):
    with metered(postgres) as made:
        yield made


def let_time_pass(meter):
    meter.cluster.rows(
        "DO $$ BEGIN FOR n IN 1..500 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$"
    )
    for _ in range(4):
        meter.chores()


def retire_an_era(meter):
    first = meter.cluster.value(FIRST)
    let_time_pass(meter)
    eventually(lambda: meter.chores() or meter.cluster.value(FIRST) > first)


def test_open_jobs_and_retried_failures_outlive_their_era(meter, host):
    source = Generated(2, files=1)
    url = host.add("repo", source)
    host.inject(Status(400))
    (failure,) = meter.cluster.enqueue(source.shas[0], repo=url)
    meter.work()
    meter.cluster.enqueue(source.shas[1], repo=url)
    retire_an_era(meter)
    assert len(meter.cluster.failures()) == 1
    meter.ask(lambda tx: failures.retry(tx, [failure], None))
    meter.work()
    assert set(meter.cluster.column(STORED)) == set(source.shas)


def test_an_era_is_kept_for_a_transaction_that_has_added_a_job_to_it(meter, host):
    source = Generated(1, files=1)
    with meter.cluster.connect(autocommit=False) as user:
        user.execute("SELECT git.enqueue(%s, %s)", (host.add("repo", source), source.tip))
        let_time_pass(meter)
        assert meter.cluster.value("SELECT last_value FROM ingest.era WHERE is_called") == 1
        assert meter.cluster.value(FIRST) == 0
    retire_an_era(meter)
    meter.work()
    assert meter.cluster.column(STORED) == [source.tip]


def test_a_job_from_an_old_snapshot_joins_the_present_era(meter, host):
    source = Generated(1, files=1)
    with meter.cluster.connect(autocommit=False) as user:
        user.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM git.commits")
        retire_an_era(meter)
        user.execute("SELECT git.enqueue(%s, %s)", (host.add("repo", source), source.tip))
    meter.work()
    assert meter.cluster.column(STORED) == [source.tip]

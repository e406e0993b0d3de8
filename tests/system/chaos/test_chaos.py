"""The short chaos run. `python -m tests.system.chaos` is the long one."""

import pytest

from tests.support.gitiles import Generated, Gitiles
from tests.support.postgres import running_postgres
from tests.system.chaos.run import Chaos
from tests.system.chaos.workload import Workload


@pytest.fixture(scope="module")
def chaos():
    with running_postgres() as postgres, Gitiles() as host:  # its own, since it gets killed
        made = Chaos(postgres, host, Workload(host, Generated(2500, files=2), ids=400))
        host.delay_per_commit = 0.003
        yield made


def test_nothing_is_lost_doubled_stuck_or_seen_in_part(chaos):
    report = chaos.run(seed=0)
    assert not any(report.harm.values()), report
    assert report.faults >= 20 and report.seen > 2500


def test_the_check_fails_when_a_guard_is_broken(chaos):
    report = chaos.run(seed=0, only=["flush Redis"], broken="atomicity")
    assert report.partial

"""`history_complete` under --since, in histories too long to climb at each push."""

from tests.support.costs import metered
from tests.support.gitiles import GitRepository

COMPLETE = "SELECT substr(name, 12), history_complete FROM git.refs"


def test_each_ref_is_judged_by_the_gaps_below_it_as_they_come_and_go(postgres, host, repo):
    old = repo.commits(3, "cut")
    since = repo.now + 1
    cut, whole = repo.commits(80, "cut"), repo.commits(80)
    repo.commit(parents=[whole[10], old[0]], branch="merged")
    url = host.add("repo", GitRepository(repo))
    expected = {"main": True, "cut": False, "merged": False}
    with metered(postgres) as meter:

        def crawl(since):
            meter.ingest(url, since=since)
            return dict(meter.cluster.rows(COMPLETE))

        assert crawl(since) == expected
        for branch in expected:
            repo.commit(branch=branch)
        repo.commit(parents=[cut[40]], branch="off-cut")
        repo.commit(parents=[whole[40]], branch="off-main")
        expected |= {"off-cut": False, "off-main": True}
        assert crawl(since) == expected
        assert crawl(since - 100) == expected  # the gap moves down
        assert crawl(None) == dict.fromkeys(expected, True)

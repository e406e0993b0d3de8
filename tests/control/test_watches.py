"""Scheduled crawls."""

from datetime import datetime

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import Stall, Status

CRAWLS = "SELECT count(*) FROM ingest.jobs WHERE kind = 'crawl'"
SUCCEEDED = "SELECT bool_and(last_success_at IS NOT NULL AND job_id IS NULL) FROM ingest.watches"


@pytest.fixture
def url(host, repo):
    repo.commit()
    return host.add("repo", GitRepository(repo))


def test_a_push_appears_with_no_further_command_until_the_watch_is_removed(pipeline, repo, url):
    pipeline.run("watch", "add", f"{url}.git/", "--every", "1s")
    eventually(lambda: oracle.held(pipeline, url))
    sha = repo.commit()
    eventually(lambda: pipeline.column("SELECT sha FROM git.refs") == [sha])
    pipeline.run("watch", "remove", url)
    assert pipeline.json("watch", "list", "--json") == []
    assert "is not watched" in pipeline.run("watch", "remove", url, status=2).stderr


def test_two_schedulers_start_a_crawl_once_and_missed_runs_collapse(cluster, host, repo, url):
    for name in ("a", "b", "c"):
        host.add(name, GitRepository(repo))
    cluster.run("watch", "add", url, "--cron", "0 3 29 2 *")
    cluster.rows(
        "INSERT INTO ingest.watches (url, all_repos, options, every, next_run_at)"
        " SELECT %s || name, false, '{}', '1 hour', 'infinity' FROM unnest('{a,b,c}'::text[]) name",
        f"{host.url}/",
    )
    cluster.start_pipeline(), cluster.start("scheduler")
    schedulers = "SELECT count(*) FROM ingest.processes WHERE 'scheduler' = ANY (roles)"
    eventually(lambda: cluster.value(schedulers) == 2)
    cluster.rows(
        "UPDATE ingest.watches SET next_run_at = now() - interval '30 days' WHERE cron IS NULL;"
        " NOTIFY gitiles_ingest_jobs"
    )
    eventually(lambda: cluster.value(SUCCEEDED))
    assert cluster.value(CRAWLS) == 4
    listed = {watch["url"]: watch for watch in cluster.json("watch", "list", "--json")}
    following = datetime.fromisoformat(listed[url]["next_run_at"])
    assert (following.month, following.day, following.hour, following.minute) == (2, 29, 3, 0)


def test_a_slow_crawl_does_not_pile_up_behind_itself(pipeline, host, url):
    host.inject(Stall(4))
    pipeline.run("watch", "add", url, "--every", "1s")
    overdue = "SELECT next_run_at < now() - interval '1.5 s' AND job_id > 0 FROM ingest.watches"
    eventually(lambda: pipeline.value(overdue))
    assert pipeline.value(f"{CRAWLS} AND finished_at IS NULL") <= 1


def test_a_watched_host_picks_up_new_repositories(pipeline, host, repo, url):
    pipeline.run("watch", "add", host.url, "--all-repos", "--every", "1s")
    eventually(lambda: oracle.held(pipeline, url))
    newcomer = host.add("team/newcomer", GitRepository(repo))
    eventually(lambda: oracle.held(pipeline, newcomer))


def test_a_url_that_can_only_be_a_repository_is_not_watched_as_an_index(pipeline, url):
    pipeline.run("watch", "add", f"{url}.git", "--all-repos")
    assert [watch["all_repos"] for watch in pipeline.json("watch", "list", "--json")] == [False]
    eventually(lambda: pipeline.value(SUCCEEDED))
    assert oracle.held(pipeline, url)


def test_the_list_shows_the_last_error_until_a_run_succeeds(pipeline, host, url):
    host.before = lambda request: Status(400)
    pipeline.run("watch", "add", url, "--every", "1s")
    eventually(lambda: pipeline.value("SELECT last_error FROM ingest.watches"))
    table = pipeline.run("watch", "list").stdout
    assert url in table and "never" in table and "400" in table
    assert len(pipeline.failures()) == 1
    host.before = None
    eventually(lambda: pipeline.value(SUCCEEDED))
    (watch,) = pipeline.json("watch", "list", "--json")
    assert (watch["last_error"], pipeline.failures()) == (None, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cron", "61 * * * *"], "five fields"),
        (["--every", "5"], "with a unit"),
        (["--every", "5m", "--cron", "* * * * *"], "not both"),
    ],
)
def test_a_wrong_schedule_is_refused(pipeline, url, arguments, cause):
    assert cause in pipeline.run("watch", "add", url, *arguments, status=2).stderr
    assert pipeline.rows("TABLE ingest.watches") == []

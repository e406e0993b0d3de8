import re
from pathlib import Path

import pytest
import redis

from tests.support import oracle
from tests.support.gitiles import GitRepository, faults
from worker.errors import UsageError
from worker.runtime.services import require_permissions

DOCS = (Path(__file__).parents[2] / "docs" / "howto/deploy.md").read_text()
DOCUMENTED = re.search(r"ACL SETUSER gitiles on >PASSWORD (.*)", DOCS)[1]


def as_user(cluster, rules: str) -> str:
    cluster.redis.client.execute_command("ACL SETUSER ada reset on >Secret", *rules.split())
    url = cluster.redis.url.replace("://", "://ada:Secret@")
    cluster.set(REDIS_URL=url)
    return url


def test_each_missing_permission_is_named_and_asking_changes_nothing(cluster):
    for rules, lack in {
        f"{DOCUMENTED} -@scripting": "may not run scripts (SCRIPT).",
        f"{DOCUMENTED} -multi": "may not use transactions.",
        f"{DOCUMENTED} -@blocking": "may not use the queues fetch, parse, store (BRPOP).",
        DOCUMENTED.replace("~_kombu.*", "~_kombu.binding.*"): "may not use kombu's keys",
        DOCUMENTED.replace("~gitiles-ingest:*", ""): "may not use the rate limit's keys",
    }.items():
        with (
            redis.Redis.from_url(as_user(cluster, rules)) as client,
            pytest.raises(UsageError, match=re.escape(lack)) as caught,
        ):
            require_permissions(client)
        assert str(caught.value).endswith(DOCUMENTED)
    assert cluster.redis.client.keys() == []


def test_a_worker_whose_user_may_not_run_scripts_stops_with_one_line(cluster):
    as_user(cluster, "~* +@all -@scripting")
    (line,) = cluster.run("worker", status=2).stderr.splitlines()
    assert "may not run scripts" in line and "Secret" not in line


def test_the_documented_permissions_are_enough_for_a_throttled_crawl(cluster, host, repo):
    repo.commits(3)
    url = host.add("repo", GitRepository(repo))
    host.inject(faults.Status(429))
    as_user(cluster, DOCUMENTED)
    cluster.set(RATE=100)
    cluster.run("ingest", url)
    oracle.assert_mirrors(cluster, url, repo)
    assert cluster.redis.client.acl_log() == []

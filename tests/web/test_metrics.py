from collections import Counter

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository, faults
from tests.web.client import Server, queued, ref_updated, settle, watch
from tests.web.programs import promtool

CRAWLED = """
INSERT INTO ingest.crawl_states (repository_id, last_crawled_at)
SELECT id, {} FROM ingest.repositories
"""
APP = "https://git.example/app"
HOUR = 3600


def hours(seconds):
    return round(seconds / HOUR)


def test_any_server_reports_what_other_processes_did(cluster, host, repo):
    repo.commits(7)
    url, name = watch(cluster, host.add("app", GitRepository(repo))), host.origin.split("/")[-1]
    host.inject(faults.Status(429))
    host.inject(faults.Html(), when=lambda request: "absent" in request.path, times=None)
    cluster.enqueue(f"{url}/+/absent")
    cluster.start_pipeline(concurrency=2)
    settle(cluster)
    first, second = Server(cluster), Server(cluster)
    eventually(lambda: first.metrics()["processes", "store"] == 2)
    failed = cluster.value("SELECT stage FROM ingest.jobs WHERE state = 'failed'")
    for metrics in (first.metrics(), second.metrics()):
        requests = {key[1:]: n for key, n in metrics.items() if key[0] == "requests_total"}
        assert requests == Counter((name, str(request.status)) for request in host.requests)
        assert metrics["throttled_requests_total", name] == 1
        assert metrics["commits_stored_total",] == metrics["repository_commits", url] == 7
        assert metrics["failures", failed] == metrics["processes", "scheduler"] == 1
        assert metrics["repository_overdue_seconds", url] == 0
    promtool("check", "metrics", input=first.get("/metrics").text)


def test_jobs_are_counted_and_aged_by_stage_and_state(server):
    cluster = server.cluster
    ids = cluster.enqueue(*(f"{APP}/+/{digit * 40}" for digit in "12345"))
    change = "UPDATE ingest.jobs SET {} WHERE id = %s"
    cluster.rows(change.format("created_at = now() - interval '2 hours'"), ids[0])
    cluster.rows(change.format("state = 'delayed', run_at = now() + '1 day'"), ids[1])
    cluster.rows(change.format("stage = 'store', run_at = now() - interval '1 hour'"), ids[2])
    cluster.rows(change.format("state = 'done', finished_at = now()"), ids[3])
    metrics = server.metrics()
    jobs = {key[1:]: number for key, number in metrics.items() if key[0] == "jobs"}
    ages = {cell: hours(metrics["oldest_job_age_seconds", *cell]) for cell in jobs}
    assert len(jobs) == 3 * 4
    assert +Counter(jobs) == {
        ("fetch", "queued"): 2,
        ("fetch", "delayed"): 1,
        ("store", "queued"): 1,
    }
    assert +Counter(ages) == {("fetch", "queued"): 2, ("store", "queued"): 1}


@pytest.mark.parametrize(
    ("crawled", "age", "overdue"), [("3 hours", 3, 0), ("30 hours", 30, 6), (None, 48, 48)]
)
def test_a_repository_is_overdue_from_when_its_schedule_called(server, crawled, age, overdue):
    cluster = server.cluster
    cluster.enqueue(watch(cluster, APP), "https://git.example/unwatched")
    cluster.rows("UPDATE ingest.watches SET created_at = now() - interval '2 days'")
    cluster.rows(CRAWLED.format("now() - %s::interval"), crawled)
    metrics = server.metrics()
    assert hours(metrics["repository_crawl_age_seconds", APP]) == age
    assert hours(metrics["repository_overdue_seconds", APP]) == overdue
    assert ("repository_overdue_seconds", "https://git.example/unwatched") not in metrics


def test_a_cron_watch_is_overdue_from_its_first_missed_time(server):
    cluster = server.cluster
    cluster.enqueue(watch(cluster, APP))
    cluster.rows("UPDATE ingest.watches SET every = NULL, cron = '0 6 1 * *', created_at = 'epoch'")
    cluster.rows(CRAWLED.format("'2020-01-15Z'"))
    expected = cluster.value("SELECT extract(epoch FROM now() - '2020-02-01 06:00Z')::float8")
    assert server.metrics()["repository_overdue_seconds", APP] == pytest.approx(expected, abs=600)


def test_a_repository_that_left_a_watched_index_is_not_overdue(server):
    cluster, gone = server.cluster, "https://git.example/gone"
    index = watch(cluster, "https://git.example", all_repos=True)
    cluster.enqueue(APP, gone, failing := "https://git.example/failing")
    cluster.rows(
        "UPDATE ingest.jobs SET state = 'failed', error = 'No.', finished_at = now() - "
        "CASE id WHEN (SELECT max(id) FROM ingest.jobs) THEN interval '1h' ELSE '8 days' END;"
        "UPDATE ingest.watches SET created_at = 'epoch', last_success_at = now() - interval '27h';"
        + CRAWLED.format("now() - CASE name WHEN 'app' THEN interval '26h' ELSE '9 days' END")
    )
    metrics = server.metrics()
    assert hours(metrics["index_overdue_seconds", index]) == 3
    assert hours(metrics["repository_overdue_seconds", APP]) == 2
    assert hours(metrics["repository_overdue_seconds", failing]) == 8 * 24
    assert ("repository_overdue_seconds", gone) not in metrics


def test_health_says_which_server_is_down_and_recovers(postgres, cluster):
    def health():
        answer, metrics = server.get("/healthz"), server.metrics()
        assert {name: "ok" if metrics["service_up", name] else "down" for name in answer.json} == (
            answer.json
        )
        return answer.status, answer.json

    watch(cluster, APP)
    name = cluster.value("SELECT current_database()")
    cluster.redis.kill()
    server = Server(cluster)
    assert health() == (503, {"postgres": "ok", "redis": "down"})
    assert "Redis does not answer" in server.get("/").text
    assert server.event(ref_updated("app")).status == 202

    cluster.redis.start()
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute(
        f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    assert health() == (503, {"postgres": "down", "redis": "ok"})
    assert ("commits_stored_total",) not in server.metrics()
    assert server.event(ref_updated("app")).status == 503
    page = server.get("/")
    assert (page.status, "Postgres is down" in page.text) == (503, True)

    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert health() == (200, {"postgres": "ok", "redis": "ok"})
    assert queued(cluster) == [("crawl", APP)]
    assert "Traceback" not in server.process.log()

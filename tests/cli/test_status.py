import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.web.client import watch
from worker.db import repositories
from worker.db.connection import Database

APP = "https://git.example/app"
COUNTS = ("queued", "running", "failed", "commits")


def counts(status):
    return [status[name] for name in COUNTS]


def fail(cluster, id_, error, ago="0s"):
    cluster.rows(
        "UPDATE ingest.jobs SET state = 'failed', attempts = 3, error = %s, "
        "finished_at = now() - %s::interval WHERE id = %s",
        *(error, ago, id_),
    )


def test_a_removal_that_was_cut_short_is_named_with_the_command_that_ends_it(cluster):
    cluster.enqueue(APP)
    with closing(Database(cluster.settings)) as database, database.transaction() as tx:
        repositories.retire(tx, APP)
    assert f"run: gitiles-ingest repo remove {APP}\n" in cluster.run("status").stdout


def test_an_empty_database_has_no_work_and_no_problem(cluster):
    status = cluster.json("status", "--json")
    assert (counts(status), status["problems"]) == ([0, 0, 0, 0], [])
    assert cluster.json("failures", "--json") == []


def test_status_names_each_missing_process_until_it_runs(cluster, host, repo):
    shas = repo.commits(3)
    cluster.enqueue(*shas, repo=host.add("app", GitRepository(repo)))
    said = cluster.run("status").stdout
    assert "Jobs: 3 to do, 0 running, 0 failed" in said
    assert "No worker serves the fetch queue, which has 3 jobs waiting" in said
    assert "No scheduler runs" in said
    assert said.count("Run: gitiles-ingest up\n") == 2

    cluster.start("scheduler")
    cluster.start("worker", "--queues", "fetch,parse", "--concurrency", 1)
    eventually(lambda: cluster.value("SELECT true FROM ingest.jobs WHERE stage = 'store'"))
    (problem,) = cluster.json("status", "--json")["problems"]
    assert problem.endswith("Run: gitiles-ingest worker --queues store")

    cluster.start("worker", "--queues", "store", "--concurrency", 1)
    cluster.wait_until_idle()
    status = cluster.json("status", "--json")
    assert (counts(status), status["problems"]) == ([0, 0, 0, 3], [])
    assert [stage["workers"] for stage in status["stages"].values()] == [1, 1, 1]


def test_a_scheduler_whose_lease_has_lapsed_does_not_count(cluster):
    watch(cluster, APP)
    cluster.rows(
        "INSERT INTO ingest.processes (id, name, roles, expires_at) "
        "VALUES (gen_random_uuid(), 'dead', '{scheduler}', now())"
    )
    assert "watches are not crawled. Run: gitiles-ingest up" in cluster.run("status").stdout


def test_with_redis_down_status_says_so_and_still_counts_every_open_job(cluster):
    ids = cluster.enqueue(*(f"{APP}{number}" for number in range(4)))
    cluster.rows("UPDATE ingest.jobs SET state = 'waiting' WHERE id = %s", ids[0])
    cluster.rows("UPDATE ingest.jobs SET state = 'delayed', run_at = now() WHERE id = %s", ids[1])
    fail(cluster, ids[2], "No.")
    cluster.redis.kill()
    status = cluster.json("status", "--json")
    assert counts(status) == [3, 0, 1, 0]
    assert status["problems"][0].startswith("Redis does not answer")


def test_failures_are_listed_newest_first_and_their_text_cannot_act_on_a_terminal(cluster):
    commit, error = f"{APP}/+/{'a' * 40}", "The host said \x1b[2J\x9b\u202e."
    newer, older = cluster.enqueue(commit, APP)
    fail(cluster, newer, error)
    fail(cluster, older, "Gone.", ago="1 day")
    listed = cluster.json("failures", "--json")
    assert [[f[key] for key in ("id", "target", "stage", "attempts", "error")] for f in listed] == [
        [newer, commit, "fetch", 3, error],
        [older, APP, "fetch", 3, "Gone."],
    ]
    assert (datetime.now(UTC) - datetime.fromisoformat(listed[1]["time"])) // timedelta(1) == 1
    result = cluster.run("failures", "--limit", 1)
    assert f"{newer}  {commit}\n  The host said \\x1b[2J\\x9b\\u202e.\n" in result.stdout
    assert "Gone." not in result.stdout
    assert "newest 1 of 2" in result.stderr


def test_ingest_does_not_load_the_orm():
    arguments = [sys.executable, "-X", "importtime", "-c", "import worker.cli.foreground"]
    loaded = subprocess.run(arguments, capture_output=True, check=True).stderr
    assert b"celery" in loaded and b"sqlalchemy.orm" not in loaded


def test_status_and_failures_do_not_load_celery(cluster):
    for command in ("status", "failures"):
        arguments = [sys.executable, "-X", "importtime", "-m", "worker", command]
        result = subprocess.run(arguments, env=cluster.env, capture_output=True, check=True)
        assert b"psycopg" in result.stderr
        assert b"celery" not in result.stderr

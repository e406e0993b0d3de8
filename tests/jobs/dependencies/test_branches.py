"""Crawls with --deps, and the search for the rolls that carried a commit."""

from contextlib import closing
from datetime import timedelta

import psycopg
import pytest

from tests.jobs.dependencies.test_random_superprojects import CHANGES, rows
from tests.support.cluster import eventually
from tests.support.costs import metered
from tests.support.superprojects import expected_rows
from worker import limits
from worker.control import watches
from worker.db.connection import Database
from worker.jobs.dependencies import rolls
from worker.ledger.job import Options

NOTES = "SELECT note FROM ingest.jobs WHERE note LIKE 'The rolls%%'"


def test_a_watch_opens_each_roll_as_it_lands(pipeline, host, project):
    top, lib = project("top"), project("lib")
    below, first = lib.commits(2)
    side = lib.commit(parents=[below], branch="side")
    later = [lib.commit(), lib.commit(parents=[lib.repo.tip(), side])]
    old = top.commit({"lib": lib.at(first)})
    with closing(Database(pipeline.settings)) as database, database.transaction() as tx:
        watches.add(tx, top.url, Options(deps=True), all_repos=False, schedule=timedelta(hours=1))
    for sha in later:
        pipeline.wait_until_idle()
        new = top.commit({"lib": lib.at(sha)})
        pipeline.rows("UPDATE ingest.watches SET next_run_at = now()")
        eventually(lambda new=new: new in [row[0] for row in pipeline.rows(CHANGES, top.url)])
    pipeline.wait_until_idle()
    assert rows(pipeline, top, old, new) == expected_rows(top, old, new)


def test_a_first_crawl_goes_back_a_thousand_rolls_and_says_so(pipeline, project):
    top, lib = project("top"), project("lib")
    url = "https://not-allowed.invalid/lib"
    shas = [top.commit({"lib": lib.at(f"{n + 1:040x}", url=url)}, files={}) for n in range(1003)]
    pipeline.ingest(top.url, deps=True)
    assert {row[0] for row in pipeline.rows(CHANGES, top.url)} == set(shas[-limits.FIRST_ROLLS :])
    assert "1,000 rolls" in pipeline.value(NOTES)


def test_a_first_crawl_goes_back_to_since_and_says_so(pipeline, project):
    top, lib = project("top"), project("lib")
    shas = [top.commit({"lib": lib.at(sha, "DEPS")}) for sha in lib.commits(6)]
    pipeline.ingest(top.url, deps=True, since=top.repo.now - 60)
    assert {row[0] for row in pipeline.rows(CHANGES, top.url)} == set(shas[-2:])
    assert rows(pipeline, top, shas[-3], shas[-1]) == expected_rows(top, shas[-3], shas[-1])
    assert shas[-2][:10] in pipeline.value(NOTES)


def carried(cluster, top, sha):
    """As a role that may read schema git, and nothing else."""
    with cluster.connect() as connection, connection.transaction(force_rollback=True):
        connection.execute("CREATE ROLE sheriff; GRANT USAGE ON SCHEMA git TO sheriff")
        connection.execute("SET LOCAL ROLE sheriff")
        return connection.execute("SELECT * FROM git.carried(%s, %s)", [top.url, sha]).fetchall()


def test_carried_finds_in_out_and_in_without_reading_every_version(cluster, host, project):
    top, lib, other = project("top"), project("lib"), project("other")
    shas, others = lib.commits(6), iter(other.commits(200))

    def roll(sha, others_first, message=None):
        for _ in range(others_first):
            top.commit({"other": other.at(next(others), "DEPS")})
        return top.commit({"lib": lib.at(sha, "DEPS")}, message=message)

    roll(shas[0], 0)
    first = roll(shas[3], 70)
    out, again = roll(shas[1], 3), roll(shas[4], 5)
    reverted = roll(shas[1], 60, f"Revert\n\nThis reverts commit {again}.\n")
    last = roll(shas[5], 2)
    roll(shas[5], 50)
    expected = [(first, True), (out, False), (again, True), (reverted, False), (last, True)]

    answer = cluster.json("carried", shas[2][:10], "--in", top.url, "--json")
    assert [(r["sha"], r["added"]) for r in answer["rolls"]] == expected
    assert sum(request.path.endswith("/DEPS") for request in host.requests) < 150
    assert carried(cluster, top, shas[2]) == [(sha, "lib", added) for sha, added in expected]

    host.requests.clear()
    assert f"{last[:10]}  in " in cluster.run("carried", shas[2], "--in", "top").stdout
    assert host.requests == []


def test_carried_reaches_nested_dependencies_and_never_guesses(cluster, project):
    top, middle, lib = project("top"), project("middle"), project("lib")
    shas = lib.commits(3)
    forked = lib.commit(parents=[shas[1]], branch=None)
    pins = [middle.commit({"lib": lib.at(sha)}) for sha in (shas[0], shas[1], forked, shas[2])]
    landed = [top.commit({"middle": middle.at(sha)}) for sha in pins]
    cluster.run("ingest", top.url, lib.url)
    with pytest.raises(psycopg.errors.NoDataFound, match="not stored"):
        carried(cluster, top, shas[1])

    cluster.run("carried", f"{lib.url}/+/{shas[1]}", "--in", top.url)
    assert carried(cluster, top, shas[1]) == [(landed[1], "middle/lib", True)]
    assert "only a fork has" in cluster.run("carried", shas[2], "--in", top.url, status=1).stderr
    with pytest.raises(psycopg.errors.NoDataFound, match="only a fork has"):
        carried(cluster, top, shas[2])


def test_a_branch_is_not_walked_again_for_each_chunk_of_its_rolls(postgres, project, monkeypatch):
    top, lib = project("top"), project("lib")
    for n in range(60):
        top.commit({"lib": lib.at(f"{n + 1:040x}", url="https://not-allowed.invalid/")}, files={})
    costs = {}
    for at_once in (60, 2):
        monkeypatch.setattr(rolls, "_ROLLS_AT_ONCE", at_once)
        with metered(postgres) as meter:
            costs[at_once] = meter.buffers(lambda: meter.ingest(top.url, deps=True))
            assert meter.cluster.value("SELECT count(*) FROM ingest.commit_pins WHERE opened") == 60
    assert costs[2] < 1.5 * costs[60]

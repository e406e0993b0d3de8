"""Crawls with --deps."""

from contextlib import closing
from datetime import timedelta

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

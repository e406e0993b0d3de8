from datetime import timedelta

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import Gitiles, GitRepository, faults
from tests.support.histories import Repo
from worker.control import watches
from worker.control.rename import rename
from worker.db import feed as bookmarks
from worker.db import repositories
from worker.errors import NotStoredError
from worker.ledger.job import Options

FEED = "SELECT cursor, sha FROM git.feed(0, 1000)"


@pytest.fixture
def elsewhere():
    with Gitiles() as server:
        yield server


def sent(host) -> list[str]:
    return [sha for request in host.requests for sha in request.with_files]


@pytest.mark.parametrize("all_repos", [False, True])
def test_its_watch_refs_and_history_follow_it_to_another_host(
    pipeline, database, host, elsewhere, repo, all_repos
):
    repo.tag("v1", repo.commits(5)[1])
    old, new = host.add("old", GitRepository(repo)), elsewhere.add("team/new", GitRepository(repo))
    with database.transaction() as tx:
        url, options = host.url if all_repos else old, Options(since=1)
        watches.add(tx, url, options, all_repos=all_repos, schedule=timedelta(hours=1))
    eventually(lambda: pipeline.value("SELECT last_crawled_at FROM git.repositories"))
    pipeline.wait_until_idle()
    feed = pipeline.rows(FEED)
    pipeline.rows("INSERT INTO ingest.zone_witnesses SELECT id, 1, '', 0 FROM ingest.repositories")
    pinned = "INSERT INTO ingest.dependency_urls SELECT id, '', url FROM ingest.repositories"
    pipeline.rows(pinned)

    if all_repos:
        rename(database, old, new)
    else:
        assert pipeline.run("repo", "rename", "old", f"{new}.git").stdout == f"{old} is now {new}\n"
    assert pipeline.rows("SELECT url, host, name FROM git.repositories") == [
        (new, elsewhere.origin.removeprefix("http://"), "team/new")
    ]
    assert pipeline.value("SELECT options FROM ingest.watches WHERE url = %s", new) == {"since": 1}
    assert pipeline.rows("TABLE ingest.zone_witnesses") == []
    assert pipeline.column("SELECT followed FROM ingest.dependency_urls") == [new]
    pipeline.ingest(new)
    oracle.assert_mirrors(pipeline, new, repo)
    assert (pipeline.rows(FEED), sent(elsewhere)) == (feed, [])


def test_work_that_the_old_host_refuses_goes_on_at_the_new(
    pipeline, database, host, elsewhere, repo
):
    repo.commits(3)
    old, new = host.add("repo", GitRepository(repo)), elsewhere.add("repo", GitRepository(repo))
    host.inject(faults.Status(429, {"Retry-After": "600"}), lambda r: "name-status" in r.query)
    (id_,) = pipeline.enqueue(old)
    eventually(lambda: any(request.status == 429 for request in host.requests))
    assert not rename(database, old, new)
    pipeline.wait_until_idle()
    oracle.assert_mirrors(pipeline, new, repo)
    assert pipeline.value("SELECT state FROM git.job_status(%s)", id_) == "done"


def test_if_the_new_url_is_stored_the_two_become_one(pipeline, database, host, elsewhere, repo):
    repo.commits(4)
    old, new = host.add("repo", GitRepository(repo)), elsewhere.add("repo", GitRepository(repo))
    repo.commit(parents=[repo.tip()], branch="side")
    pipeline.ingest(old)
    repo.commits(2)
    pipeline.ingest(new, refs=("main",))
    before, asked = pipeline.rows(FEED), len(sent(elsewhere))
    narrowed = "feed", "--consumer", "indexer", "--repo", new
    pipeline.run(*narrowed)

    assert rename(database, old, new, merge=True)
    assert repo.git("rev-parse", "side").strip() in pipeline.run(*narrowed).stdout
    assert pipeline.column("SELECT url FROM git.repositories") == [new]
    oracle.assert_mirrors(pipeline, new, repo)
    feed = pipeline.rows(FEED)
    assert set(feed) <= set(before) and len(feed) == len({sha for _, sha in feed}) == 7
    assert pipeline.rows("SELECT commits FROM ingest.repository_tallies") == [(7,)]
    pipeline.ingest(new)
    assert (pipeline.rows(FEED), len(sent(elsewhere))) == (feed, asked)
    with pytest.raises(NotStoredError):
        rename(database, old, new)


def test_a_consumer_in_mid_batch_starts_over_when_two_become_one(pipeline, database, host, repo):
    repo.commits(2)
    old, new = (host.add(name, GitRepository(repo)) for name in ("old", "new"))
    pipeline.ingest(old, new)
    with database.transaction() as tx:
        only = repositories.find(tx, new)
        bookmarks.bookmark(tx, "indexer", only)
    assert rename(database, old, new, merge=True)
    with database.transaction() as tx:
        bookmarks.mark_read(tx, "indexer", only, 4)
        assert bookmarks.bookmark(tx, "indexer", only) == 0


def test_two_that_share_no_commit_are_never_made_one(pipeline, host, repo, tmp_path):
    other = Repo(tmp_path / "other.git")
    repo.commit("One\n"), other.commit("Another\n")
    old, new = host.add("old", GitRepository(repo)), host.add("new", GitRepository(other))
    pipeline.ingest(old, new)
    for options in ([], ["--yes"]):
        refusal = pipeline.run("repo", "rename", old, new, *options, status=2)
        assert "no commit in common" in refusal.stderr
    oracle.assert_mirrors(pipeline, old, repo)
    oracle.assert_mirrors(pipeline, new, other)


def test_making_two_one_says_what_is_dropped_and_asks(pipeline, host, repo):
    old, new = (host.add(name, GitRepository(repo)) for name in ("old", "new"))
    repo.tag("same", dropped := repo.commit())
    pipeline.ingest(old)
    repo.commit()
    pipeline.ingest(new)
    said = pipeline.run("repo", "rename", old, new, status=2).stderr
    assert f"drops refs/heads/main of {old}, at {dropped[:10]}" in said
    assert "--yes" in said and "same" not in said
    assert len(pipeline.rows("TABLE git.repositories")) == 2
    pipeline.run("repo", "rename", old, new, "--yes")
    assert pipeline.column("SELECT url FROM git.repositories") == [new]

"""The feed over HTTP, and what the command has beyond a consumer's name."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from worker.db.connection import Database
from worker.query import feed
from worker.query.reading import reading


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def last_cursor(site):
    return site.cluster.value("SELECT max(cursor) FROM git.feed(0, NULL)")


def test_pages_of_one_repository_end_at_the_last_cursor_of_all(site):
    shas, page = [], {"next": 0, "more": True}
    while page["more"]:
        page = site.server.api("feed", repo="team/lib", after=page["next"], limit=2).json
        shas += [entry["sha"] for entry in page["items"]]
    assert sorted(shas) == sorted(site.lib.git("rev-list", "--all").split())
    assert page["next"] == last_cursor(site)


def test_waiting_ends_empty_when_nothing_comes(site):
    last = last_cursor(site)
    answer = site.server.api("feed", after=last, wait=0.3)
    assert answer.json == {"items": [], "next": last, "more": False}


def test_more_waiters_than_connections_all_get_the_news(site, repo):
    last, sha = last_cursor(site), repo.commit("News for waiters\n")
    url = site.host.add("news", GitRepository(repo))
    command = site.cluster.start("feed", "--after", last, "--wait", 100)
    with ThreadPoolExecutor(20) as pool:
        waiting = [pool.submit(site.server.api, "feed", after=last, wait=60) for _ in range(20)]
        assert site.server.api("feed", after=last, wait=0.3).json["items"] == []
        assert not any(each.done() for each in waiting)
        site.cluster.ingest(url)
    news = [{"cursor": last + 1, "repository": url, "sha": sha}]
    assert [each.result().json["items"] for each in waiting] == [news] * 20
    assert (command.wait(), lines(command.output())) == (0, news)


def test_a_whole_commit_is_what_its_own_route_gives(site):
    entries = site.server.api("feed", repo="team/lib", commits="true").json["items"]
    own = [site.server.api(f"commits/{entry['sha']}").json for entry in entries]
    assert [entry["commit"] for entry in entries] == own
    assert {file["path"] for commit in own for file in commit["files"]} == {
        "zip.c",
        "doc/window.md",
    }


def test_a_consumer_has_a_place_of_its_own_in_each_narrowed_feed(site):
    def read(*options):
        entries = lines(site.cluster.run("feed", "--consumer", "narrow", *options).stdout)
        return sorted(entry["sha"] for entry in entries)

    assert read("--repo", "team/lib") == sorted(site.lib.git("rev-list", "--all").split())
    assert read("--repo", site.lib_url) == []
    assert read() == sorted(site.cluster.column("SELECT sha FROM git.feed(0, NULL)"))


def test_a_narrowed_reader_crosses_the_gap_that_a_restore_leaves(cluster):
    cluster.enqueue("https://git.example/app")
    far = 1_800_000_000_000_000
    cluster.rows("INSERT INTO ingest.feed VALUES (1, 1, 2), (%s, 2, 1)", far)
    cluster.rows("UPDATE ingest.feed_counter SET cursor = %s", far)
    with closing(Database(cluster.settings)) as database, reading(database) as tx:
        first = feed.read(tx, 0, 10, repository="app")
        second = feed.read(tx, first.next, 10, repository="app")
    assert (first.items, first.more) == ([], True)
    assert ([entry.cursor for entry in second.items], second.more) == ([far], False)


@pytest.fixture
def read_only(site, monkeypatch):
    """Commands then meet the database as they would a replica."""
    monkeypatch.setitem(site.cluster.env, "PGOPTIONS", "-c default_transaction_read_only=on")
    return site.cluster


@pytest.mark.parametrize("options", [[], ["--follow"]])
def test_a_replica_says_in_one_line_that_it_keeps_no_cursor(read_only, options):
    result = read_only.run("feed", "--consumer", "replica", *options, status=1)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert "replica" in result.stderr and "--after CURSOR" in result.stderr


def test_a_replica_can_be_followed_from_ones_own_cursor(site, read_only):
    last = last_cursor(site)
    follower = read_only.start("feed", "--after", last - 1, "--follow")
    assert [entry["cursor"] for entry in lines(eventually(follower.output))] == [last]
    follower.kill()

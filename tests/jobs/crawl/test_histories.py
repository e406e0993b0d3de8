"""Whole histories, parts of them, and what a later crawl adds."""

import threading
from collections import Counter

import pytest

from tests.support import oracle
from tests.support.cluster import OPEN, PATIENCE, eventually
from tests.support.gitiles import Generated, GitRepository
from tests.support.gitiles.faults import Stall, Status
from tests.support.histories import Repo, git_facts
from tests.support.shared import needs_shared

REFS = "SELECT name, history_complete FROM git.refs"


def times_fetched(host) -> Counter:
    return Counter(sha for request in host.requests for sha in request.with_files)


@needs_shared
def test_iree_has_the_figures_that_git_gives(iree_cluster):
    assert oracle.iree_figures(iree_cluster, iree_cluster.repository) == oracle.iree_facts()


@needs_shared
def test_iree_costs_three_requests_unchanged_and_five_after_ten_commits(iree_cluster):
    first, *later = iree_cluster.requests
    assert first <= 40 and later == [3, 5]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_later_crawl_costs_three_requests_and_new_commits_two_more(pipeline, host, zone):
    source, host.time_zone = Generated(2520, files=1), zone
    source.set_main(source.shas[10])
    url = host.add("repo", source)
    pipeline.ingest(url)
    host.requests.clear()
    pipeline.ingest(url)
    assert len(host.requests) == 3
    source.set_main()
    host.requests.clear()
    pipeline.ingest(url)
    assert len(host.requests) <= (7 if zone else 5)
    assert times_fetched(host) == Counter(source.shas[:10])
    assert oracle.held(pipeline, url) == set(source.shas)


def test_two_thousand_refs_cost_about_one_request_for_each_tip_of_its_own(pipeline, host, repo):
    trunk = [repo.commit(files={"file": str(n)}) for n in range(1500)]
    for n in range(1000):
        repo.tag(f"v{n}", trunk[n * 3 // 2], "A release" if n % 2 else None)
        tip = trunk[n * 7 % 1500]
        for _ in range(n % 3 if n % 4 == 0 else 0):
            tip = repo.commit(parents=[tip], branch=None, files={"side": str(n)})
        repo.branch(f"topic/{n}", tip)
    repo.git("pack-refs", "--all")
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)
    facts = git_facts(repo)
    own_tips = set(facts.refs.values()) - set(trunk)
    assert len(host.requests) <= len(own_tips) + 10
    # A tip's own log runs a few commits into the trunk.
    assert times_fetched(host).total() <= len(facts.commits) + 5 * len(own_tips)


@needs_shared
def test_the_poison_and_empty_repositories_crawl_to_the_end(pipeline, host, recorded_repositories):
    paths = recorded_repositories
    poison, empty = (host.add(name, GitRepository(paths[name])) for name in ("poison", "empty"))
    pipeline.ingest(poison, empty)
    assert pipeline.failures() == []
    listed = Repo.git(paths["poison"], "rev-list", "--branches", "--tags")
    assert oracle.held(pipeline, poison) == set(listed.split())
    assert all(pipeline.column("SELECT last_crawled_at FROM git.repositories"))
    assert all(dict(pipeline.rows(REFS)).values())


def test_an_empty_repository_is_crawled_and_fills_later(pipeline, host, repo):
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    crawled = "SELECT default_branch, last_crawled_at IS NOT NULL FROM git.repositories"
    assert (pipeline.rows(crawled), pipeline.failures()) == ([(None, True)], [])
    repo.commit()
    pipeline.ingest(url)
    assert pipeline.rows(crawled) == [("refs/heads/main", True)]


def test_a_commit_enqueued_alone_does_not_hide_its_parents(pipeline, host, repo):
    shas, url = repo.commits(9), host.add("repo", GitRepository(repo))
    pipeline.ingest(shas[8], shas[7], shas[3], repo=url)
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_fork_fetches_only_its_own_commits(pipeline, host, repo, tmp_path):
    fork = Repo(tmp_path / "fork.git")
    assert repo.commits(30) == fork.commits(30)
    repo.commit("Upstream only\n")
    own = fork.commits(2)
    pipeline.ingest(origin := host.add("origin", GitRepository(repo)))
    host.requests.clear()
    pipeline.ingest(url := host.add("fork", GitRepository(fork)))
    oracle.assert_mirrors(pipeline, origin, repo)
    oracle.assert_mirrors(pipeline, url, fork)
    assert times_fetched(host) == Counter(own)


def test_since_ends_each_line_at_its_first_older_commit_and_a_later_crawl_fills_in(
    pipeline, host, repo
):
    repo.commit(time=9000)  # new enough, but below an older one
    old = repo.commit(time=1000)
    side = repo.commit(time=5000, parents=[old], branch=None)
    newer = [side, repo.commit(time=6000), repo.commit(time=7000, parents=[repo.tip(), side])]
    repo.commit(time=2000, branch="stale")
    lone = repo.commit(time=8000, branch="young")
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url, since=5000)
    assert oracle.held(pipeline, url) == {*newer, lone}
    whole = {"refs/heads/main": False, "refs/heads/stale": False, "refs/heads/young": True}
    assert dict(pipeline.rows(REFS)) == whole
    host.requests.clear()
    pipeline.ingest(url, since=5000)
    assert len(host.requests) == 3
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)


def test_since_is_exact_on_a_host_that_prints_another_zone(pipeline, host, repo):
    shas = [repo.commit(time=1_700_000_000 + 3600 * hour) for hour in range(24)]
    url, host.time_zone = host.add("repo", GitRepository(repo)), "America/Los_Angeles"
    pipeline.ingest(url, since=1_700_000_000 + 3600 * 12)
    assert oracle.held(pipeline, url) == set(shas[12:])


def test_ref_limits_a_crawl_and_a_later_one_fills_in(pipeline, host, repo):
    base = repo.commit()
    names = ["release/1/x", "other", "refs/branch-heads/7", "refs/changes/01/1/1"]
    tips = {name: repo.commit(parents=[base], branch=name) for name in names}
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url, refs=("release/*", "refs/branch-heads/*"))
    assert oracle.held(pipeline, url) == {base, tips["release/1/x"], tips["refs/branch-heads/7"]}
    assert dict(pipeline.rows(REFS)).keys() == {"refs/heads/release/1/x", "refs/branch-heads/7"}
    for globs in ((), ("refs/*",)):
        pipeline.ingest(url, refs=globs)
        assert oracle.held(pipeline, url) == {base, *list(tips.values())[:3]}
        assert len(pipeline.rows(REFS)) == 4


def test_the_log_of_a_ref_or_an_id_brings_that_history_alone(pipeline, host, repo):
    shas = repo.commits(6)
    topic = repo.commit(parents=[shas[3]], branch="topic")
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(f"{url}/+log/{shas[1]}")
    assert (oracle.held(pipeline, url), pipeline.rows(REFS)) == (set(shas[:2]), [])
    pipeline.ingest(f"{url}/+log/topic")
    assert oracle.held(pipeline, url) == {*shas[:4], topic}
    assert pipeline.rows(REFS) == [("refs/heads/topic", True)]


@pytest.mark.parametrize("refuse_log", [False, True])
def test_a_range_brings_its_commits_and_its_start(pipeline, host, repo, refuse_log):
    shas = repo.commits(8)
    side = repo.commit(parents=[shas[2]], branch=None)
    repo.tag("v1", shas[4], "One")
    repo.tag("v2", repo.commit(parents=[shas[7], side]), "Two")
    repo.commit()
    url, host.refuse_log = host.add("repo", GitRepository(repo)), refuse_log
    pipeline.ingest(f"{url}/+log/v1..v2")
    assert pipeline.failures() == []
    wanted = {*repo.git("rev-list", "v1..v2").split(), shas[4]}
    # Without a log, only the old side's own history can show where the range ends.
    assert wanted <= oracle.held(pipeline, url) <= wanted | set(shas[2:4] * refuse_log)


def test_a_reversed_range_and_a_ref_that_matches_nothing_are_pointed_out(pipeline, host, repo):
    (old, new), url = repo.commits(2), host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    summary = pipeline.run("ingest", url, f"{url}/+log/{new}..{old}", "--ref", "mian").stdout
    assert "0 new, 1 already stored" in summary
    assert "is empty" in summary and "matches mian" in summary


def test_a_range_longer_than_one_listing_is_whole(pipeline, host):
    source = Generated(1400, files=1)
    url = host.add("repo", source)
    pipeline.ingest(f"{url}/+log/{source.shas[1290]}..{source.shas[5]}")
    assert oracle.held(pipeline, url) == set(source.shas[5:1291])


def test_all_repos_crawls_the_index_under_a_prefix(pipeline, host, repo):
    repo.commit()
    host.context_path = "/r/plugins/gitiles"
    urls = [host.add(name, GitRepository(repo)) for name in ("os/a", "os/b/c", "tools")]
    pipeline.ingest(f"{host.url}/os/", all_repos=True)
    assert dict(pipeline.rows("SELECT name, url FROM git.repositories")) == {
        "os/a": urls[0],
        "os/b/c": urls[1],
    }
    pipeline.ingest(host.url, all_repos=True)
    for url in urls:
        oracle.assert_mirrors(pipeline, url, repo)


def test_an_interrupted_crawl_goes_on_where_it_was(cluster, host):
    source = Generated(4000, files=1)
    url = host.add("repo", source)
    host.inject(Stall(600), lambda request: "name-status" in request.query)
    command = cluster.start("ingest", url)
    unfinished = f"SELECT kind FROM ingest.jobs WHERE {OPEN} AND state <> 'waiting'"
    eventually(lambda: len(times_fetched(host)) > 2000 and cluster.column(unfinished) == ["page"])
    stored = cluster.value("SELECT count(*) FROM git.commits")
    assert cluster.rows(REFS) == []
    assert command.stop(2) == 130
    summary = cluster.run("ingest", url).stdout
    assert f"{4000 - stored:,} new, {stored:,} already stored" in summary
    assert set(times_fetched(host).values()) == {1}
    assert cluster.rows(REFS) == [("refs/heads/main", True)]


def test_a_crawl_that_overtakes_a_retried_commit_still_sees_its_gap(pipeline, host, repo):
    shas, url = repo.commits(3), host.add("repo", GitRepository(repo))
    side, lost = repo.commit(parents=[], branch="side"), shas[1]
    retried, overtaken = threading.Event(), threading.Event()

    def withhold_files(request):
        if request.query.get("name-status") or f"/+/{lost}" in request.path:
            asked = request.query.get("s") or request.path[-40:]
            size = int(request.query.get("n") or 1)
            if asked == lost or (asked == shas[2] and size > 1):
                return Status(400)
        return None

    def end_the_crawl_early(request):
        return Status(400) if side in request.path else withhold_files(request)

    def retry_as_the_crawl_starts(request):
        if "/+refs" in request.path and not retried.is_set():
            pipeline.run("retry", "--no-wait", failure)
            assert retried.wait(PATIENCE)
        elif f"/+/{lost}" in request.path and not retried.is_set():
            retried.set()
            overtaken.wait(PATIENCE)
        return withhold_files(request)

    host.before = end_the_crawl_early
    pipeline.ingest(url)
    (failure,) = pipeline.column("SELECT id FROM ingest.jobs WHERE revision = %s", lost)
    assert pipeline.rows(REFS) == []

    host.before = retry_as_the_crawl_starts
    (crawl,) = pipeline.enqueue(url)
    eventually(lambda: pipeline.value("SELECT finished_at FROM ingest.jobs WHERE id = %s", crawl))
    refs = dict(pipeline.rows(REFS))
    host.before = None
    overtaken.set()
    assert refs == {"refs/heads/main": False, "refs/heads/side": True}
    pipeline.wait_until_idle()
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)

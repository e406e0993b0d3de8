"""Hosts that ration their time, time out, lag, and give no reasons."""

from collections import Counter

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import Generated, GitRepository
from tests.support.gitiles.behaviours import Quota, Replicated, TimeLimit, log_size
from tests.support.gitiles.faults import Reset, Stall, Status
from tests.support.histories import START, Repo, git_facts

JANUARY, JULY = 1_610_452_800, 1_626_177_600
MAIN = "refs/heads/main"
SIZES = "SELECT with_files, size FROM ingest.log_sizes"
MOVES = "SELECT name, kind FROM git.ref_updates WHERE kind <> 'create' ORDER BY name"
DEFAULT = "SELECT default_branch FROM git.repositories"


def sent(host) -> Counter:
    return Counter(sha for request in host.requests for sha in request.with_files)


def probes(host) -> list:
    return [request for request in host.requests if request.path.endswith("/+refs/heads/main")]


def raw_commits(host) -> list:
    return [r for r in host.requests if r.query["format"] == "TEXT" and "HEAD" not in r.path]


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


@pytest.mark.parametrize(
    ("fault", "listing", "commits"),
    [
        (Status(502), 1800, 5000),
        (Status(503), 180, 900),
        (Status(504), 180, 900),
        (Reset(), 1800, 900),
    ],
    ids=str,
)
def test_logs_shrink_to_what_the_host_can_answer(pipeline, host, fault, listing, commits):
    source, host.before = Generated(commits, files=1), TimeLimit(180, listing, fault)
    pipeline.ingest(url := host.add("repo", source))
    assert (sent(host), pipeline.failures()) == (Counter(source.shas), [])
    assert oracle.held(pipeline, url) == set(source.shas)
    wasted = sum(request.status != 200 for request in host.requests) + len(probes(host))
    print(f"{wasted} of {len(host.requests)} requests wasted")
    assert wasted <= 30

    host.requests.clear()
    pipeline.ingest(host.add("other", Generated(130, files=1, seed=1)))
    assert {request.status for request in host.requests} == {200}


def test_a_remembered_size_grows_back_slowly(pipeline, host):
    pipeline.rows("INSERT INTO ingest.log_sizes VALUES (%s, true, 100)", host.origin[7:])
    pipeline.ingest(host.add("repo", Generated(1000, files=1)))
    assert max(log_size(request, with_files=True) for request in host.requests) == 100
    assert pipeline.rows(SIZES) == [(True, 110)]


def test_an_outage_does_not_shrink_anything(pipeline, host):
    source, errors = Generated(600, files=1), iter(range(6))

    def fall_ill(request):
        ill = any("name-status" in earlier.query for earlier in host.requests)
        return Status(502) if ill and next(errors, None) is not None else None

    host.before = fall_ill
    pipeline.ingest(host.add("repo", source))
    assert (sent(host), pipeline.rows(SIZES)) == (Counter(source.shas), [])


def test_the_page_size_is_a_setting(cluster, host):
    cluster.set(PAGE_SIZE=7)
    assert "100 new" in cluster.run("ingest", host.add("repo", Generated(100, files=1))).stdout
    sizes = [max(log_size(r, with_files=files) for r in host.requests) for files in (True, False)]
    assert sizes == [7, 70]


def test_a_page_that_has_arrived_is_kept_while_its_zone_probe_is_refused(pipeline, host):
    source, host.time_zone, host.before = Generated(3000, files=1), "UTC", Quota(500, refusals=2)
    pipeline.ingest(host.add("repo", source))
    assert sent(host) == Counter(source.shas)
    assert pipeline.value("SELECT count(*) FROM git.commits WHERE times_exact") == 3000
    answered = Counter(request.target for request in host.requests if request.status == 200)
    assert set(answered.values()) == {1}
    assert pipeline.rows("TABLE ingest.staging") == []


def test_a_verdict_of_utc_is_kept_and_checked_daily(pipeline, host, repo, url):
    def crawl_a_summer_commit():
        sha = repo.commit(time=JULY + len(host.requests) + repo.now - START)
        host.requests.clear()
        pipeline.ingest(url)
        stored = "SELECT extract(epoch FROM committed_at) FROM git.commits WHERE sha = %s"
        assert pipeline.value(stored, sha) == git_facts(repo).commits[sha].committer_time
        return len(host.requests) - 5

    a_day_later = "UPDATE ingest.zone_witnesses SET checked_at = now() - interval '25 hours'"
    host.time_zone = "UTC"
    repo.commit(time=JANUARY)
    pipeline.ingest(url)
    assert [crawl_a_summer_commit() for _ in range(2)] == [1, 0]  # January alone proves nothing
    pipeline.rows(a_day_later)
    assert [crawl_a_summer_commit() for _ in range(2)] == [2, 0]

    host.time_zone = "Europe/London"
    pipeline.rows(a_day_later)
    crawl_a_summer_commit()
    assert pipeline.rows("TABLE ingest.zone_witnesses") == []


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """80 release lines off main, with a tag on each of their 518 commits."""
    repo = Repo(tmp_path_factory.mktemp("releases") / "repo.git")
    for line in range(80):
        for _ in range(25):
            tip = repo.commit(files={"main": str(repo.now)})
        for patch in range([1, 3, 6, 9, 13][line % 5] + (line < 6)):
            tip = repo.commit(parents=[tip], branch=None, files={"line": str(repo.now)})
            repo.tag(f"{100 + line}.0.{patch}", tip)
    repo.git("pack-refs", "--all")
    return repo


@pytest.mark.parametrize("since", [None, START + 60 * 1200])
def test_release_lines_cost_about_a_request_each_and_no_deep_walk(pipeline, host, releases, since):
    url, facts = host.add("repo", GitRepository(releases)), git_facts(releases)
    assert len(facts.refs) == 1 + 518
    pipeline.ingest(url, since=since)
    wanted = {sha for sha, c in facts.commits.items() if c.committer_time >= (since or 0)}
    assert oracle.held(pipeline, url) == wanted
    assert oracle.stored_facts(pipeline, url).refs == facts.refs
    assert set(pipeline.column("SELECT history_complete FROM git.refs")) == {since is None}
    visits = sum(request.visited for request in host.requests) / len(wanted)
    print(f"{len(host.requests)} requests; {visits:.1f} visits a commit")
    assert len(host.requests) <= 1.5 * 81 and visits <= 6

    host.requests.clear()
    pipeline.ingest(url, since=since)
    assert len(host.requests) == 3


def test_the_default_branch_can_be_queried_while_tags_are_on_their_way(cluster, host, repo, url):
    first, tip = repo.commits(2)
    repo.tag("on-main", first)
    repo.commit(parents=[first], branch="stable")
    repo.tag("v1", late := repo.commit(parents=[first], branch=None))
    host.inject(Stall(600), lambda request: late in request.path)
    cluster.start_pipeline()
    cluster.enqueue(url)
    eventually(lambda: any(late in request.path for request in host.requests))
    names = [MAIN, "refs/heads/stable", "refs/tags/on-main"]
    assert cluster.column("SELECT name FROM git.refs WHERE history_complete ORDER BY 1") == names
    assert cluster.column("SELECT sha FROM git.commits_between(%s, 'on-main', 'HEAD')", url) == [
        tip
    ]
    assert cluster.value("SELECT last_crawled_at FROM git.repositories") is None


def test_forks_that_are_crawled_together_share_their_pages(pipeline, host):
    forks = [Generated(3000, files=1) for _ in range(6)]
    for number, fork in enumerate(forks):
        fork.set_main(fork.shas[number * 130])
    urls = [host.add(f"fork{number}", fork) for number, fork in enumerate(forks)]
    pipeline.ingest(*urls[::-1])
    for url, fork in zip(urls, forks, strict=True):
        assert oracle.held(pipeline, url) == fork.ancestry([fork.tip])
    print(f"each commit sent {sent(host).total() / 3000:.2f} times")
    assert sent(host).total() <= 1.2 * 3000


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_repository_that_is_lost_in_mid_crawl_is_one_failure(pipeline, host, status):
    source = Generated(3500, files=1)
    url = host.add("repo", source)
    host.before = lambda request: Status(status) if len(sent(host)) else None
    (crawl,) = pipeline.ingest(url)
    (failure,) = pipeline.rows("SELECT id, error FROM ingest.jobs WHERE state = 'failed'")
    assert failure[0] == crawl and str(status) in failure[1]
    # Each of the three workers may be first to notice, and a 404 may be a replica's.
    assert 1 <= len(probes(host)) <= 3 and sum(r.status == status for r in host.requests) <= 12

    host.before, asked = None, len(host.requests)
    pipeline.run("retry", "--all", "--no-wait")
    pipeline.wait_until_idle()
    assert (oracle.held(pipeline, url), pipeline.failures()) == (set(source.shas), [])
    assert len(host.requests) - asked <= 20


@pytest.mark.parametrize("answers", [(409, 404), (403,)], ids=str)
@pytest.mark.parametrize("with_files", [False, True])
def test_a_first_404_loses_no_repository_whatever_came_before(pipeline, host, answers, with_files):
    def asks(request):
        return "/+log/" in request.path and ("name-status" in request.query) == with_files

    source = Generated(300, files=1)
    url = host.add("repo", source)
    for status in answers:
        host.inject(Status(status), asks)
    host.inject(Status(404), lambda request: request.path.endswith("/+refs/heads/main"))
    pipeline.ingest(url)
    assert (oracle.held(pipeline, url), pipeline.failures()) == (set(source.shas), [])
    assert set(answers) <= {request.status for request in host.requests}


@pytest.mark.parametrize("lagging", [range(1), range(3), range(2, 3), range(6)], ids=str)
def test_a_replica_that_lags_moves_no_ref_back(pipeline, host, repo, lagging):
    old = repo.commit()
    repo.branch("release", old)
    url = host.add("repo", source := Replicated(repo))
    repo.commits(2), repo.commit(branch="young")
    pipeline.ingest(url)

    host.requests.clear()
    host.before = lambda _: setattr(source, "replica_answers", len(host.requests) - 1 in lagging)
    pipeline.ingest(url)
    assert (pipeline.rows(MOVES), pipeline.value(DEFAULT)) == ([], MAIN)
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_real_rewind_is_believed_after_three_answers_spread_in_time(cluster, host, repo, url):
    old, _ = repo.commits(2)
    repo.commit(branch="topic")
    cluster.set(RETRY_SECONDS=0.25)
    cluster.start_pipeline()
    cluster.ingest(url)
    repo.branch("main", old), repo.delete("topic"), host.requests.clear()
    cluster.ingest(url)
    assert cluster.rows(MOVES) == [(MAIN, "force"), ("refs/heads/topic", "delete")]
    first, _, last = (r.started for r in host.requests if r.path.endswith("/+refs/heads"))
    assert last - first >= 4 * 0.25


def test_a_push_between_the_branches_and_head_does_not_hide_the_default(pipeline, host, repo, url):
    repo.commit()
    pushes = iter([True])
    host.before = lambda r: "HEAD" in r.path and next(pushes, None) and repo.commit() and None
    pipeline.ingest(url)
    assert pipeline.value(DEFAULT) == MAIN
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_tag_of_a_blob_fails_no_crawl_on_a_host_that_gives_no_reasons(pipeline, host, repo, url):
    repo.commit(), repo.tag("key", repo.write("blob", "a key"), "A key")
    host.gives_reasons = False
    pipeline.ingest(url)
    host.requests.clear()
    pipeline.ingest(url)
    assert (pipeline.failures(), len(host.requests)) == ([], 3)
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_tag_that_such_a_host_withheld_is_asked_for_again_after_a_day(pipeline, host, repo, url):
    repo.tag("v1", tagged := repo.commit(parents=[repo.commit()], branch=None))
    host.inject(Status(404), lambda r: tagged in r.path or "/+/refs/tags/" in r.path, times=None)
    pipeline.ingest(url)
    assert pipeline.column("SELECT name FROM git.refs") == [MAIN]
    host.clear_faults()
    pipeline.rows("UPDATE ingest.peeled SET expires_at = expires_at - interval '25 hours'")
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_first_404_withholds_no_tag_whatever_came_before(pipeline, host, repo, url):
    repo.tag("v1", tagged := repo.commit(parents=[repo.commit()], branch=None))
    host.refuse_log = True
    for status in (409, 409, 404):
        host.inject(Status(status), lambda r: r.path.endswith(f"/+/{tagged}"))
    host.inject(Status(404), lambda r: "/+/refs/tags/" in r.path)
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)
    assert sum(r.status == 404 and "/+" in r.path for r in host.requests) == 2


@pytest.mark.parametrize("ref", ["main", MAIN, "v1", "refs/tags/v1"])
def test_a_ref_with_no_wildcard_never_lists_all_tags(pipeline, host, repo, url, ref):
    repo.tag("v1", repo.commit()), repo.tag("v1.1", repo.commit())
    pipeline.ingest(url, refs=(ref,))
    assert pipeline.column("SELECT name FROM git.refs") == [
        MAIN if "main" in ref else "refs/tags/v1"
    ]
    assert not any(request.path.endswith("/+refs/tags") for request in host.requests)

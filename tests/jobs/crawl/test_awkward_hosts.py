"""Hosts that hide offsets, refuse logs or old IDs, or hold a corrupt commit."""

import base64

import pytest

from tests.support import oracle
from tests.support.gitiles import Generated, GitRepository
from tests.support.gitiles.faults import Body, Status
from tests.support.histories import corrupt_repository, git_facts, odd_repository

INSTANTS = """
SELECT sha, extract(epoch FROM authored_at)::bigint, extract(epoch FROM committed_at)::bigint
FROM git.commits WHERE times_exact
"""
WITHOUT_FILES = "SELECT sha FROM git.commits WHERE NOT files_known AND NOT is_merge"


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Europe/London"])
def test_times_with_no_offset_are_exact(pipeline, host, tmp_path, zone):
    repo = odd_repository(tmp_path / "odd.git")
    repo.commit(time=1_610_452_800), repo.commit(time=1_626_177_600)  # January and July
    host.time_zone = zone
    pipeline.ingest(host.add("odd", GitRepository(repo)))
    commits = git_facts(repo).commits.items()
    assert set(pipeline.rows(INSTANTS)) == {
        (s, c.author_time, c.committer_time) for s, c in commits
    }
    if zone == "UTC":
        pages = sum("name-status" in request.query for request in host.requests)
        raws = sum(request.query["format"] == "TEXT" for request in host.requests)
        assert raws <= 2 * pages + 1  # and HEAD


def test_a_corrupt_commit_costs_only_itself_and_can_be_completed(pipeline, host, repo):
    shas, url = repo.commits(40), host.add("repo", GitRepository(repo))
    corrupt = shas[17]

    def choke(request):
        page = "/+log/" in request.path and request.query.get("name-status")
        if page:
            first = shas.index(request.query["s"])
            return Status(500) if first >= 17 > first - int(request.query["n"]) else None
        return Status(500) if request.target.endswith(f"{corrupt}?format=JSON") else None

    host.before = choke
    summary = pipeline.run("ingest", url).stdout
    assert "40 new" in summary and f"cannot show commit {corrupt}" in summary
    assert pipeline.column(WITHOUT_FILES) == [corrupt]
    assert sum(r.target.endswith(f"/+/{corrupt}?format=JSON") for r in host.requests) == 3
    report = pipeline.run("verify", url, status=1).stdout
    assert f"gitiles-ingest ingest --repo {url} {corrupt}" in report
    host.before = None
    pipeline.ingest(corrupt, repo=url)
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_commit_that_no_listing_can_show_is_walked_past(pipeline, host, tmp_path):
    repo = corrupt_repository(tmp_path / "corrupt.git")
    repo.commits(300)
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    assert oracle.held(pipeline, url) == git_facts(repo).commits.keys()
    assert pipeline.column(WITHOUT_FILES) == [repo.cases["corrupt"]]
    assert pipeline.rows("SELECT history_complete FROM git.refs") == [(True,)]
    assert len(host.requests) < 60


def test_a_corrupt_commits_raw_object_is_checked_against_its_id(pipeline, host, tmp_path):
    repo = corrupt_repository(tmp_path / "corrupt.git")
    source, sha = GitRepository(repo), repo.cases["corrupt"]
    cut_off = Body(base64.b64encode(source.raw(sha)[:-6]))
    host.inject(cut_off, lambda request: request.target.endswith(f"{sha}?format=TEXT"))
    pipeline.ingest(url := host.add("repo", source))
    assert oracle.held(pipeline, url) == git_facts(repo).commits.keys()


def test_a_host_that_is_ill_is_not_mistaken_for_corrupt_commits(pipeline, host):
    source = Generated(300, files=1)
    url, errors = host.add("repo", source), iter(range(12))

    def fall_ill(request):
        ill = any("name-status" in earlier.query for earlier in host.requests)
        return Status(500) if ill and next(errors, None) is not None else None

    host.before = fall_ill
    pipeline.ingest(url)
    assert (oracle.held(pipeline, url), pipeline.column(WITHOUT_FILES)) == (set(source.shas), [])
    assert len(host.requests) <= 5 + 12


def test_where_logs_are_refused_parents_are_walked_with_a_warning(pipeline, host, repo):
    shas = repo.commits(5)
    repo.commit(parents=[shas[4], repo.commit(parents=[shas[1]], branch="side")])
    repo.tag("v1", repo.commit(branch=None), "Loose")
    url, host.refuse_log = host.add("repo", GitRepository(repo)), True
    summary = pipeline.run("ingest", url).stdout
    assert "8 new, 0 already stored" in summary and "one by one, which is slow" in summary
    oracle.assert_mirrors(pipeline, url, repo)
    assert sum("/+log/" in request.path for request in host.requests) == 1


def test_a_host_that_refuses_old_ids_is_crawled_from_its_tips(pipeline, host):
    source = Generated(2500, files=1)
    url, host.refuse_old_ids = host.add("repo", source), True
    pipeline.ingest(url)
    assert (oracle.held(pipeline, url), pipeline.failures()) == (set(source.shas), [])
    assert len(host.requests) < 20

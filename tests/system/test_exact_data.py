"""Commits go through the three stages and come out as Git and the host have them."""

import base64
import random

import pytest

from tests.support import oracle
from tests.support.downloads import download
from tests.support.gitiles import GitRepository, iree
from tests.support.gitiles.faults import Body, Status
from tests.support.histories import git_facts, odd_repository
from tests.support.shared import SHARED, needs_shared, recordings

SAVED = SHARED / "gitiles" / "commits"
TIMES = """
SELECT extract(epoch FROM committed_at)::bigint, committer_utc_offset, times_exact
FROM git.commits WHERE sha = %s
"""


def start_each_stage(cluster):
    cluster.start("scheduler")
    return {
        stage: cluster.start("worker", "--queues", stage, "--concurrency", 1)
        for stage in ("fetch", "parse", "store")
    }


def fetched(host, path):
    return download(f"{host.url}/{path}")


@needs_shared
def test_real_documents_go_in_as_files_and_by_url_through_separate_processes(cluster, host):
    bodies = {oracle.document(b)["commit"]: b for b in (p.read_bytes() for p in SAVED.iterdir())}
    entries = [oracle.document(body) for body in bodies.values()]
    start_each_stage(cluster)
    cluster.run("enqueue", SAVED)
    cluster.wait_until_idle()
    oracle.assert_stored_as(cluster, entries)
    assert (len(entries), cluster.value("SELECT count(*) FROM git.file_changes")) == (5, 40)
    assert cluster.rows("TABLE git.repository_commits") == []

    cluster.empty()
    # This host has only the documents, so the one time with no offset stays unchecked.
    host.before = lambda request: (
        Body(bodies[request.path[-40:]]) if request.query["format"] == "JSON" else Status(403)
    )
    cluster.run("enqueue", *(f"{host.url}/real/+/{sha}" for sha in bodies))
    cluster.wait_until_idle()
    oracle.assert_stored_as(cluster, entries)
    assert oracle.held(cluster, f"{host.url}/real") == bodies.keys()


@needs_shared
@pytest.mark.parametrize("route", ["ids", "crawl"])
def test_the_awkward_repository_is_stored_as_recorded(pipeline, host, recorded_repositories, route):
    path = recorded_repositories["awkward"]
    url = host.add("awkward", GitRepository(path))
    recorded = {
        entry["commit"]: entry
        for name, answer in recordings().items()
        if name.startswith("commit-json/")
        for entry in [oracle.document(answer["body"])]
    }
    if route == "ids":
        host.before = lambda request: (
            Body(recordings_by_request()[request.target]) if "/+/" in request.path else Status(403)
        )
        pipeline.ingest(*recorded, repo=url)
    else:
        pipeline.ingest(url)
        recorded = {sha: recorded[sha] for sha in git_facts(path).commits}
    assert pipeline.failures() == []
    assert oracle.held(pipeline, url) == recorded.keys()
    oracle.assert_stored_as(pipeline, list(recorded.values()))


def recordings_by_request():
    return {
        answer["request"]: answer["body"].encode()
        for name, answer in recordings().items()
        if name.startswith("commit-json/")
    }


def test_odd_commits_are_stored_as_the_host_shows_them(pipeline, host, tmp_path):
    repo = odd_repository(tmp_path / "odd.git")
    url, facts = host.add("odd", GitRepository(repo)), git_facts(repo)
    pipeline.ingest(url)
    entries = [oracle.document(fetched(host, f"odd/+/{sha}?format=JSON")) for sha in facts.commits]
    oracle.assert_stored_as(pipeline, entries)
    stored = oracle.stored_facts(pipeline, url)
    assert (stored.changes, stored.refs) == (facts.changes, facts.refs)
    # Gitiles shows an impossible offset as +0000.
    differing = {sha for sha in facts.commits if stored.commits[sha] != facts.commits[sha]}
    assert differing == {repo.cases["offset-impossible"]}


@needs_shared
def test_a_list_of_iree_ids_matches_the_corpus(pipeline, host):
    source = iree()
    url, shas = host.add("iree", source), random.Random(1).sample(source.shas, 2000)
    pipeline.run("enqueue", "--repo", url, "--from-file", "-", input="\n".join(shas))
    pipeline.wait_until_idle()
    assert oracle.held(pipeline, url) == set(shas)
    oracle.assert_stored_as(pipeline, oracle.iree_entries(shas))


def test_ingesting_a_held_id_again_asks_for_nothing_and_changes_nothing(pipeline, host, repo):
    shas, url = repo.commits(3), host.add("repo", GitRepository(repo))
    pipeline.ingest(*shas, repo=url)
    versions = (
        "SELECT xmin::text FROM ingest.commits UNION ALL SELECT cursor::text FROM ingest.feed"
    )
    before, host.requests[:] = pipeline.rows(versions), []
    pipeline.ingest(*shas, repo=url)
    assert host.requests == []
    pipeline.ingest(shas[0][:8], "refs/heads/main", repo=url)
    assert len(host.requests) == 2
    assert pipeline.rows(versions) == before


def test_a_commit_of_two_repositories_is_stored_once(pipeline, host, repo):
    sha = repo.commit()
    urls = [host.add(name, GitRepository(repo)) for name in ("origin", "fork")]
    pipeline.ingest(*(f"{url}/+/{sha}" for url in urls))
    assert pipeline.column("SELECT sha FROM git.file_changes") == [sha]
    assert set(pipeline.rows("TABLE git.repository_commits")) == {(url, sha) for url in urls}


def test_a_repository_is_not_credited_with_a_commit_that_only_another_has(pipeline, host, repo):
    sha = repo.commit()
    pipeline.ingest(sha, repo=host.add("repo", GitRepository(repo)))
    other = host.add("other", GitRepository(type(repo)(repo.path.with_name("other.git"))))
    pipeline.run("ingest", f"{other}/+/{sha}", status=1)
    assert oracle.held(pipeline, other) == set()


def test_a_saved_time_with_no_offset_is_a_guess_until_the_host_completes_it(
    pipeline, host, repo, tmp_path
):
    sha, url = repo.commit(time=1_700_000_000, offset="+0530"), host.add("r", GitRepository(repo))
    host.time_zone = "Asia/Tokyo"
    saved = tmp_path / "saved.json"
    saved.write_bytes(fetched(host, f"r/+/{sha}?format=JSON"))
    pipeline.ingest(saved, repo=url)
    assert pipeline.rows(TIMES, sha) == [(1_700_000_000 + 9 * 3600, None, False)]
    host.requests.clear()
    pipeline.ingest(sha, repo=url)
    assert pipeline.rows(TIMES, sha) == [(1_700_000_000, 330, True)]
    assert [request.query["format"] for request in host.requests] == ["TEXT"]
    pipeline.ingest(saved, repo=url)
    assert pipeline.rows(TIMES, sha) == [(1_700_000_000, 330, True)]


def test_a_saved_log_page_without_files_is_completed_later(pipeline, host, repo, tmp_path):
    shas, url = repo.commits(5), host.add("r", GitRepository(repo))
    saved = tmp_path / "page.json"
    saved.write_bytes(fetched(host, "r/+log/main?format=JSON"))
    pipeline.ingest(saved, repo=url)
    assert dict(pipeline.rows("SELECT sha, files_known FROM git.commits")) == dict.fromkeys(
        shas, False
    )
    pipeline.ingest(url)
    pipeline.ingest(saved, repo=url)
    oracle.assert_mirrors(pipeline, url, repo)
    assert all(pipeline.column("SELECT files_known FROM git.commits"))


def test_a_raw_commit_that_is_not_the_one_asked_for_is_not_believed(pipeline, host, repo):
    other, sha = repo.commits(2)
    url, host.time_zone = host.add("r", GitRepository(repo)), "UTC"
    wrong = base64.b64encode(GitRepository(repo).raw(other))
    host.inject(Body(wrong), lambda request: request.query["format"] == "TEXT")
    pipeline.ingest(sha, repo=url)
    assert oracle.stored_facts(pipeline, url).commits == {sha: git_facts(repo).commits[sha]}

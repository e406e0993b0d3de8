"""A bad answer or file fails its own target, with its cause, and can be replayed."""

import socket

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.downloads import download
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.gitiles.faults import Body, CutOff, Html, Reset, Status, Truncated

UNKNOWN = "0123456789" * 4
TREE = b')]}\'\n{"id": "%b", "entries": []}' % UNKNOWN.encode()
REFS = b')]}\'\n{"refs/heads/main": {"value": "%b"}}' % UNKNOWN.encode()


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


def saved_document(repo, url, path):
    sha = repo.commit()
    path.write_bytes(download(f"{url}/+/{sha}?format=JSON"))
    return sha


def test_each_bad_answer_fails_alone_with_its_cause_and_retry_replays_it(pipeline, host, repo, url):
    causes = {
        Truncated(): "cut off",
        CutOff(): "cut off",
        Html(): "HTML page",
        Body(TREE): "tree",
        Body(REFS): "refs",
        Status(404): "404",
        Status(502): "502",
    }
    bad = dict(zip(repo.commits(len(causes)), causes, strict=True))
    good = repo.commit()
    host.before = lambda request: (
        bad.get(request.path[-40:]) or (Status(403) if "/+log/" in request.path else None)
    )
    summary = pipeline.run("ingest", "--repo", url, good, *bad, status=1).stdout
    assert f"1 new, 0 already stored, {len(bad)} failed" in summary
    failures = {failure["target"]: failure for failure in pipeline.json("failures", "--json")}
    for sha, fault in bad.items():
        failure = failures[f"{url}/+/{sha}"]
        assert causes[fault] in failure["error"] and failure["error"] in summary
        assert failure["stage"] in ("fetch", "parse") and failure["attempts"] > 0

    host.before = None
    first = failures[f"{url}/+/{next(iter(bad))}"]["id"]
    assert "1 new" in pipeline.run("retry", first).stdout
    pipeline.run("retry", "--all", "--no-wait")
    pipeline.wait_until_idle()
    assert (oracle.held(pipeline, url), pipeline.failures()) == ({good, *bad}, [])


def test_an_unknown_id_or_repository_and_an_unreachable_host_are_named(pipeline, host, repo, url):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unheard.getsockname()[1]}"
        targets = [f"{url}/+/{UNKNOWN}", f"{host.url}/nothing", f"http://{closed}/r/+/{UNKNOWN}"]
        summary = pipeline.run("ingest", *targets, f"{url}/+/{repo.commit()}", status=1).stdout
    assert "1 new, 0 already stored, 3 failed" in summary
    for cause in ("no such revision", "no such repository", f"Cannot reach {closed}"):
        assert cause in summary


@pytest.mark.parametrize("fault", [Reset(), Status(409), Status(404), Status(500), Html()], ids=str)
def test_a_passing_fault_costs_nothing(pipeline, host, repo, url, fault):
    sha = repo.commit()
    host.inject(fault, times=2)
    pipeline.ingest(sha, repo=url)
    stored = pipeline.rows("SELECT sha, files_known FROM git.commits")
    assert (stored, pipeline.failures()) == ([(sha, True)], [])


def test_a_queued_id_that_answers_404_is_tried_for_45_minutes(cluster, host, repo, url):
    cluster.set(RETRY_SECONDS=1)
    cluster.start_pipeline(concurrency=1)
    cluster.enqueue(UNKNOWN, repo=url)
    # Each wait is added up and then skipped.
    skip = """
        UPDATE ingest.jobs j SET run_at = now() FROM ingest.jobs old
        WHERE j.id = old.id AND j.state = 'delayed' AND j.run_at > now()
        RETURNING extract(epoch FROM old.run_at - now())
    """
    waits = []
    eventually(lambda: waits.extend(cluster.column(skip)) or cluster.failures())
    assert 44 * 60 < sum(waits) < 50 * 60
    assert len(host.requests) < 25


def test_a_failure_disappears_once_any_route_stores_its_commit(pipeline, host, repo, url):
    shas = repo.commits(2)
    host.before = lambda request: Status(400)
    pipeline.ingest(shas[0], shas[1][:9], url, repo=url)
    pipeline.ingest(url, refs=("main",), since=0)
    assert len(pipeline.failures()) == 4
    host.before = None
    pipeline.ingest(url)
    eventually(lambda: pipeline.failures() == [])


def test_a_mistyped_host_can_be_forgotten_and_does_not_make_a_name_ambiguous(pipeline, repo, url):
    sha = repo.commit()
    with Gitiles() as other:
        _, typo = pipeline.ingest(url, f"{other.url}/repo")
    assert pipeline.value("SELECT git.resolve('repo', 'main')") == sha
    assert "Not forgotten: 1234567" in pipeline.run("forget", typo, 1234567, status=1).stderr
    assert pipeline.failures() == []
    assert pipeline.value("SELECT state FROM git.job_status(%s)", typo) == "failed"


def test_a_failed_range_is_mended_with_its_commit(pipeline, host, repo, url):
    shas = repo.commits(3)
    host.inject(Status(400), lambda request: request.path.endswith(f"/+/{shas[0]}"))
    pipeline.ingest(f"{url}/+log/{shas[0]}..main")
    assert len(pipeline.failures()) == 2
    pipeline.ingest(shas[0], repo=url)
    eventually(lambda: pipeline.failures() == [])


@pytest.mark.parametrize("limit", ["statement_timeout", "transaction_timeout"])
def test_a_servers_time_limit_does_not_cancel_a_slow_store_for_ever(cluster, repo, url, limit):
    cluster.rows("""
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(2.5); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON ingest.commits EXECUTE FUNCTION slow();
    """)
    cluster.env["PGOPTIONS"] = f"-c {limit}=2s"
    assert "1 new" in cluster.run("ingest", f"{url}/+/{repo.commit()}").stdout


def test_a_bad_file_in_a_folder_fails_alone_and_is_read_again_by_retry(
    pipeline, host, repo, url, tmp_path
):
    (folder := tmp_path / "saved").mkdir()
    shas = [saved_document(repo, url, folder / f"{n}.json") for n in range(3)]
    whole = (folder / "1.json").read_bytes()
    (folder / "1.json").write_bytes(whole[:200])
    summary = pipeline.run("ingest", folder, "--repo", url, status=1).stdout
    assert "2 new" in summary and "1.json" in summary and "cut off" in summary
    (folder / "1.json").write_bytes(whole)
    pipeline.run("retry", "--all")
    assert oracle.held(pipeline, url) == set(shas)
    assert pipeline.rows("TABLE ingest.staging") == []


def test_a_commit_that_postgres_refuses_fails_alone_in_its_page(cluster, host, repo, url):
    shas = repo.commits(12)
    cluster.rows(f"ALTER TABLE ingest.commits ADD CONSTRAINT picky CHECK (sha <> '{shas[4]}')")
    cluster.start_pipeline()
    cluster.enqueue(*shas, repo=url)
    eventually(lambda: cluster.failures() and len(oracle.held(cluster, url)) == 11)
    (failure,) = cluster.json("failures", "--json")
    assert (failure["target"], failure["stage"]) == (f"{url}/+/{shas[4]}", "store")
    assert "picky" in failure["error"]
    cluster.rows("ALTER TABLE ingest.commits DROP CONSTRAINT picky")
    host.requests.clear()
    cluster.run("retry", "--all")
    assert (oracle.held(cluster, url), host.requests) == (set(shas), [])

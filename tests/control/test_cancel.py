import signal
import threading
from collections import Counter

from tests.support import oracle
from tests.support.cluster import PATIENCE, eventually
from tests.support.gitiles import Generated, GitRepository, faults
from worker.control.cancel import cancel
from worker.ledger.cancelling import Work
from worker.query import jobs

STATE = "SELECT * FROM git.job_status(%s)"


def test_a_cancelled_crawl_keeps_what_is_stored_and_the_next_fills_the_hole(pipeline, host):
    source = Generated(2500, files=1)
    url, shas = host.add("big", source), source.commits()
    host.before = lambda r: (
        faults.Status(502)
        if r.query.get("s") in shas[1:1500] and "name-status" in r.query
        else None
    )
    (id_,) = pipeline.enqueue(url)
    eventually(lambda: shas[0] in oracle.held(pipeline, url) and host.requests[-1].status == 502)

    (listed,) = pipeline.json("jobs", "--json", "--repo", "big")
    assert (listed["id"], listed["target"]) == (id_, url)
    assert 0 < listed["commits_stored"] < listed["commits_found"] and "502" in listed["last_error"]
    assert "Cancelled" in pipeline.run("cancel", id_).stdout
    state, error = pipeline.rows(STATE, id_)[0]
    assert (state, error[:9]) == ("failed", "Cancelled")
    assert pipeline.failures() == pipeline.rows("TABLE ingest.staging") == []
    assert not any(pipeline.column("SELECT history_complete FROM git.refs"))
    pipeline.wait_until_idle()
    kept, host.before = oracle.held(pipeline, url), None
    assert 0 < len(kept) < len(shas)

    asked = len(host.requests)
    pipeline.ingest(url)
    assert oracle.held(pipeline, url) == set(shas)
    assert pipeline.column("SELECT history_complete FROM git.refs") == [True]
    again = Counter(sha for request in host.requests[asked:] for sha in request.with_files)
    assert again == Counter(set(shas) - kept)


def test_a_job_that_is_cancelled_between_two_requests_sends_no_more(pipeline, database, host, repo):
    repo.commits(2)
    url, arrived, cancelled = (
        host.add("repo", GitRepository(repo)),
        threading.Event(),
        threading.Event(),
    )

    def hold_the_first(_):
        arrived.set()
        cancelled.wait(PATIENCE)
        return faults.Stall(1)

    host.before = hold_the_first
    ids = pipeline.enqueue(url)
    assert arrived.wait(PATIENCE)
    assert cancel(database, Work.of_roots(ids), "by a test.") == 1
    lost = pipeline.processes[0].log().count("lease lost")
    cancelled.set()
    eventually(lambda: pipeline.processes[0].log().count("lease lost") > lost)
    assert len(host.requests) == 1
    assert pipeline.rows("TABLE git.repositories") == []  # it never held a commit


def test_a_crawl_that_waited_behind_the_cancelled_one_goes_on(pipeline, database, host, repo):
    repo.commits(2)
    repo.commits(2, "huge")
    url, huge = host.add("repo", GitRepository(repo)), repo.tip("huge")
    host.inject(faults.Status(502), lambda request: huge in request.path, times=None)
    (mistake,) = pipeline.enqueue(url)
    eventually(lambda: any(request.status == 502 for request in host.requests))
    (corrected,) = pipeline.enqueue(url, refs=("main",))
    cancel(database, Work.of_roots([mistake]), "by a test.")
    pipeline.wait_until_idle()
    assert pipeline.rows(STATE, corrected) == [("done", None)]
    assert pipeline.rows("SELECT name, history_complete FROM git.refs") == [
        ("refs/heads/main", True)
    ]


def test_cancelling_a_host_stops_its_crawls_and_no_one_elses(pipeline, database, host):
    urls = [
        host.add(name, Generated(3, seed=seed)) for seed, name in enumerate(("t/a", "t/b", "c"))
    ]
    host.inject(faults.Status(502), lambda request: "+refs" in request.path, times=None)
    (index,), (other,) = (
        pipeline.enqueue(f"{host.url}/t", all_repos=True),
        pipeline.enqueue(urls[2]),
    )
    eventually(lambda: pipeline.value("SELECT count(*) FROM git.repositories") == 3)
    with database.transaction() as tx:
        assert jobs.roots(tx, Work.everything()) == ([index, other], 2)
        assert jobs.of_index(tx, f"{host.url}/t") == [index]
    assert cancel(database, Work.of_roots([index]), "by a test.") == 2
    host.clear_faults()
    pipeline.wait_until_idle()
    assert pipeline.column("SELECT url FROM git.repositories") == [urls[2]]


def test_ctrl_c_names_the_command_and_a_command_that_waits_says_why_it_ends(cluster, host, repo):
    repo.commit()
    url = host.add("repo", GitRepository(repo))
    host.inject(faults.Status(429, {"Retry-After": "600"}))
    first = cluster.start("ingest", url)
    eventually(lambda: host.requests)
    assert first.stop(signal.SIGINT) == 130
    second = cluster.start("ingest", url)
    eventually(lambda: cluster.value("SELECT count(*) FROM ingest.jobs WHERE root_id IS NULL") == 2)

    cluster.run(*first.log().rpartition("gitiles-ingest ")[2].split())
    assert cluster.column("SELECT (git.job_status(id)).state FROM ingest.jobs ORDER BY id") == [
        "failed",
        "pending",
    ]
    cluster.run("cancel", "--repo", f"{url}.git")
    assert second.wait() == 1
    assert "Cancelled with the command `cancel`" in second.output()
    assert "retry" not in second.output()
    assert "No job has the ID 99" in cluster.run("cancel", 99, status=1).stderr


def test_watch_remove_says_what_is_queued_and_cancels_it_if_asked(cluster, host):
    url = host.add("repo", Generated(1))
    watch = (
        "INSERT INTO ingest.watches (url, all_repos, options, every) VALUES (%s, false, '{}', '1h')"
    )
    (id_,) = cluster.enqueue(url)
    cluster.rows(watch, url)
    said = cluster.run("watch", "remove", url).stderr
    assert "1 job" in said and f"gitiles-ingest cancel --repo {url}" in said
    assert cluster.rows(STATE, id_) == [("pending", None)]
    cluster.rows(watch, url)
    cluster.run("watch", "remove", url, "--cancel")
    assert cluster.rows(STATE, id_)[0][0] == "failed"
    assert cluster.rows("TABLE ingest.watches") == cluster.rows("TABLE git.repositories") == []


def test_a_cancelled_job_is_not_called_done_because_its_commit_is_stored(cluster, host, repo):
    sha, url = repo.commit(), host.add("repo", GitRepository(repo))
    cluster.run("ingest", "--repo", url, sha)
    (job,) = cluster.enqueue(sha[:10], repo=url, patches=True)
    cluster.run("cancel", job)
    ((state, error),) = cluster.rows("SELECT * FROM git.job_status(%s)", job)
    assert state == "failed" and error.startswith("Cancelled")

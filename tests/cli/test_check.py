import os
import shlex

import pytest
from click.testing import CliRunner

from tests.support import oracle
from tests.support.cluster import bare_environment
from tests.support.gitiles import Generated, Gitiles, GitRepository, faults
from tests.support.histories import Repo
from worker.cli.check import check
from worker.settings import PREFIX

LINES, TAGS_ON_A_LINE = 12, 6


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in this process, and gives its exit status and its findings by name."""
    monkeypatch.setattr("worker.logs.configure", lambda _: None)
    bare = dict.fromkeys(os.environ) | bare_environment(tmp_path)

    def run(*arguments, **given):
        given = {"RATE": 0, "RETRY_SECONDS": 0.01} | given
        runner = CliRunner(env=bare | {PREFIX + name: str(given[name]) for name in given})
        result = runner.invoke(check, arguments, standalone_mode=False, catch_exceptions=False)
        result.status = result.return_value
        result.found = {line[:18].strip(): line[18:] for line in result.stdout.splitlines()}
        return result

    return run


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """Release lines off main, with a tag on each of their commits."""
    repo = Repo(tmp_path_factory.mktemp("check") / "releases.git")
    for line in range(LINES):
        repo.now += 30 * 86400
        tip = repo.commits(10)[-1]
        repo.tag(f"on-main-{line}", tip)
        for number in range(7, 7 + TAGS_ON_A_LINE):
            tip = repo.commit(parents=[tip], branch=None)
            repo.tag(f"1.{line}.{number}", tip)
    return repo


@pytest.fixture
def url(host, releases):
    return host.add("releases", GitRepository(releases))


def independent_tips(repo) -> int:
    tips = repo.git("for-each-ref", "--format=%(objectname)").split()
    return len(repo.git("merge-base", "--independent", *tips).split())


def test_it_needs_no_server_and_ends_with_a_command_that_works(cluster, host, url, releases):
    given = dict(cluster.env)
    cluster.set(DATABASE_URL=None, REDIS_URL=None)
    output = cluster.run("check", f"{url}.git/").stdout
    assert not (cluster.home / "data").exists()
    assert f"This took {len(host.requests)} requests." in output
    cluster.env = given
    cluster.run(*shlex.split(output.splitlines()[-1])[1:])
    oracle.assert_mirrors(cluster, url, releases)


def test_it_counts_refs_and_estimates_their_cost_from_the_tips(run, host, url, releases):
    found = run(url).found
    assert (found["Branches"], found["Tags"]) == ("1", str(LINES * (TAGS_ON_A_LINE + 1)))
    assert (found["Logs"], found["Pages with files"]) == ("allowed", "allowed")
    assert (found["Credentials"], found["Times"]) == ("none", "have offsets")
    assert found["A page takes"].endswith("s for 120 commits")
    assert found["The refs cost"].startswith(f"about {3 + 1.5 * independent_tips(releases):.0f} ")


def test_numbered_tags_that_do_not_reach_each_other_each_count(run, host, repo):
    base = repo.commit()
    for number in range(20):
        repo.tag(f"try-{number}", repo.commit(parents=[base], branch=None))
    found = run(host.add("repo", GitRepository(repo))).found
    assert found["The refs cost"] == f"about {3 + 1.5 * independent_tips(repo):.0f} requests"


@pytest.mark.parametrize(("zone", "verdict"), [("UTC", "are UTC"), ("Europe/London", "not UTC")])
def test_the_dearest_check_keeps_to_twelve_requests_and_the_rate(run, host, url, zone, verdict):
    host.time_zone = zone
    host.inject(faults.Status(404), lambda r: r.path.startswith("/a/"), times=None)
    result = run(url, RATE=20, HOST_TOKENS=f"{host.origin}=Secret")
    assert verdict in result.found["Times"]
    assert result.found["Credentials"] == f"the bearer token in {PREFIX}HOST_TOKENS"
    assert "Secret" not in result.output
    assert len(host.requests) == 12
    # The second is sent only after the first has ended, so no delay can shorten this.
    assert host.requests[-1].started - host.requests[0].ended >= 10 / 20


def test_redirects_count_towards_the_twelve(run, host, releases):
    with Gitiles() as moved:
        moved.add("releases", GitRepository(releases))
        host.before = lambda request: faults.Redirect(moved.url + request.target)
        result = run(f"{host.url}/releases")
        assert len(host.requests) + len(moved.requests) == 12
    assert result.status == 0 and "was not tried" in result.stdout


def test_a_host_that_refuses_logs_can_still_be_crawled(run, host, url):
    host.refuse_log = True
    result = run(url)
    assert result.found["Logs"].startswith("refused, so each commit costs a request")
    assert (result.status, result.found["Pages with files"]) == (0, "refused")


def test_logs_and_pages_with_files_are_told_apart(run, host, url):
    host.inject(faults.Status(403), lambda r: "name-status" in r.query, times=None)
    found = run(url).found
    assert found["Logs"] == "allowed" and found["Pages with files"].startswith("refused")


def test_a_large_page_that_fails_is_reported_and_is_no_failure(run, host):
    host.inject(faults.Status(504), lambda r: r.query.get("n") == "1000", times=None)
    result = run(host.add("long", Generated(150)))
    assert result.status == 0 and result.found["A page takes"].endswith("for 100 commits")
    assert "A page of 1,000 commits failed" in result.stdout and "504" in result.stdout


def test_a_short_pause_is_waited_out_and_a_long_one_ends_the_check(run, host, url):
    host.inject(faults.Status(429))
    result = run(url)
    assert (result.status, result.found["Throttling"]) == (0, "it refused 1 request as too many")
    host.requests.clear()
    host.inject(faults.Status(429, {"Retry-After": "600"}))
    result = run(url)
    assert (result.status, len(host.requests)) == (1, 1)
    assert "pause of 600 s" in result.stderr


def test_refused_credentials_are_named_and_no_command_is_given(run, host, url, tmp_path):
    host.credentials = ("Authorization", "other")
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ada password Secret")
    result = run(url)
    assert (result.status, result.found["Credentials"]) == (1, "the password in ~/.netrc")
    assert result.found["Host"].endswith(" answers") and "did not accept" in result.stderr
    assert "gitiles-ingest" not in result.output and "Secret" not in result.output


def test_a_host_that_drops_the_connection_does_not_answer(run, host, url):
    host.inject(faults.Reset(), times=None)
    result = run(url)
    assert result.status == 1 and result.found["Host"].endswith("does not answer")


def test_an_empty_repository_is_no_failure(run, host, repo):
    result = run(host.add("empty", GitRepository(repo)))
    assert (result.status, result.found["Branches"], len(host.requests)) == (0, "0", 2)


@pytest.mark.parametrize(
    ("end", "command"),
    [("", " --all-repos"), ("/releases/+log/1.0.7..1.0.9?n=1", "/releases/+log/1.0.7..1.0.9")],
)
def test_the_command_is_for_the_host_or_range_that_was_given(run, host, url, end, command):
    last = run(host.url + end).stdout.splitlines()[-1]
    assert last == f"  gitiles-ingest ingest {host.url}{command}"

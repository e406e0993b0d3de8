"""Which source is used, and what is sent to whom."""

import base64
from pathlib import Path

from tests.support import oracle
from tests.support.gitiles import Gitiles, GitRepository, faults
from tests.support.gitiles.backend import fetches, is_for_git
from worker.sources.ratelimit import request_counts

VIA = "SELECT via FROM ingest.repositories"


def test_gitiles_comes_first_even_after_a_passing_404(pipeline, host, repo):
    repo.commits(3)
    url, host.serves_git, host.gives_reasons = host.add("repo", GitRepository(repo)), True, False
    host.inject(faults.Status(404))
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)
    assert (pipeline.value(VIA), fetches(host)) == ("gitiles", [])


def test_a_gerrit_that_refuses_logs_is_read_by_git_unless_that_is_forbidden(pipeline, host, repo):
    repo.commits(5)
    host.context_path, host.refuse_log, host.serves_git = "/r/plugins/gitiles", True, True
    url = host.add("team/repo", GitRepository(repo))
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)
    assert {request.path for request in fetches(host)} == {"/r/team/repo/git-upload-pack"}

    pipeline.ingest(url, via="gitiles")
    host.requests.clear()
    repo.commits(2)
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)
    assert not any(map(is_for_git, host.requests))


def test_a_host_that_refuses_both_has_refused(pipeline, host, repo):
    host.credentials, host.serves_git = ("Authorization", "Bearer secret"), True
    pipeline.ingest(host.add("repo", GitRepository(repo)))
    (cause,) = pipeline.failures()
    assert "wants credentials. Git's own protocol was tried too, and refused." in cause


def test_a_pack_that_is_cut_throttled_or_garbled_is_fetched_again(pipeline, plain, repo, served):
    repo.commits(40)
    garbage = faults.Body(b"000dpackfile\n0015\1PACK\0\0\0\2\0\0\0\5junk0000")
    throttle = faults.Status(429, {"Retry-After": "0.05"})
    for fault in (faults.CutOff(), faults.Truncated(), throttle, garbage):
        plain.inject(fault, lambda request: b"want " in request.body)
    plain.inject(faults.Truncated(), lambda request: b"ls-refs" in request.body)
    pipeline.ingest(served)
    oracle.assert_mirrors(pipeline, served, repo)
    assert (len(fetches(plain)), pipeline.failures()) == (5, [])
    counts = request_counts(pipeline.redis.client)
    host = served.split("/")[2]
    assert sum(counts[key] for key in counts if key[0] == host) >= len(plain.requests)
    assert list(oracle.clone_folder(pipeline, served).glob("objects/pack/tmp*")) == []


def test_commands_on_a_private_host_keep_its_password_and_the_users_git_settings_out(
    cluster, plain, repo, served
):
    line = repo.commits(3)
    secret = base64.b64encode(b"ada:hunter2").decode()
    plain.credentials = "Authorization", f"Basic {secret}"
    assert "wants credentials" in cluster.run("ingest", served, status=1).stdout
    (cluster.home / ".netrc").write_text("machine 127.0.0.1 login ada password hunter2\n")
    (cluster.home / ".gitconfig").write_text("[not a configuration")
    cluster.env |= {"GIT_DIR": "/nowhere", "GIT_CONFIG_COUNT": "many"}
    cluster.set(LOG_LEVEL="debug")

    said = [cluster.run("check", served), cluster.run("ingest", served, "--patches")]
    assert "Source            Git's own protocol" in said[0].stdout
    assert oracle.stored_counts(cluster) == oracle.git_counts(repo)
    assert "matches its host" in cluster.run("verify", served).stdout
    text = cluster.run("log", f"{served}/+log/{line[0]}..main", "--format", "markdown").stdout
    assert line[1][:10] in text and "](" not in text  # the host has no pages to link to
    repo.commit()
    assert "Stale refs: 1" in cluster.run("verify", served, status=1).stdout

    folder = oracle.clone_folder(cluster, served)
    written = b"".join(map(Path.read_bytes, filter(Path.is_file, folder.rglob("*"))))
    for text in (written.decode("latin-1"), *(done.stdout + done.stderr for done in said)):
        assert secret not in text and "hunter2" not in text
    cluster.run("repo", "remove", served, "--yes")
    assert list(folder.parent.iterdir()) == []


def test_a_redirect_leads_only_to_a_host_that_the_rules_allow(cluster, plain, repo, served):
    repo.commits(2)
    with Gitiles() as old:
        moved = faults.Redirect(f"{served}/info/refs?service=git-upload-pack")
        old.inject(moved, is_for_git, times=None)
        command = "ingest", f"{old.url}/repo", "--via", "git"
        assert "which is not an allowed host" in cluster.run(*command, status=1).stdout
        assert plain.requests == []
        cluster.set(ALLOWED_HOSTS=plain.origin)
        cluster.run(*command)
        oracle.assert_mirrors(cluster, command[1], repo)


def test_a_host_that_was_only_ever_read_by_git_gets_no_links_to_gitiles(cluster, repo, served):
    old, new = repo.commits(2)
    cluster.run("ingest", served, "--via", "git")
    span = f"{served}/+log/{old}..{new}"
    assert "](" not in cluster.run("log", span, "--format", "markdown").stdout
    assert cluster.run("bisect", span, "--no-deps").stdout.endswith(f"\n  {served}\n")
    record = cluster.json("affected", f"{served}/+/{new}", "--introduced", old, "--format", "osv")
    assert record["references"] == []
    cluster.run("repo", "rename", served, f"{served}2")
    moved = f"{served}2/+log/{old}..{new}"
    assert "](" not in cluster.run("log", moved, "--format", "markdown").stdout


def test_a_branch_costs_one_request_and_follows_a_host_that_has_changed(
    pipeline, plain, repo, served
):
    repo.commit()
    pipeline.ingest(served)
    plain.requests.clear()
    pipeline.run("show", f"{served}/+/main")
    assert len(plain.requests) == 1
    plain.git_version, tip = 0, repo.commit()
    assert pipeline.json("show", f"{served}/+/main", "--json")["sha"] == tip

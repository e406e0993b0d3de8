"""--patches, judged by `git show --numstat`."""

import base64
import gzip
import re
import subprocess
from collections import Counter

import pytest

from tests.support.gitiles import GitRepository, faults
from tests.support.histories import odd_repository
from tests.support.shared import needs_shared, recordings
from worker import limits

_STORED = """
SELECT change, path, lines_added, lines_deleted FROM git.file_changes WHERE sha = %s
UNION ALL SELECT change, path, lines_added, lines_deleted FROM git.merge_changes WHERE sha = %s
"""
_COUNTED = """SELECT sha FROM git.file_changes WHERE lines_added IS NOT NULL
              UNION SELECT sha FROM git.merge_changes"""


def is_patch(request):
    return "%5E%21" in request.target


def patched(host):
    return [re.search("[0-9a-f]{40}", r.target)[0] for r in host.requests if is_patch(r)]


def by_git(path, sha):
    command = ["git", "-C", path, "show", "--format=", "--numstat", "-z", "-C", "--first-parent"]
    out = subprocess.run([*command, sha], capture_output=True, check=True).stdout
    counts = Counter()
    for added, deleted, name in re.findall(rb"(\S+)\t(\S+)\t(?:\0[^\0]+\0)?([^\0]+)\0", out):
        try:
            shown = name.decode()
        except UnicodeDecodeError:
            shown = name.decode("latin-1")
        counts[(shown, None, None) if added == b"-" else (shown, int(added), int(deleted))] += 1
    return counts


def stored(cluster, sha):
    rows = sorted(cluster.rows(_STORED, sha, sha), key=lambda row: row[:2])
    if [row[0] for row in rows] == ["add", "delete"] and rows[0][1] == rows[1][1]:
        rows = [("type", rows[0][1], rows[0][2], rows[1][3])]  # Git shows it as one change
    return Counter(row[1:] for row in rows)


@needs_shared
def test_the_real_servers_patches_give_gits_counts(pipeline, host, recorded_repositories):
    path = recorded_repositories["awkward"]
    recorded = {
        re.search("[0-9a-f]{40}", recording["request"])[0]: recording["body"].encode()
        for name, recording in recordings().items()
        if name.startswith("patch/") and recording["status"] == 200
    }
    host.before = lambda r: (
        is_patch(r) and faults.Body(recorded[re.search("/\\+/(\\w+)", r.path)[1]])
    )
    url = host.add("awkward", GitRepository(path))
    pipeline.ingest(*recorded, repo=url, patches=True)
    assert sorted(patched(host)) == sorted(recorded) and len(recorded) > 20
    assert pipeline.value("SELECT count(DISTINCT sha) FROM git.merge_changes") > 1
    for sha in recorded:
        assert stored(pipeline, sha) == by_git(path, sha), sha


def test_patches_can_be_added_later_at_one_request_a_commit(pipeline, host, tmp_path):
    repo = odd_repository(tmp_path / "odd.git")
    shas = repo.git("rev-list", "--branches", "--tags").split()
    url = host.add("odd", GitRepository(repo))
    pipeline.ingest(url)
    assert pipeline.column(_COUNTED) == patched(host) == []

    pipeline.ingest(url, patches=True)
    for sha in shas:
        assert stored(pipeline, sha) == by_git(repo, sha), sha
    pipeline.ingest(url, patches=True)
    assert sorted(patched(host)) == sorted(shas)
    entries = Counter(pipeline.column("SELECT sha FROM git.feed(0, NULL)"))
    assert entries == {sha: 2 if by_git(repo, sha) else 1 for sha in shas}


def test_a_merge_has_its_changes_against_the_first_parent(project):
    assert project.cluster.rows("TABLE git.merge_changes") == [
        (project.repo.cases["merge"], 0, "add", "docs/a.md", None, "docs/a.md", 2, 0)
    ]


def test_a_bad_patch_costs_only_its_counts_and_is_asked_for_again(cluster, host, repo):
    shas = [repo.commit(files={f"a{n}": "a\n", f"b{n}": "b\n"}) for n in range(6)]
    whole = repo.git("show", "--format=", shas[0])
    bad = [
        faults.Body(base64.b64encode(whole[: whole.rindex("diff --git")].encode())),
        faults.Body(b"A" * (limits.PATCH_BYTES + 4)),
        faults.Status(403),
        faults.Status(500),
        faults.Html(),
    ]
    for sha, fault in zip(shas, bad, strict=False):
        host.inject(fault, lambda r, sha=sha: is_patch(r) and sha in r.target, times=None)
    url = host.add("repo", GitRepository(repo))
    summary = cluster.run("ingest", url, "--patches").stdout
    assert all(f"Commit {sha} has no line counts" in summary for sha in shas[:5])
    assert cluster.value("SELECT count(*) FROM git.file_changes") == 12
    assert cluster.column(_COUNTED) == shas[5:]

    host.clear_faults()
    cluster.run("ingest", url, "--patches")
    assert sorted(cluster.column(_COUNTED)) == sorted(shas)


@pytest.mark.parametrize(
    ("target", "refs", "revisions"),
    [("/+log/main~2..main", (), ["-3", "main"]), ("", ("side",), ["side"])],
)
def test_only_the_targets_commits_get_patches(pipeline, host, repo, target, refs, revisions):
    repo.commit(parents=repo.commits(6)[1:2], branch="side")
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    pipeline.ingest(url + target, patches=True, refs=refs)
    assert sorted(patched(host)) == sorted(repo.git("rev-list", *revisions).split())


def test_a_patch_that_no_one_waits_for_outlasts_a_spell_of_error_pages(pipeline, host, repo):
    sha = repo.commit(files={"a": "a\n"})
    host.inject(faults.Html(), is_patch, times=5)
    pipeline.ingest(host.add("repo", GitRepository(repo)), patches=True)
    assert stored(pipeline, sha) == by_git(repo, sha)


@pytest.mark.parametrize(("misses", "counted"), [(1, True), (2, True), (3, False)])
def test_only_a_third_404_refuses_a_patch_whatever_came_before(
    pipeline, host, repo, misses, counted
):
    sha = repo.commit(files={"a": "a\n"})
    host.inject(faults.Html(), is_patch, times=2)
    host.inject(faults.Status(404), is_patch, times=misses)
    pipeline.ingest(host.add("repo", GitRepository(repo)), patches=True)
    assert (pipeline.column(_COUNTED), pipeline.failures()) == ([sha] * counted, [])


def test_a_refused_patch_is_counted_and_asked_for_again_once_it_is_due(pipeline, host, repo):
    sha, url = repo.commit(files={"a": "a\n"}), host.add("repo", GitRepository(repo))
    host.inject(faults.Status(403), is_patch)
    for _ in range(2):
        pipeline.ingest(host.url, all_repos=True, refs=("main",), patches=True)
        pipeline.rows("UPDATE ingest.commits SET patch_due_at = now() + interval '1 hour'")
    assert patched(host) == [sha]
    assert pipeline.json("status", "--json")["missing_patches"] == 1
    assert "whose patch the host refused: 1" in pipeline.run("verify", url).stdout

    pipeline.rows("UPDATE ingest.commits SET patch_due_at = now()")
    pipeline.ingest(host.url, all_repos=True, refs=("main",), patches=True)
    assert stored(pipeline, sha) == by_git(repo, sha)


@pytest.mark.parametrize(
    ("fault", "for_good"),
    [
        (faults.Redirect("?format=TEXT"), False),
        (faults.Body(gzip.compress(b"Busy. " * 9 * limits.MIB, 1), gzipped=True), False),
        (faults.Body(b'{"error": ' + b"[" * 99), False),
        (faults.Status(200, {"Content-Length": "999999999"}, "ZGlm" * 99), True),
    ],
    ids=["redirect loop", "huge page", "deep JSON", "huge patch"],
)
def test_only_a_patchs_own_size_is_remembered_for_good(pipeline, host, repo, fault, for_good):
    repo.commit(files={"a": "a\n"})
    host.inject(fault, is_patch, times=None)
    pipeline.ingest(host.add("repo", GitRepository(repo)), patches=True)
    verdict = "SELECT patch, patch_due_at = 'infinity' FROM ingest.commits"
    assert pipeline.rows(verdict) == [("refused", for_good)]


def test_an_empty_answer_is_not_taken_for_the_patch_of_a_merge(pipeline, host, repo):
    first = repo.commit(files={"a": "a\n"})
    side = repo.commit(files={"b": "b\n"}, parents=[first], branch="side")
    merge = repo.commit(files={"b": "b\n"}, parents=[first, side])
    host.inject(faults.Body(b""), lambda request: is_patch(request) and merge in request.path)
    pipeline.ingest(host.add("repo", GitRepository(repo)), patches=True)
    assert pipeline.column("SELECT path FROM git.merge_changes") == ["b"]

"""The `contains` command, and the story in `show`."""

import pytest

from tests.support.gitiles import GitRepository
from worker import versions

UNREAD = "by history alone, files not read"


def test_it_prints_the_story_the_first_release_and_each_ref_in_version_order(released):
    link, pick = (released.repo.cases[case][:10] for case in ("link", "link-15"))
    title = "[gopls-release-branch.0.15] Update the link"
    arguments = link, "--repo", "team/project", "--ref", "gopls/*", "--offline"
    assert released.cluster.run("contains", *arguments).stdout.splitlines() == [
        f"main has it, {UNREAD}.",
        "First in gopls/v0.15.2.",
        "5 refs: has 4, lacks 1.",
        "",
        f"{link}  2020-09-13  original  Update the link",
        f"{pick}  2020-09-13  cherry-pick of {link} (change-id)  {title}",
        "",
        "ref                  status  commit      evidence   known",
        f"-------------------  ------  ----------  ---------  {'-' * len(UNREAD)}",
        f"gopls/v0.15.1        lacks                          {UNREAD}",
        f"gopls/v0.15.2-pre.1  has     {pick}  change-id  {UNREAD}",
        f"gopls/v0.15.2        has     {pick}  change-id  {UNREAD}",
        f"gopls/v0.15.10       has     {pick}  change-id  {UNREAD}",
        f"gopls/v0.16.0        has     {link}             {UNREAD}",
    ]


def test_asking_about_a_revert_asks_about_each_change_that_it_reverts(released):
    cases = released.repo.cases
    printed = released.cluster.run(
        "contains", cases["revert-4"], "--ref", "main", "--offline"
    ).stdout
    for number in range(4):
        assert f"about the change it reverts, {cases[f'part-{number}'][:10]}." in printed
    assert (printed.count("main  reverted"), printed.count("main  has")) == (3, 1)


def test_its_json_has_the_rows_of_git_contains(released):
    sha = released.repo.cases["fix"]
    (change,) = released.cluster.json("contains", sha, "--json", "--offline")["changes"]
    rows = released.cluster.rows("SELECT * FROM git.contains(%s, %s)", released.url, sha)
    assert sorted(tuple(ref.values()) for ref in change["refs"]) == sorted(rows)


def test_the_first_release_does_not_depend_on_which_refs_are_listed(released):
    arguments = released.repo.cases["link"], "--ref", "gopls/v0.16*", "--offline"
    assert "First in gopls/v0.15.2." in released.cluster.run("contains", *arguments).stdout


def test_a_ref_and_a_commit_are_called_what_they_are(pipeline, host, repo):
    repo.tag("fips-1", repo.commit(files={"a": "0\n"}))
    fix = repo.commit("Fix\n", {"a": "1\n"}, author_time=1)
    undo = f'Revert "Fix"\n\nThis reverts commit {fix}.\n'
    revert = repo.commit(undo, {"a": "0\n"})
    again = repo.commit("Fix\n", {"a": "1\n"}, author_time=1)
    text = f"{undo}\n(cherry picked from commit {revert})\n"
    picked = repo.commit(text, {"a": "0\n"}, parents=[fix], branch="fips-1")
    repo.branch("refs/pull/1/head", fix)
    pipeline.ingest(host.add("repo", GitRepository(repo)), refs=("refs/*",))
    printed = " ".join(pipeline.run("contains", fix, "--offline").stdout.split())
    assert f"{again[:10]} 2020-09-13 reland of {fix[:10]}" in printed
    assert f"{picked[:10]} 2020-09-13 picked revert of {revert[:10]}" in printed
    assert "fips-1 (branch) reverted" in printed and "fips-1 (tag) lacks" in printed
    assert "refs/pull/1/head has" in printed and "First in" not in printed


def test_it_sums_up_many_refs_unless_asked_and_says_when_none_is_stored(pipeline, host, repo):
    shas = repo.commits(2)
    for number in range(120):
        repo.tag(f"v{number}", shas[number >= 100])
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(shas[1], repo=url)
    assert f"ingest {url}" in pipeline.run("contains", shas[1], "--offline", status=1).stderr
    printed = pipeline.run("contains", shas[1]).stdout
    assert "\nv0 ... v99 (100 refs)    lacks" in printed
    assert "\nv100 ... v119 (20 refs)  has" in printed
    assert pipeline.run("contains", shas[1], "--all-refs").stdout.count("\nv") == 120


def test_show_gives_a_gitlinks_two_ids_and_the_story_as_json(project):
    cases = project.repo.cases
    shown = project.cluster.run("show", cases["roll-again"]).stdout
    assert f"  modify  third_party/zlib  {'a' * 40}..{'b' * 40}\n" in shown
    commit = project.cluster.json("show", cases["revert"], "--json")
    assert commit["message"] == project.repo.git("log", "-1", "--format=%B", cases["revert"]) + "\n"
    (story,) = commit["places"][0]["stories"]
    assert [member["sha"] for member in story["members"]] == [
        cases[case] for case in ("risky", "revert", "reland")
    ]


@pytest.mark.parametrize(
    "ordered",
    [
        "v1.9 v1.10-alpha1 v1.10-beta2 v1.10-rc1 v1.10-rc10 v1.10 v1.10.1 v2",
        "go1.21.13 go1.22beta1 go1.22rc2 go1.22.0 go1.22.1",
        "chromium/999 chromium/7559 chromium/7559_3 chromium/7559_21 chromium/7560",
        "android-9.0.0_r61 android-10.0.0_r2 android-10.0.0_r10",
    ],
)
def test_version_order(ordered):
    assert sorted(sorted(ordered.split(), reverse=True), key=versions.order) == ordered.split()

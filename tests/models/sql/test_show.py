import pytest

from tests.support.downloads import download
from tests.support.gitiles import GitRepository
from tests.support.histories import START


def test_it_prints_the_commit_with_its_files_links_and_refs(project):
    cases = project.repo.cases
    times = project.repo.git("log", "-1", "--format=%ci", cases["fix"])
    assert project.cluster.run("show", cases["fix"][:8]).stdout.splitlines() == [
        f"Commit       {cases['fix']}",
        f"Parent       {cases['roll']}",
        f"Author       Ana <ana@example.org>  {times}",
        f"Committer    Lars Lander <lars@example.org>  {times}",
        "Position     refs/heads/main@{#1200345}",
        "Fixes        4242",
        f"Picked as    {cases['pick']}  Fix a leak",
        f"Repository   {project.url}",
        "In ref       refs/heads/main",
        "In ref       refs/tags/v2.0",
        f"Story        {cases['fix'][:10]}  2020-09-13  original  Fix a leak",
        f"             {cases['pick'][:10]}  2020-09-13  cherry-pick of {cases['fix'][:10]}"
        " (message)  Fix a leak",
        "",
        "    Fix a leak",
        "",
        "    Fixed: 4242",
        "    Reviewed-by: Bo <bo@example.org>",
        "    Cr-Commit-Position: refs/heads/main@{#1200345}",
        "",
        "1 file changed",
        "  modify  net/socket.cc  +1 -0",
    ]


@pytest.mark.parametrize(
    ("arguments", "case", "line"),
    [
        ("1200343", "move", "  rename  net/sock.cc -> net/socket.cc  +0 -0"),
        ("#1200347 --repo URL", "revert", "Reverts      "),
        ("refs/heads/main@{#1200346}", "risky", "Reverted by  "),
        ("v2.0 --repo URL", "merge", "1 file changed against the first parent"),
        ("URL/+/release-1 --offline", "pick", "Picked from  "),
    ],
)
def test_a_stored_commit_needs_no_host(project, arguments, case, line):
    shown = project.cluster.run("show", *arguments.replace("URL", project.url).split()).stdout
    assert shown.startswith(f"Commit       {project.repo.cases[case]}\n") and f"\n{line}" in shown


@pytest.mark.parametrize(
    ("text", "status", "advice"),
    [("f" * 40, 1, "--repo"), ("#99", 1, "ingested"), ("URL", 2, "one commit"), ("?", 2, "URL")],
)
def test_what_it_cannot_show_gets_advice(project, text, status, advice):
    result = project.cluster.run("show", text.replace("URL", project.url), status=status)
    assert advice in result.stderr and result.stdout == ""


def test_it_fetches_a_commit_first_and_keeps_its_text_harmless(cluster, host, repo):
    repo.commit()
    sha = repo.commit(
        "\x1b[2JWiped\rover\u202e\r\n",
        {"a\nIn ref\x9b": "x\n"},
        author="\x07Bell <b@example.org>",
        author_time=253_402_387_200,
        offset="-0930",
    )
    url = host.add("repo", GitRepository(repo))
    shown = cluster.run("show", sha[:10], "--repo", url).stdout
    assert shown.replace("\n", "").isprintable()
    assert "\\x07Bell <b@example.org>  10000-01-01 14:30:00 -0930\n" in shown
    assert "\n    \\x1b[2JWiped\\rover\\u202e\n" in shown and "  add     a\\nIn ref\\x9b\n" in shown
    assert cluster.run("show", f"{url}/+/{sha}").stdout == shown and len(host.requests) == 1
    assert "404" in cluster.run("show", f"{url}/+/{'f' * 40}", status=1).stderr


def test_it_shows_a_saved_document(cluster, host, repo, tmp_path):
    sha, url = repo.commit(), host.add("repo", GitRepository(repo))
    (tmp_path / "saved.json").write_bytes(download(f"{url}/+/{sha}?format=JSON"))
    assert cluster.run("show", tmp_path / "saved.json").stdout.startswith(f"Commit       {sha}\n")


def test_it_says_when_the_list_of_refs_is_not_the_whole(cluster, host, repo):
    shas = repo.commits(4)
    repo.commit(parents=shas[:1], branch="release")
    for number in range(25):
        repo.tag(f"v{number}", shas[-1])
    repo.commit(parents=[repo.commit(branch=None, time=START)], branch="apart")
    cluster.run("ingest", host.add("repo", GitRepository(repo)), "--since", "2020-09-13T12:29")
    shown = cluster.run("show", shas[-1]).stdout
    assert "and 6 more refs" in shown and "Other refs may contain it" in shown
    assert cluster.run("show", shas[-1], "--all-refs").stdout.count("\nIn ref") == 26


def test_a_saved_log_with_no_commit_gets_advice(cluster, tmp_path):
    (tmp_path / "log.json").write_text(')]}\'\n{"log": []}\n')
    assert "lists no commit" in cluster.run("show", tmp_path / "log.json", status=2).stderr


def test_it_shows_a_short_id_that_came_in_a_page_with_other_ids(cluster, host, repo):
    wanted, *others = repo.commits(40)
    url = host.add("repo", GitRepository(repo))
    cluster.enqueue(*reversed(others), repo=url)
    assert cluster.run("show", wanted[:10], "--repo", url).stdout.split()[1] == wanted

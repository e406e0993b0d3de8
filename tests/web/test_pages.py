"""What the pages say, where no browser is needed to see it."""

from datetime import date, timedelta
from urllib.parse import urlencode

import pytest

from tests.support.gitiles import GitRepository
from tests.support.histories import GITLINK, odd_repository
from tests.web.pages import ask, items, part, press, visit
from tests.web.programs import document, text_of
from worker.questions.log import LogEntry
from worker.web.pages import nesting, plot


@pytest.mark.parametrize(
    "form",
    [
        "{url}/+/{fix}^!",
        "  <{url}/+/{fix}^!/net/socket.cc#F0>  ",
        "[the fix]({url}/+/{fix})",
        "{url}/+/refs/tags/v2.0~4",
        "https://git.example/fork/+/{fix}",
        "{FIX}",
        "{fix}^!",
        "{fix:.10} Close the leaking socket_pool",
        "https://crrev.com/{fix}",
        "crrev.com/1200342",
        "Reviewed-on: https://review.example/c/app/+/4242",
        "commit {fix}",
        "1200342",
        "#1200342",
        "r1200342",
        "Cr-Commit-Position: refs/heads/main@{{#1200342}}",
    ],
)
def test_a_commit_is_found_however_it_is_pasted(site, form):
    _, page = ask(site, form.format(url=site.url, fix=site["fix"], FIX=site["fix"].upper()))
    assert text_of(part(page, "sha")) == site["fix"]


@pytest.mark.parametrize(
    "text", ["330910097", "b/330910097", "Bug: chromium:330910097", "crbug.com/330910097"]
)
def test_a_bug_is_found_in_any_spelling(site, text):
    risky, fix = items(ask(site, text)[1], "bug")
    assert risky.startswith(f"{site['risky'][:10]} Speed up the view Bo")
    assert fix.startswith(f"{site['fix'][:10]} Close the leaking socket_pool fixes it")


@pytest.mark.parametrize("form", ["{url}/+log/v1.0..v2.0/ui", "{url}/+log/v1.0..main/ui/view.cc"])
def test_a_path_after_a_range_filters_it(site, form):
    shown = [item.split()[0] for item in items(ask(site, form.format(url=site.url))[1], "log")]
    assert shown == [sha[:10] for sha in site.app.git("rev-list", "v1.0..v2.0", "--", "ui").split()]


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("0123abcd", 404, "No stored commit is 0123abcd"),
        ("https://git.example/new/+/0123abcd", 404, "show https://git.example/new/+/0123abcd"),
        ("https://git.example/new", 404, "gitiles-ingest ingest https://git.example/new"),
        ("https://git.example/a/b/+log/x;y..z", 404, "log 'https://git.example/b/+log/x;y..z'"),
        ("v8.0..v9.0", 200, "No stored repository has either end"),
        ("https://crbug.com/77", 200, "No stored commit names the bug 77"),
        ("https://github.com/org/repo/commit/0123abcd", 404, "org/repo/+/0123abcd"),
        ("github.com/org/repo/compare/v1...v2", 404, "org/repo/+log/v1..v2"),
        ("https://review.example/c/app/+/4242/3", 200, "Close the leaking socket_pool"),
        ("0123abcd...4567cdef", 400, "three dots"),
        ("commit message", 200, "Messages with commit message"),
        ("socket.cc", 200, "Messages with socket.cc"),
        ("lib", 200, "The repository team/lib"),
        ("?!", 400, "no word in it"),
        ("a\0b", 400, "NUL"),
    ],
)
def test_what_has_no_one_answer_is_said_with_the_next_step(site, text, status, words):
    found, page = ask(site, text)
    assert (found, words in text_of(page)) == (status, True), text_of(page.find(".//main"))


def test_text_with_several_meanings_lists_them_all(site, repo):
    by_position = repo.commit("Placed\n\nCr-Commit-Position: refs/heads/main@{#7654321}\n")
    by_bug = repo.commit("Mentions\n\nBug: 7654321\n")
    site.cluster.ingest(site.host.add("meanings", GitRepository(repo)))
    _, page = ask(site, "7654321")
    assert [item[:10] for item in items(page, "commits")] == [by_position[:10]]
    assert [item[:10] for item in items(page, "bug")] == [by_bug[:10]]


def test_a_repository_that_the_host_lacks_is_not_said_to_be_on_its_way(site):
    _, page = ask(site, f"{site.host.url}/mistyped")
    _, page = visit(site, press(site, page, "missing"))
    assert text_of(page.find(".//h1")) == "This repository could not be fetched"
    assert "is not a repository" in text_of(part(page, "job"))


def test_a_stored_range_whose_rolls_are_unread_says_so(site, repo):
    old, new = (repo.commit(files={"unread": (GITLINK, pin * 40)}) for pin in "cd")
    site.cluster.ingest(url := site.host.add("unread", GitRepository(repo)))
    _, page = ask(site, f"{url}/+log/{old}..{new}")
    notice = text_of(part(page, "dependencies"))
    assert notice.startswith("Its pins have not been read")
    assert f"gitiles-ingest log {url}/+log/{old}..{new} --deps" in notice


def test_release_notes_are_refused_where_the_net_change_is_not_known(site, repo):
    # Not the usual messages, or another test of this site may have stored the one between.
    root, _, old = (repo.commit(f"One way, {number}\n") for number in range(3))
    new = repo.commit(parents=[root], branch="side")
    url = site.host.add("one-way", GitRepository(repo))
    site.cluster.ingest(f"{url}/+log/{old}..{new}")
    question = urlencode({"repo": url, "old": old, "new": new, "format": "markdown"})
    assert new in site.server.get(f"/log?{question}").text
    answer = site.server.get(f"/log?{question}&net=1")
    assert (answer.status, "The net change depends on" in answer.text) == (404, True)


def test_the_oddest_commits_have_a_page_and_an_answer(site, tmp_path):
    repo = odd_repository(tmp_path / "odd.git")
    repo.commit("From a clock that was never set\n", time=0)
    repo.commit("From a clock that is ahead\n", time=4_000_000_000, branch="ahead")
    site.cluster.ingest(url := site.host.add("odd", GitRepository(repo)))
    reached = set(repo.git("rev-list", "--branches", "--tags").split())
    for case, sha in repo.cases.items():
        if sha in reached:
            assert text_of(part(document(site.server.get(f"/commit/{sha}").text), "sha")) == sha
            assert site.server.api(f"commits/{sha}").json["sha"] == sha, case
    _, page = ask(site, f"{url}/+log/{repo.cases['root']}..main")
    assert len(part(page, "log").find("ol")) == int(repo.git("rev-list", "--count", "main")) - 1
    assert "no believable date: 2." in text_of(part(ask(site, url)[1], "activity"))


def test_a_repositorys_page_counts_people_and_leaves_bots_out(site):
    page = document(site.server.get("/repository?repo=team/app").text)
    assert items(page, "directories")[:4] == [
        "net/ Ana Arbor 3 3 commits",
        "ui/ Bo Birch 2 Ana Arbor 1 3 commits",
        "files at the top Ana Arbor 1 1 commit",
        "third_party/ Ana Arbor 1 1 commit",
    ]
    assert items(page, "hotspots")[0] == "net/socket.cc Ana Arbor 3 3 commits"
    assert [item.split()[0] for item in items(page, "tags")] == ["v1.1", "v2.0", "v1.0"]
    bars = [text_of(bar) for bar in part(page, "activity").iter("rect")]
    assert bars == [f"13 Sep 2020: {site.app.git('rev-list', '--all', '--count')} commits"]


@pytest.mark.parametrize(
    ("days", "unit"), [(1, "day"), (400, "week"), (3000, "month"), (19_000, "quarter")]
)
def test_activity_keeps_every_commit_whatever_its_span(days, unit):
    drawn = plot.of_days({date(2026, 3, 1) - timedelta(n): 2 for n in range(days)})
    assert (drawn.unit, sum(bar.commits for bar in drawn.bars)) == (unit, 2 * days)


def test_rolled_commits_nest_under_their_rolls_and_none_is_lost():
    def entry(sha, dependency=None, rolled_by=None):
        return LogEntry("url", sha, dependency, rolled_by, *[None] * 8, [], None)

    def shape(dependencies):
        return {
            path: [(node.entry.sha, shape(node.rolled)) for node in nodes]
            for path, nodes in dependencies.items()
        }

    rows = [("roll",), ("a", "lib", "roll"), ("z", "lib/zip", "a"), ("b", "lib")]
    rows.append(("c", "other", "unlisted"))
    nodes = [nesting.Node(entry(*row)) for row in rows]
    roll, *unknown = nesting.nest(nodes, {"lib/zip": "lib"})
    assert shape(roll.rolled) == {"lib": [("a", {"lib/zip": [("z", {})]})]}
    assert [shape(node.rolled) for node in unknown] == [
        {"lib": [("b", {})]},
        {"other": [("c", {})]},
    ]

"""The `log` command, on a range's own commits."""

import json
import shlex

import pytest
from markdown_it import MarkdownIt

from tests.support.gitiles import GitRepository
from worker.questions import resolve

RANGE = "gopls/v0.15.2..gopls/v0.16.0"


def ids(printed):
    return [line.split()[0] for line in printed.splitlines()]


def short(released, *cases):
    return [released.repo.cases[case][:10] for case in cases]


def test_it_prints_a_stored_range_newest_first_with_reverted_commits_marked(released):
    printed = released.cluster.run("log", RANGE, "--repo", "team/project").stdout
    assert ids(printed) == [sha[:10] for sha in released.repo.git("rev-list", RANGE).split()]
    tokens, revert = short(released, "tokens", "no-tokens")
    assert f"{tokens}  2020-09-13  [reverted by {revert}] Enable tokens  (Wren Writer)" in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "arguments", [[f"URL/+log/{RANGE}/server/?n=100"], [f"URL/+log/{RANGE}", "--path", "./server/"]]
)
def test_a_path_in_the_url_or_as_an_option_filters_as_git_does(released, arguments):
    printed = released.cluster.run("log", *(x.replace("URL", released.url) for x in arguments))
    expected = released.repo.git("rev-list", RANGE, "--", "server").split()
    assert ids(printed.stdout) == [sha[:10] for sha in expected] and len(expected) == 2


@pytest.mark.parametrize(
    ("text", "new", "path"),
    [
        ("https://h.example/r/+log/a..main/net/dns/", "main", "net/dns"),
        (f"<https://h.example/r/+log/a..{'B' * 40}/a%20b?pretty=fuller>", "b" * 40, "a b"),
        ("https://h.example/r/+log/refs/tags/a..refs/tags/1.2.3/net", "refs/tags/1.2.3", "net"),
        ("https://h.example/r/+log/a..release/2", "release/2", ""),
    ],
)
def test_a_pasted_range_keeps_its_path(text, new, path):
    assert resolve.range_in(text, None, str).new == f"{new}/{path}".strip("/")


def test_release_notes_by_bug_keep_commit_text_as_text(released):
    arguments = f"{released.url}/+log/{RANGE}", "--net", "--group-by", "bug", "--format", "markdown"
    page = MarkdownIt().render(released.cluster.run("log", *arguments).stdout)
    headings = [line for line in page.splitlines() if line.startswith("<h3>")]
    assert headings == ["<h3>330910097</h3>", "<h3>v8:12</h3>", "<h3>No bug</h3>"]
    hover = released.repo.cases["hover"]
    line = f'<a href="{released.url}/+/{hover}"><code>{hover[:10]}</code></a> '
    assert page.count(line + "Hover: &lt;b&gt;*bold*&lt;/b&gt; [x](y) \\x1b[2J") == 2
    assert "Enable tokens" not in page and "Update the link" not in page


def test_it_fetches_what_it_lacks_and_is_the_hint_after_a_range(released, cluster, host):
    url = host.add("tools", GitRepository(released.repo))
    hint = cluster.run("ingest", f"{url}/+log/m144..m148").stdout.splitlines()[-1]
    assert shlex.split(hint) == ["Try:", "gitiles-ingest", "log", f"{url}/+log/m144..m148"]
    arguments = "log", f"{url}/+log/{RANGE}", "--net", "--format", "json", "--group-by", "directory"
    printed = json.loads(cluster.run(*arguments).stdout)
    kept = [entry["sha"][:10] for entry in printed["entries"]]
    assert kept == short(released, "hover", "part-2-again", "rows", "stacked", "fix")
    assert [group["directory"] for group in printed["groups"]] == [
        "./",
        "gl/",
        "server/",
        "vulkan/",
    ]
    host.requests.clear()
    assert json.loads(cluster.run(*arguments).stdout) == printed and host.requests == []

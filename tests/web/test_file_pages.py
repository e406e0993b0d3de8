"""A file's page, and the files, folders and refs on the other pages."""

from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.support.gitiles import GitRepository
from tests.support.histories import Repo
from tests.web.pages import click, items, listed, part, short, visit
from tests.web.programs import text_of
from worker.db.connection import Database
from worker.db.repositories import find
from worker.query import files, overview
from worker.query.reading import reading
from worker.web.pages import plot

AT_WORK, AT_HOME = "Cy Cedar <cy@work.example>", "Cy Cedar <cy@home.example>"
MOVED = "new/kept.c"


def _text(name, version):
    return "".join(f"{name} line {n}\n" for n in range(20)) + f"{version}\n"


@pytest.fixture(scope="module")
def moved(site, tmp_path_factory):
    """A folder is renamed by a commit too large to count, while a branch still changes it."""
    repo = Repo(tmp_path_factory.mktemp("moved") / "repo.git")
    for version, author in enumerate([AT_WORK, AT_HOME, AT_WORK]):
        changes = {f"old/{name}.c": _text(name, version) for name in ("kept", "dropped")}
        fork = repo.commit(f"Version {version}\n", changes, author=author)
    sweep = {f"wide/{n % 12}/{n}": f"{n}\n" for n in range(overview.SWEEPING_FILES)}
    sweep |= {"old/kept.c": None, "old/dropped.c": None, MOVED: _text("kept", 2)}
    repo.commit("Move it all\n", sweep, case="move")
    repo.commit("Touch each\n", {f"wide/{n}/{n}": "again\n" for n in range(12)})
    repo.branch("fips-2022", repo.commit("After\n", {MOVED: _text("kept", 3)}, case="after"))
    late = repo.commit("Late\n", {"old/dropped.c": "late\n"}, parents=[fork], branch=None)
    repo.commit("Merge\n", {}, parents=[repo.tip(), late])
    repo.url = site.host.add("moved", GitRepository(repo))
    site.cluster.ingest(repo.url)
    return repo


def test_a_commits_file_leads_to_its_history_through_renames_and_its_people(site, moved):
    _, commit = visit(site, f"/commit/{moved.cases['after']}")
    page = click(site, commit, MOVED, "files")
    assert listed(page, "history") == short(
        moved.git("log", "--follow", "--format=%H", "--", MOVED)
    )
    assert "from old/kept.c" in items(page, "history")[1]
    people = text_of(part(page, "people"))
    assert "Cy Cedar <cy@work.example> 2 Cy Cedar <cy@home.example> 1" in people
    assert "until a mailmap joins them" in people


def test_a_name_that_was_given_up_leads_to_the_new_one(site, moved):
    _, page = visit(site, "/file", repo=moved.url, path="old/kept.c")
    assert text_of(click(site, page, MOVED, "gone").find(".//h1")) == MOVED


def test_hotspots_and_folders_follow_renames_and_drop_what_is_gone(site, moved):
    _, page = visit(site, "/repository", repo=moved.url)
    hotspots = [item.split()[0] for item in items(page, "hotspots")]
    assert set(hotspots) <= set(moved.git("ls-tree", "-r", "--name-only", "main").split())
    assert items(page, "hotspots")[0].endswith(" 4 commits")
    assert hotspots[0] == MOVED
    assert [item.split()[0] for item in items(page, "directories")] == ["new/", "wide/"]
    assert listed(page, "recent") == short(moved.git("rev-list", "--topo-order", "main"))


def test_a_late_branch_does_not_bring_back_what_went_before_the_counted_commits(
    site, moved, monkeypatch
):
    monkeypatch.setattr(overview, "_RECENT_COMMITS", 3)
    with closing(Database(site.cluster.settings)) as database, reading(database) as tx:
        recent = overview.recent(tx, find(tx, moved.url), moved.url, "")
    assert [place.name for place in recent.hotspots] == [MOVED]


@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ("1 add a, 2 add b, 3 rename a b, 3 rename b a", {"a": "23", "b": "13"}),
        ("1 add a, 2 rename b a, 3 modify a", {"b": "123"}),
        ("1 add a, 2 rename b a, 3 add a, 4 modify a", {"a": "34", "b": "12"}),
        ("1 add a, 2 rename b a, 3 rename a b, 4 modify b", {"a": "1234"}),
        ("1 add a, 2 rename b a, 3 rename b a", {"b": "123"}),
        ("1 add a, 2 delete a, 3 add a", {"a": "13"}),
        ("1 modify a, 2 copy b a", {"a": "1", "b": "2"}),
    ],
)
def test_a_file_keeps_its_commits_whatever_becomes_of_its_name(changes, left):
    rows = [[*change.split(), None][:4] for change in changes.split(", ")]
    assert files.surviving(rows) == {path: set(commits) for path, commits in left.items()}


def test_whatever_path_is_typed_is_answered_for_what_it_is(site, moved):
    def typed(path):
        return visit(site, "/repository", repo=moved.url, path=path)[1]

    assert text_of(typed(f"/{MOVED}").find(".//h1")) == MOVED
    assert "No stored commit has a folder or a file wdie." in text_of(typed("wdie"))
    folders = part(typed("./wide/"), "directories")
    assert (len(folders.findall(".//li")), text_of(folders.find(".//summary"))) == (12, "2 more")
    assert visit(site, "/file", repo=moved.url, path="new/none.c")[0] == 404


def test_refs_are_narrowed_by_a_part_of_their_name_and_are_links(site, moved):
    _, page = visit(site, f"/commit/{moved.cases['move']}", ref="fips")
    assert [item.split()[:2] for item in items(page, "refs")] == [["has", "fips-2022"]]
    for start in (page, visit(site, "/repository", repo=moved.url)[1]):
        assert text_of(part(click(site, start, "fips-2022"), "sha")) == moved.cases["after"]


@pytest.mark.parametrize("days", [4000, 4100, 5000, 9000])
def test_a_year_stands_under_its_january(days):
    drawn = plot.of_days({date(2026, 5, 1) - timedelta(n): 1 for n in range(days)})
    above = [
        max((bar for bar in drawn.bars if bar.x < x), key=lambda bar: bar.x)
        for x, _ in drawn.labels
    ]
    assert len(above) >= 4
    assert [bar.name for bar in above] == [f"From Jan {year}" for _, year in drawn.labels]

"""A range's rolls stay whole and named, however it is paged or narrowed."""

from contextlib import closing

import pytest
from starlette.datastructures import QueryParams

from tests.support.gitiles import GitRepository
from tests.support.superprojects import Project
from tests.web.pages import click, items, listed, part, press, short, visit
from tests.web.programs import document, text_of
from worker.db.connection import Database
from worker.query.reading import reading
from worker.web.auth import Permit
from worker.web.pages import log
from worker.web.pages.view import View


@pytest.fixture(scope="module")
def rolled(site, tmp_path_factory):
    """top pins mid, which pins low, and three that no one may ask for. Each is rolled twice."""
    folder = tmp_path_factory.mktemp("rolled")
    top, mid, low = (Project(site.host, folder, f"rolled-{n}") for n in ("top", "mid", "low"))
    rolls, shape = [], []
    for turn in range(3):
        lows = [low.commit(files={f"{name}/{turn}": "x"}) for name in ("src", "doc")]
        mids = [mid.commit({"low": low.at(lows[-1])}), *mid.commits(2)]
        far = {
            f"far/{n}": low.at(str(turn + 1) * 40, url=f"https://far.example/{n}") for n in "abc"
        }
        rolls.append(top.commit({"mid": mid.at(mids[-1])} | far))
        inner = [(mids[2], []), (mids[1], []), (mids[0], [(lows[1], []), (lows[0], [])])]
        shape[:0] = [(rolls[-1], inner)] * bool(turn)
    site.cluster.ingest(top.span(rolls[0], rolls[-1]), deps=True)
    top.range = {"repo": top.url, "old": rolls[0], "new": rolls[-1]}
    top.shape, top.mid = _shortened(shape), mid
    return top


def _shortened(shape):
    return [(sha[:10], _shortened(below)) for sha, below in shape]


def shape_of(parent):
    rows = parent.findall("ol/li") + parent.findall("details/ol/li")
    return [(text_of(row)[:10], shape_of(row)) for row in rows]


def small_page(site, monkeypatch, asked, **limits):
    for name, value in limits.items():
        monkeypatch.setattr(log, name, value)
    view = View("./", "log", QueryParams(), Permit(False, None))
    with closing(Database(site.cluster.settings)) as database, reading(database) as tx:
        return part(document(log.page(view, log.Asked(**asked), tx).body.decode()), "log")


def test_each_page_has_whole_rolls_and_the_total(site, rolled, monkeypatch):
    pages = [small_page(site, monkeypatch, rolled.range | {"page": n}, ROWS=3) for n in (1, 2, 9)]
    assert list(map(shape_of, pages)) == [rolled.shape[:1], rolled.shape[1:], rolled.shape[1:]]
    assert {text_of(page.find(".//h2")) for page in pages} == {
        "12 commits, 10 of them in dependencies"
    }
    assert [child.tag for child in pages[0]] == ["div", "nav", "ol", "nav"]
    assert [text_of(page.find("nav")) for page in pages[::2]] == [
        "Page 1 of 2 Older",
        "Newer Page 2 of 2",
    ]


@pytest.mark.parametrize("most", [1, 5], ids=["by itself", "with its dependencies"])
def test_a_range_too_large_to_nest_says_so_and_pages_its_own_commits(
    site, rolled, monkeypatch, most
):
    first, second, past = (
        small_page(site, monkeypatch, rolled.range | {"page": n}, ROWS=1, WHOLE=most)
        for n in (1, 2, 3)
    )
    assert shape_of(first) + shape_of(second) == [(sha, []) for sha, _ in rolled.shape]
    assert f"Over {most} commits" in text_of(first)
    assert "only the repository's own commits" in text_of(first)
    assert "ends before this page" in text_of(past)


def test_a_dependencys_folder_keeps_every_roll_above_its_commits(site, rolled):
    _, page = visit(site, "/log", **rolled.range, path="mid/low/src")
    expected = [(top, [(mids[2][0], mids[2][1][1:])]) for top, mids in rolled.shape]
    assert shape_of(part(page, "log")) == expected
    assert text_of(part(page, "log").find(".//h2")).startswith("2 commits in mid/low/src")


def test_the_markdown_names_each_roll_and_says_first_that_it_is_not_whole(site, rolled):
    query = "&".join(f"{name}={value}" for name, value in rolled.range.items())
    first, *lines = site.server.get(f"/log?{query}&format=markdown").text.splitlines()
    assert first.endswith("**The list is not whole: 3 of its dependencies did not open.**")
    roll, ((low, _), _) = rolled.shape[0][1][2]
    (line,) = (line for line in lines if line.startswith(f"  - [`{low}`]"))
    assert f"in the roll [`{roll}`]({rolled.mid.url}/+/{roll}" in line


def test_dependencies_are_picked_by_a_click_and_the_unopened_share_a_row(site, rolled):
    _, page = visit(site, "/log", **rolled.range)
    (cause,) = items(page, "unopened")
    assert cause.startswith("far/a, far/b, far/c its host is not allowed")
    assert part(page, "q").get("value") == rolled.span(rolled.range["old"], rolled.range["new"])
    picked = click(site, page, "mid/low", "opened")
    assert shape_of(part(picked, "log")) == [(top, mids[2:]) for top, mids in rolled.shape]
    assert shape_of(part(click(site, picked, "All paths"), "log")) == rolled.shape


def test_a_roll_that_the_net_change_leaves_out_still_heads_its_commits(site, tmp_path):
    top, lib = (Project(site.host, tmp_path, f"relanded-{name}") for name in ("top", "lib"))
    before, after = lib.commits(2)
    old = top.commit({"lib": lib.at(before)})
    roll = top.commit({"lib": lib.at(after)}, message="Roll\n")
    top.commit({"lib": lib.at(before)}, message=f'Revert "Roll"\n\nThis reverts commit {roll}.\n')
    new = top.commit({"lib": lib.at(after)}, message=f"Reland\n\nThis is a reland of {roll}\n")
    site.cluster.ingest(top.span(old, new), deps=True)
    _, page = visit(site, "/log", repo=top.url, old=old, new=new, net=1)
    assert (new[:10], [(*short([after]), [])]) in shape_of(part(page, "log"))


def test_what_a_mirror_has_brought_is_still_seen_to_be_reverted(site, repo):
    old, change = repo.commit("Before the mirror\n"), repo.commit("Mirrored\n", {"mirrored": "x"})
    revert = repo.commit(f"Undo\n\nThis reverts commit {change}.\n", {"mirrored": None})
    new = repo.commit()
    first, url = (site.host.add(f"mirror-{n}", GitRepository(repo)) for n in (1, 2))
    site.cluster.ingest(first, f"{url}/+/{old}", f"{url}/+/{new}")
    reverted = "SELECT sha, reverted_by FROM git.log(%s, %s, %s) WHERE reverted_by IS NOT NULL"
    assert site.cluster.rows(reverted, url, old, new) == [(change, revert)]
    assert visit(site, "/file", repo=url, revision=new, path="mirrored")[0] == 404

    _, page = visit(site, "/log", repo=url, old=old, new=new, net=1)
    _, page = visit(site, press(site, page, "missing"))
    assert listed(page, "log") == short([new])
    _, page = visit(site, "/file", repo=url, revision=new, path="mirrored")
    assert repo.git("log", "-1", "--format=%an", change).strip() in text_of(part(page, "people"))

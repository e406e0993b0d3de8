"""One answer wherever a question is asked, and the same fetch from wherever it is asked to."""

import pytest

from tests.questions.surfaces import (
    BACKWARDS,
    NOT_STORED,
    Affected,
    Bisect,
    Carried,
    Contains,
    Log,
    Show,
    Surfaces,
    Suspects,
)

on_each_surface = pytest.mark.parametrize("surface", Surfaces.NAMES)


def short(*lists):
    return {sha[:10] for shas in lists for sha in shas}


@on_each_surface
def test_each_question_is_fetched_from_nothing_and_follows_a_push(surfaces, project, surface):
    top, lib = project(), project()
    first, fix, later = lib.commits(3)
    top.repo.tag("v1", top.commit({"lib": lib.at(first)}), "Annotated")
    roll = top.commit({"lib": lib.at(fix)})
    log, show = Log(top.url, "v1", "main"), Show(top.url, "main")
    contains, carried = Contains(top.url, roll), Carried(top.url, fix, lib.url)
    assert [surfaces.stored(each) for each in (log, show, contains, carried)] == [NOT_STORED] * 4

    assert surfaces.fetched(surface, log) == short([roll, fix])
    assert surfaces.stored(show) == roll
    assert surfaces.stored(contains) == NOT_STORED  # a range is stored, and no ref
    assert surfaces.fetched(surface, contains) == {"main": "has", "v1": "lacks"}

    pushed = top.commit({"lib": lib.at(later)})
    assert surfaces.fetched(surface, log) == short([roll, pushed, fix, later])
    back = top.commit({"lib": lib.at(first)})
    assert surfaces.fetched(surface, carried) == [(roll, True), (back, False)]
    assert surfaces.stored(show) == back


def test_who_broke_it_and_who_is_affected_is_one_answer_everywhere(surfaces, project):
    top, lib = project(), project()
    texts = ("sound_call();\n", "flawed_call();\n", "mended_call();\n")
    first, flaw, fix = (lib.commit(files={"a.c": text}) for text in texts)
    lib.repo.tag("v1", flaw)
    old, roll = (top.commit({"lib": lib.at(sha)}) for sha in (first, fix))
    suspects = Suspects(top.url, old, roll, "a.c: error: 'mended_call' is undeclared")
    bisect, affected = Bisect(top.url, old, roll, flaw), Affected(lib.url, fix)
    assert [surfaces.stored(each) for each in (suspects, bisect, affected)] == [NOT_STORED] * 3
    assert surfaces.fetched("api", suspects) == [fix[:10], flaw[:10]]
    assert surfaces.stored(bisect) == f"{roll[:10]}+{fix[:10]}"
    assert surfaces.fetched("api", affected) == {"main": "fixed", "v1": "affected"}


@on_each_surface
def test_contains_of_a_new_tip_finds_it_on_its_branch(site, surfaces, project, surface):
    made = project()
    made.repo.tag("v1", made.commit())
    site.cluster.ingest(made.url)
    question = Contains(made.name, made.commit())
    assert surfaces.fetched(surface, question) == {"main": "has", "v1": "lacks"}


@pytest.mark.parametrize("surface", ["command", "page"])
def test_a_branch_below_a_tags_name_is_no_path(site, surfaces, project, surface):
    made = project()
    made.repo.tag("v1", made.commit())
    made.repo.tag("v2", tagged := made.commit())
    site.cluster.ingest(made.url)
    hotfix = made.commit(parents=[tagged], branch="v2/hotfix")
    log, show = Log(made.name, "v1", "v2/hotfix"), Show(made.name, "v2/hotfix")
    assert [surfaces.stored(log), surfaces.stored(show)] == [NOT_STORED] * 2
    assert surfaces.fetched(surface, log) == short([tagged, hotfix])
    assert surfaces.stored(show) == hotfix


def test_a_path_after_the_range_counts_beside_the_others(surfaces, project):
    made = project()
    made.repo.tag("v1", made.commit())
    lib, doc, _ = (made.commit(files={path: "1"}) for path in ("lib/a", "doc/a", "other/a"))
    made.repo.tag("v2", made.commit())
    assert surfaces.fetched("api", Log(made.url, "v1", "v2/lib", ("doc",))) == short([lib, doc])
    assert surfaces.fetched("command", Log(made.url, "v1", "v2/never-changed")) == set()


@on_each_surface
def test_the_net_change_fetches_what_only_the_old_end_has(site, surfaces, project, surface):
    made = project()
    root, fix, other = made.commits(3)
    message = f"Pick it\n\n(cherry picked from commit {fix})\n"
    files = {"source/1.txt": made.name}
    made.commit(parents=[root], branch="release", message=message, files=files)
    old = made.commit(branch="release")
    site.cluster.ingest(made.span(old, other))
    question = Log(made.url, old, other, net=True)
    assert surfaces.stored(question) == NOT_STORED
    assert surfaces.fetched(surface, question) == short([other])


def test_a_backwards_range_takes_nothing_out_and_is_offered_swapped(site, surfaces, project):
    top, lib = project(), project()
    old, new = (top.commit({"lib": lib.at(sha)}) for sha in lib.commits(2))
    assert len(surfaces.fetched("command", Log(top.url, old, new))) == 2
    assert surfaces.fetched("command", Log(top.url, new, old)) == BACKWARDS
    result = site.cluster.run("log", top.span(new, old), "--deps")
    assert result.stdout == "" and result.stderr.endswith(f" log {top.span(old, new)}\n")
    page = site.server.get(f"/log?repo={top.name}&old={new}&new={old}").text
    assert f"old={old}&amp;new={new}" in page


def test_history_that_is_cut_short_gives_one_answer_too(site, surfaces, project):
    made = project()
    shas = made.commits(6)
    made.repo.branch("old", shas[1])
    site.cluster.ingest(made.url, since=made.repo.now - 60)
    question = Log(made.name, shas[0], "main")
    assert surfaces.stored(question) == NOT_STORED
    assert surfaces.stored(Contains(made.name, shas[-1]))["main"] == "has"
    assert surfaces.fetched("api", question) == short(shas[1:])


def test_contains_says_which_refs_it_speaks_for(site, db, project):
    made = project()
    made.repo.tag("v1", sha := made.commit())
    site.cluster.ingest(made.url, refs=("main",))
    said = "only for the refs that were crawled: main."
    assert said in site.cluster.run("contains", sha, "--repo", made.name).stdout
    assert said in site.server.get(f"/commit/{sha}?repo={made.name}").text
    assert site.server.api("contains", repo=made.name, revision=sha).json["covers"] == ["main"]
    assert db.contains(made.name, sha).covers == ["main"]
    wider = site.cluster.json("contains", sha, "--repo", made.name, "--ref", "v*", "--json")
    assert wider["covers"] == ["main", "v*"] and wider["changes"][0]["counts"]["has"] == 1


def test_a_stored_name_goes_wherever_a_url_does(site, db, project):
    made = project()
    made.commit()
    run = site.cluster.run
    run("ingest", made.url)
    ways = [
        lambda: db.wait(db.enqueue(made.name)),
        lambda: db.wait(site.server.post("/enqueue", {"targets": [made.name]}).json["jobs"]),
        lambda: db.wait(db.enqueue("refs/heads/main", repo=made.name)),
        lambda: run("ingest", f"{made.name}/+log/main"),
        lambda: run("show", f"{made.name}/+/main"),
    ]
    for way in ways:
        sha = made.commit()
        way()
        assert db.commit(sha).repositories == [made.url]
    run("ingest", made.name)
    assert "matches its host" in run("verify", made.name).stdout
    assert f"ingest {made.url}\n" in run("check", made.name).stdout
    assert run("watch", "add", made.name).stdout == f"Watching {made.url}\n"
    run("watch", "remove", made.name, "--cancel")


def test_a_limit_of_0_is_taken_everywhere(site):
    for command in (["jobs"], ["failures"], ["search", "socket_pool"]):
        listed = site.cluster.run(*command, "--limit", 0).stdout
    assert listed.count("Close the leaking") == 2
    assert len(site.server.api("search", q="socket_pool", limit=0).json["items"]) == 2


def test_the_api_takes_several_paths_and_keeps_a_trailing_one_on_every_page(site):
    def shas(**asked):
        items = site.server.items("log", repo=site.url, old="v1.0", limit=1, **asked)
        return [item["sha"] for item in items]

    def in_git(*paths):
        return site.app.git("rev-list", "v1.0..v2.0", "--", *paths).split()

    assert shas(new="v2.0", path=["ui", "net"]) == in_git("ui", "net")
    assert shas(new="v2.0/ui") == in_git("ui")


@pytest.mark.parametrize("path", ["# lib", "#", "1. lib", "- lib", "+ lib"])
def test_a_dependencys_path_is_only_text_in_markdown(site, project, path):
    markdown_it = pytest.importorskip("markdown_it")
    top, lib = project(), project()
    old, new = (top.commit({path: lib.at(sha, "DEPS")}) for sha in lib.commits(2))
    site.cluster.ingest(top.span(old, new), deps=True)
    text = site.server.get(f"/log?repo={top.name}&old={old}&new={new}&format=markdown").text
    assert f"<li>{path} <a" in markdown_it.MarkdownIt().render(text)

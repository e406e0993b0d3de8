"""What a range with --deps stores, asks for and says of what it cannot open."""

from collections import Counter

import pytest

from tests.jobs.dependencies.test_random_superprojects import CHANGES, rows
from tests.support.gitiles import Gitiles, faults
from tests.support.superprojects import SOURCES, expected_rows
from worker import limits

PROBLEMS = "SELECT dependency, problem FROM git.log(%s, %s, %s, true) WHERE sha IS NULL"


def opened(pipeline, top, old, new):
    """The problems by path, and then who rolled each commit."""
    pipeline.ingest(top.span(old, new), deps=True)
    credits = {sha: roll for _, sha, _, roll, _ in rows(pipeline, top, old, new) if sha}
    return dict(pipeline.rows(PROBLEMS, top.url, old, new)), credits


def asked(host, project):
    return [r for r in host.requests if r.path.startswith(f"/{project.name}/")]


@pytest.mark.parametrize("source", SOURCES)
def test_a_cold_range_keeps_to_its_budget_and_fetches_each_version_once(
    pipeline, host, project, source
):
    top, ahead, back, still = map(project, ("top", "ahead", "back", "still"))
    a, b, s = ahead.commits(6), back.commits(3), still.commit()
    start = {"a": ahead.at(a[0], source), "b": back.at(b[2], source), "s": still.at(s, source)}
    old = top.commit(start)
    for sha in (a[2], a[0], a[2]):  # a roll, its revert, and the roll again
        top.commit({"a": ahead.at(sha, source)})
    side = top.commit(parents=[old], branch="side")
    merged = {"a": ahead.at(a[5], source), "b": back.at(b[0], source)}
    new = top.commit(merged, parents=[top.repo.tip(), side])

    pipeline.ingest(top.span(old, new), deps=True)
    assert rows(pipeline, top, old, new) == expected_rows(top, old, new)
    files = Counter(
        top.repo.git("rev-parse", r.path.partition("/+/")[2].replace("/", ":", 1))
        for r in asked(host, top)
        if r.query["format"] == "TEXT"
    )
    assert set(files.values()) == {1}
    assert len(asked(host, top)) <= 10 + 1 + len(files)
    assert len(asked(host, ahead)) <= 4
    assert len(asked(host, back)) <= 8
    assert asked(host, still) == []


def test_another_host_gets_no_request_and_its_stored_commits_serve(pipeline, project):
    with Gitiles() as elsewhere:
        top, near, far = project("top"), project("near"), project("far", elsewhere)
        n, f = near.commits(2), far.commits(3)
        old = top.commit({"near": near.at(n[0]), "far": far.at(f[0], url=far.url)})
        new = top.commit({"near": near.at(n[1]), "far": far.at(f[2], url=far.url)})
        problems, credits = opened(pipeline, top, old, new)
        assert elsewhere.requests == []
        assert credits == {n[1]: new}
        assert list(problems) == ["far"]
        assert f"add {elsewhere.url[7:]} to GITILES_INGEST_ALLOWED_HOSTS" in problems["far"]

        pipeline.ingest(far.url)
        elsewhere.requests.clear()
        pipeline.ingest(top.span(old, new), deps=True)
        assert rows(pipeline, top, old, new) == expected_rows(top, old, new)
        assert elsewhere.requests == []


def test_each_dependency_that_cannot_be_opened_costs_only_itself(pipeline, host, project, tmp_path):
    top, good, forked, closed = map(project, ("top", "good", "forked", "closed"))
    g, f, c = good.commits(2), forked.commit(), closed.commits(2)
    only_in_fork = forked.commit(parents=[f], branch=None)
    host.inject(faults.Status(401), lambda r: r.path.startswith("/closed/"), times=None)
    code = f"' + open('{tmp_path}/ran', 'w').name + '"
    same = {"branch": good.at(g[0], "DEPS", url=f"{host.url}/branch", revision="main")}
    same["nowhere"] = good.at("1" * 40, url="../nowhere")
    old = top.commit(
        same | {"good": good.at(g[0], "DEPS"), "forked": forked.at(f), "closed": closed.at(c[0])}
    )
    moved = {"good": good.at(g[1], "DEPS"), "forked": forked.at(only_in_fork)}
    moved["nowhere"] = good.at("2" * 40, url="../nowhere")
    between = top.commit(moved | {"closed": closed.at(c[1]), "new": project("new").at(f)})
    text = top.repo.git("show", f"{between}:DEPS").replace("{", f"{{'src/code': '{code}', ", 1)
    new = top.commit(files={"DEPS": text})

    problems, credits = opened(pipeline, top, old, new)
    assert credits == {g[1]: between}
    assert problems.keys() == {"branch", "forked", "closed", "new", "code", "nowhere"}
    assert "no such repository" in problems["nowhere"] and "fork" not in problems["nowhere"]
    assert "the branch main" in problems["branch"]
    assert "only a fork has" in problems["forked"]
    assert "credentials" in problems["closed"]
    assert "was added" in problems["new"]
    assert not (tmp_path / "ran").exists()

    host.clear_faults()
    problems, credits = opened(pipeline, top, old, new)
    assert "closed" not in problems
    assert credits[c[1]] == between


def test_a_pin_in_mid_range_that_only_a_fork_has_costs_only_credit(pipeline, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(4)
    forked = lib.commit(parents=[shas[1]], branch=None)
    old, *_, new = (top.commit({"lib": lib.at(sha)}) for sha in (shas[0], forked, *shas[2:]))
    assert opened(pipeline, top, old, new) == ({}, {shas[1]: None, shas[2]: None, shas[3]: new})
    assert len(asked(host, lib)) <= 4
    assert pipeline.failures() == []


def test_a_dependency_is_asked_for_at_its_new_url(pipeline, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(2)
    old = top.commit({"lib": lib.at(shas[0], url="../gone")})
    new = top.commit({"lib": lib.at(shas[1])})
    assert opened(pipeline, top, old, new) == ({}, {shas[1]: new})


def test_tags_are_resolved_and_one_that_moved_nothing_is_no_row(pipeline, host, project):
    top, lib, still = project("top"), project("lib"), project("still")
    shas, same, ends = lib.commits(3), still.commit(), []
    for number, sha in enumerate(shas):
        lib.repo.tag(f"r{number}", sha, "Release")
        still.repo.tag(f"r{number}", same, "Release")
        tag = {"source": "manifest", "revision": f"refs/tags/r{number}"}
        ends.append(top.commit({"lib": lib.at(sha, **tag), "still": still.at(same, **tag)}))
    assert opened(pipeline, top, ends[0], ends[2]) == (
        {},
        dict(zip(shas[1:], ends[1:], strict=True)),
    )
    assert len(asked(host, lib)) <= 5  # three tags, the range and its files
    assert len(asked(host, still)) == 2
    assert (ends[2], "lib", shas[1], shas[2], "manifest") in pipeline.rows(CHANGES, top.url)


def test_a_cycle_gives_no_row(pipeline, project):
    top, other = project("top"), project("other")
    early = top.commits(2)
    pins = [other.commit({"back": top.at(sha)}) for sha in early]
    old, new = (top.commit({"other": other.at(sha)}) for sha in pins)
    assert opened(pipeline, top, old, new) == ({}, {pins[1]: new})


def test_a_pin_on_the_parents_own_repository_is_named_with_its_range(pipeline, project):
    top = project("top")
    pages = [top.commit(branch="pages") for _ in range(2)]
    old, new = (top.commit({"site": top.at(sha)}) for sha in pages)
    problems, _ = opened(pipeline, top, old, new)
    assert problems["site"].endswith(f"its commits are {top.span(*pages)}")


def test_nesting_past_the_limit_is_a_problem_and_the_rest_is_opened(pipeline, project):
    inner = project("level-9")
    ends = inner.commits(2)
    for depth in reversed(range(9)):
        outer = project(f"level-{depth}")
        inner, ends = outer, [outer.commit({"d": inner.at(sha)}) for sha in ends]
    problems, credits = opened(pipeline, inner, *ends)
    assert len(credits) == 8
    assert "limit of 8 levels" in problems["/".join("d" * 9)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("deps = {", "syntax"), ("#" * (2 * limits.PIN_FILE_BYTES), "limit of 4 MiB")],
    ids=["unparsed", "huge"],
)
def test_a_file_that_cannot_be_read_drops_no_dependency_in_silence(pipeline, project, text, cause):
    top, lib, linked = project("top"), project("lib"), project("linked")
    shas, links = lib.commits(3), linked.commits(2)
    old = top.commit({"lib": lib.at(shas[0], "DEPS"), "linked": linked.at(links[0])})
    broken = top.commit({"linked": linked.at(links[1])}, files={"DEPS": text})
    _, new = (top.commit({"lib": lib.at(sha, "DEPS")}) for sha in shas[1:])

    problems, credits = opened(pipeline, top, old, broken)
    assert (list(problems), credits) == (["DEPS"], {links[1]: broken})
    assert cause in problems["DEPS"]
    assert opened(pipeline, top, old, new) == ({}, {links[1]: broken, shas[1]: None, shas[2]: new})


def test_a_file_that_comes_cut_off_is_fetched_again(pipeline, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(2)
    old, new = (top.commit({"lib": lib.at(sha, "DEPS")}) for sha in shas)
    host.inject(faults.Body(b"ZGVwcyA9IHt9"), lambda r: r.path.endswith("/DEPS"))  # deps = {}
    assert opened(pipeline, top, old, new) == ({}, {shas[1]: new})


def test_a_redirect_loop_is_not_remembered_as_a_fact_about_the_file(pipeline, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(2)
    old, new = (top.commit({"lib": lib.at(sha, "DEPS")}) for sha in shas)
    loop = faults.Redirect(f"{top.url}/+/{new}/DEPS?format=TEXT")
    host.inject(loop, lambda r: r.path.endswith(f"{new}/DEPS"), times=limits.REDIRECTS + 1)
    assert opened(pipeline, top, old, new) == ({}, {shas[1]: new})


def test_a_first_404_after_other_setbacks_is_asked_again(pipeline, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(2)
    old, new = (top.commit({"lib": lib.at(sha, "DEPS")}) for sha in shas)
    for status in (409, 409, 404):
        host.inject(faults.Status(status), lambda r: r.path.endswith(f"{new}/DEPS"))
    assert opened(pipeline, top, old, new) == ({}, {shas[1]: new})


def test_git_log_says_that_pins_are_unread_until_a_commit_is_ingested_with_deps(pipeline, project):
    top, lib = project("top"), project("lib")
    old, new = (top.commit({"lib": lib.at(sha)}) for sha in lib.commits(2))
    pipeline.ingest(top.url)
    assert "log --deps" in dict(pipeline.rows(PROBLEMS, top.url, old, new))["."]
    pipeline.ingest(f"{top.url}/+/{new}", deps=True)
    assert rows(pipeline, top, old, new) == expected_rows(top, old, new)

"""Pins as real projects write them, from the host's files to the log."""

import pytest

from tests.jobs.dependencies.asking import answered
from tests.jobs.dependencies.test_random_superprojects import CHANGES
from tests.models.sql.test_docs import COOKBOOK, blocks
from worker.questions import commit, log

PINS = "SELECT path, url, sha, source FROM git.pins(%s, %s)"
RELATIVE = "use_relative_paths = True\n"


def opened(pipeline, top, old, new, *paths):
    """The dependencies' commits with their paths and rolls, and then the problems by path."""
    found = answered(pipeline, log.Question(top.url, old, new, paths, deps=True))
    rows = {(e.dependency, e.sha, e.rolled_by) for e in found.entries if e.dependency and e.sha}
    return rows, {d.path: (d.failed, d.problem) for d in found.dependencies if d.problem}


def versions(project, path, texts, **more):
    return [project.repo.commit("Roll", {path: text} | more) for text in texts]


@pytest.fixture
def lib(project):
    """With its two commits."""
    made = project("lib")
    made.a, made.b = made.commits(2)
    return made


def test_a_dependency_that_is_the_first_folder_keeps_it_for_its_own(pipeline, project, lib):
    top, big = project("top"), project("big")
    bigs = versions(big, "DEPS", (f"deps = {{'src/vm': '{lib.url}@{s}'}}" for s in (lib.a, lib.b)))
    for number, sha in enumerate(bigs):
        big.repo.tag(f"{number}.0", sha, "Release")
    text = "deps = {'src': '%s@%s.0', 'src/ext/addon': '%s@%s'}\nrecursedeps = ['src']"
    texts = [text % (big.url, n, lib.url, sha) for n, sha in enumerate((lib.a, lib.b))]
    old, new = versions(top, "DEPS", texts)
    vm = ("src/vm", lib.b, bigs[1])
    assert opened(pipeline, top, old, new, "src/vm") == ({vm}, {})
    everything = {("src", bigs[1], new), vm, ("src/ext/addon", lib.b, new)}
    assert opened(pipeline, top, old, new) == (everything, {})


def test_a_parent_chooses_the_file_the_variables_and_the_conditions(pipeline, project, lib):
    top, mid = project("top"), project("mid")
    text = """
vars = {'git': 'https://elsewhere.invalid', 'root': '.', 'embedded': False, 'alone': 'not embedded'}
deps = {
  'src/beside': Var('git') + '/lib@%(sha)s',
  '{root}/inner': {'url': '{git}/lib@%(sha)s', 'condition': 'checkout_win and embedded'},
  'src/mid/off': {'url': '{git}/lib@%(sha)s', 'condition': 'not embedded'},
  'src/mid/derived': {'url': '{git}/lib@%(sha)s', 'condition': 'alone and checkout_mac'},
}"""
    decoy = {"DEPS": f"deps = {{'src/mid/decoy': '{lib.url}@main'}}"}
    mids = versions(
        mid, "tools/DEPS.embedded", [text % {"sha": s} for s in (lib.a, lib.b)], **decoy
    )
    parent = f"""
vars = {{'git': '{lib.url.removesuffix("/lib")}', 'root': 'src/mid',
        'solo': False, 'embedded': 'not solo'}}
deps = {{'src/mid': '/mid@%s'}}
recursedeps = [('src/mid', 'tools/DEPS.embedded')]"""
    old, new = versions(top, "DEPS", [parent % sha for sha in mids])
    beside = ("beside", lib.b, mids[1])
    assert opened(pipeline, top, old, new, "beside") == ({beside}, {})
    everything = {("mid", mids[1], new), beside, ("mid/inner", lib.b, mids[1])}
    assert opened(pipeline, top, old, new) == (everything, {})
    found = answered(pipeline, log.Question(top.url, old, new, deps=True))
    assert {d.path: d.parent for d in found.dependencies} == {
        "mid": None,
        "beside": "mid",
        "mid/inner": "mid",
    }


def test_a_parents_variable_moves_a_pin_of_a_dependency_that_stays(pipeline, project, lib):
    top, mid = project("top"), project("mid")
    text = f"{RELATIVE}vars = {{'at': 'main'}}\ndeps = {{'lib': '{lib.url}@' + Var('at')}}"
    (stays,) = versions(mid, "DEPS", [text])
    parent = f"vars = {{'at': '%s'}}\ndeps = {{'src/mid': '{mid.url}@{stays}'}}"
    parent += "\nrecursedeps = ['src/mid']"
    old, new = versions(top, "DEPS", [parent % lib.a, parent % lib.b])
    assert opened(pipeline, top, old, new) == ({("mid/lib", lib.b, None)}, {})


def test_the_hosts_refs_say_what_a_name_or_an_id_is(pipeline, host, project, lib):
    top = project("top")
    objects = [lib.repo.tag(name, sha, "Release") for name, sha in (("old", lib.a), ("new", lib.b))]
    lib.repo.branch("release-3.1", lib.a)
    fixed = {"branch": f"{lib.url}@release-3.1", "tag": f"{lib.url}@old"}
    old, new = versions(
        top,
        "DEPS",
        [
            f"{RELATIVE}deps = {fixed | moving}"
            for moving in (
                {"named": f"{lib.url}@{name}", "object": f"{lib.url}@{id_}"}
                | {"svn": f"{host.url}/svn/trunk@{number}"}
                for name, id_, number in zip(("old", "new"), objects, (1987, 1990), strict=True)
            )
        ],
    )
    rows, problems = opened(pipeline, top, old, new)
    assert rows == {("named", lib.b, new), ("object", lib.b, new)}
    assert problems.keys() == {"branch", "svn"}
    assert problems["branch"][1].startswith("it follows the branch release-3.1, which pins no")
    assert "not in Git" in problems["svn"][1]
    assert pipeline.failures() == []
    host.requests.clear()
    assert opened(pipeline, top, old, new) == (rows, problems)
    assert host.requests == []

    later = lib.commit()
    lib.repo.git("update-ref", "refs/tags/new", later)
    pipeline.ingest(lib.url)
    assert opened(pipeline, top, old, new)[0] == rows | {("named", later, new)}
    assert (new, "named", lib.a, later, "DEPS") in pipeline.rows(CHANGES, top.url)


def test_a_branch_fails_a_range_only_if_that_changes_the_pin(pipeline, project, lib):
    top, mid = project("top"), project("mid")
    text = f"{RELATIVE}vars = {{'at': '{lib.a}'}}\ndeps = {{'lib': '{lib.url}@' + Var('at')}}"
    mids = versions(mid, "DEPS", [text, f"{text}\n"])
    ends = ("", "@HEAD", "@main", "@origin/main", "@refs/heads/main")
    same = {f"same{end}": lib.url + end for end in ends} | {"closed": "https://closed.invalid/x@v"}
    changed = [{"left": f"{lib.url}@{lib.a}", "other": f"{lib.url}@origin/main"}]
    changed += [{"left": f"{lib.url}@HEAD", "other": f"{lib.url}@origin/next"}]
    texts = [
        f"{RELATIVE}vars = {{'at': 'HEAD'}}\nrecursedeps = ['mid']\n"
        f"deps = {same | pins | {'mid': f'{mid.url}@{sha}'}}"
        for pins, sha in zip(changed, mids, strict=True)
    ]
    manifest = '<remote name="o" fetch="."/><project name="lib" remote="o" revision="main"/>'
    more = {"default.xml": f"<manifest>{manifest}</manifest>"}
    _, problems = opened(pipeline, top, *versions(top, "DEPS", texts, **more))
    assert problems.keys() == {*same, "mid/lib", "lib", "left", "other"}
    assert {path for path, (failed, _) in problems.items() if failed} == {"left", "other"}
    assert all("branch" in problem for _, problem in problems.values())


def test_a_project_at_many_paths_is_not_paired_across_them(pipeline, project, lib):
    top = project("top")
    shared = {
        "default.xml": '<manifest><include name="a/remotes"/><include name="k.xml"/></manifest>',
        "a/remotes": '<manifest><remote name="o" fetch="."/><default remote="o"/></manifest>',
    }
    row = '<project name="lib" path="kernel/%s" revision="%s"/>'
    text = f'<manifest><include name="a/remotes"/>{row % ("v2", lib.a)}%s</manifest>'
    rows = [row % ("v1", lib.a), row % ("v3", lib.b)]
    commits, problems = opened(
        pipeline, top, *versions(top, "k.xml", [text % r for r in rows], **shared)
    )
    assert commits == set()
    assert {path: (failed, why[:12]) for path, (failed, why) in problems.items()} == {
        "kernel/v1": (False, "it was dropp"),
        "kernel/v3": (False, "it was added"),
    }


def test_bazel_opens_a_macros_archive_and_a_release_is_no_failure(pipeline, host, project, lib):
    top = project("top")
    release = 'http_archive(name = "rules", url = "https://x.invalid/releases/download/%s/r.zip")'
    macro = f'def repo(name):\n  archive(name = name, urls = ["{lib.url}/+archive/%s.tar.gz"])'
    old, new = (
        top.repo.commit(
            "Integrate", {"WORKSPACE": release % n, "third_party/lib/workspace.bzl": macro % sha}
        )
        for n, sha in enumerate((lib.a, lib.b))
    )
    assert opened(pipeline, top, old, new) == (
        {("third_party/lib", lib.b, new)},
        {"rules": (False, "it is a release's archive, which names no commit")},
    )
    assert all("third_party" in r.path for r in host.requests if "recursive" in r.query)
    assert ("third_party/lib", lib.url, lib.a, "bazel") in pipeline.rows(PINS, top.url, old)


def test_a_commits_pins_are_read_and_resolved_when_asked_for(pipeline, project, lib):
    top = project("top")
    lib.repo.tag("v1", lib.a, "Release")
    sha = top.commit(
        {"link": lib.at(lib.b, url=lib.url), "tag": lib.at(lib.a, "DEPS", revision="v1")}
    )
    pipeline.ingest(top.url)
    with pytest.raises(Exception, match="have not been read"):
        pipeline.rows(PINS, top.url, "main")
    pins = answered(pipeline, commit.Question(None, sha, deps=True)).pins
    expected = [("link", lib.url, lib.b, "gitlink"), ("tag", lib.url, lib.a, "DEPS")]
    assert [(pin.path, pin.url, pin.sha, pin.source) for pin in pins] == expected
    assert pipeline.rows(PINS, top.url, "main") == expected


def test_the_cookbook_gives_each_commit_its_llvm(pipeline, project, lib):
    iree, hlo = project("iree"), project("stablehlo")
    text = 'http_archive(name = "llvm-raw", url = "https://x.invalid/llvm/llvm/archive/%s.zip")'
    expected = set()
    for sha in (lib.a, lib.a, lib.b):
        expected.add(("iree", iree.commit({"third_party/llvm-project": lib.at(sha)}), sha))
        expected.add(("stablehlo", hlo.repo.commit("Integrate", {"WORKSPACE": text % sha}), sha))
    pipeline.ingest(iree.url, hlo.url, deps=True)
    (query,) = blocks(COOKBOOK["Which LLVM did each commit use?"])
    assert {(name, sha, llvm) for name, sha, _, llvm in pipeline.rows(query)} == expected


def test_unread_files_are_named_and_a_new_rule_reads_the_pins_again(
    cluster, project, lib, tmp_path
):
    top = project("top")
    board = '<manifest><remote name="o" fetch="."/><project name="lib" remote="o" revision="%s"/>'
    board += "</manifest>"
    old, new = (
        top.repo.commit(
            "Roll", {"board.xml": board % sha, "west.yml": "", "a/b/version.txt": f"{sha}\r\n"}
        )
        for sha in (lib.a, lib.b)
    )
    said = cluster.run("log", top.span(old, new), "--deps").stderr
    for words in ("No pins were found", "default.xml", "board.xml, west.yml", "PIN_RULES"):
        assert words in said

    rules = tmp_path / "rules.toml"
    cluster.set(PIN_RULES=str(rules))
    text = f"""[[pin]]\nfile = "board.xml"\nformat = "manifest"
[[pin]]\nrepository = "{top.url}.git"\nfile = "a/b/version.txt"
pattern = '^(?P<revision>[0-9a-f]{{40}})$'
url = "{lib.url}"\npath = "own"\n"""
    rules.write_text(text.replace("url =", "uri ="))
    assert "line 8: `uri`" in cluster.run("log", top.span(old, new), "--deps", status=2).stderr
    rules.write_text(text)
    answer = cluster.json("log", top.span(old, new), "--deps", "--json")
    assert [(e["dependency"], e["sha"], e["rolled_by"]) for e in answer["entries"][1:]] == [
        ("lib", lib.b, new),
        ("own", lib.b, new),
    ]
    assert "west.yml" in answer["notice"] and "board.xml" not in answer["notice"]
    assert f"  {lib.b[:10]}  own  {lib.url}\n" in cluster.run("show", new, "--deps").stdout

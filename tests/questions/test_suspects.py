"""`suspects` from the command to the host, and `--path` as people type it."""

import json

import pytest

import worker
from tests.support.superprojects import Project
from tests.web.site import READ_TOKEN
from worker import limits

pytestmark = pytest.mark.usefixtures("quick_fetches")

SOURCE = "".join(f"int Step{n}() {{\n  int x = {n};\n  return x;\n}}\n\n" for n in range(40))
STACK = """\x1b[31m==7==ERROR: AddressSanitizer: heap-use-after-free\x1b[0m\0\r
    #0 0x55d0 in Step30() ../../third_party/lib/src/zip/inflate.cc:152:7\r
    #1 0x55d1 in main ../../net/socket.cc:1:1\r
"""


@pytest.fixture(scope="module")
def case(site, tmp_path_factory):
    """Three commits of a library change one file, and one of them the line of the stack."""
    folder = tmp_path_factory.mktemp("suspects")
    top, lib = (Project(site.host, folder, f"suspected-{name}") for name in ("top", "lib"))
    text, shas = SOURCE, {"first": lib.commit(files={"src/zip/inflate.cc": SOURCE})}
    for name, was, now in [
        ("culprit", "x = 30;", "x = Freed();"),
        ("above", "int Step2()", "// One\n// Two\n// Three\nint Step2()"),
        ("below", "x = 39;", "x = 390;"),
    ]:
        text = text.replace(was, now)
        shas[name] = lib.commit(files={"src/zip/inflate.cc": text}, message=f"*{name}*\n")
    shas["old"] = top.commit(
        {"third_party/lib": lib.at(shas["first"])}, files={"net/socket.cc": "1\n"}
    )
    shas["undone"] = top.commit(files={"net/socket.cc": "2\n"})
    undo = f"Revert\n\nThis reverts commit {shas['undone']}.\n"
    shas["undo"] = top.commit(files={"net/socket.cc": "1\n"}, message=undo)
    shas["docs"] = top.commit(files={f"doc/{n}.md": "1\n" for n in range(5)} | {"ui/net/a": "1"})
    shas["roll"] = top.commit({"third_party/lib": lib.at(shas["below"])}, files={})
    return top, lib, shas, STACK.replace("152", "155")


def names(shas, found):
    return [name for one in found for name, sha in shas.items() if sha == one.sha]


def test_the_commit_that_wrote_the_line_comes_first_under_its_roll(site, db, case, requests_of):
    top, lib, shas, stack = case
    span = top.span(shas["old"], shas["roll"])
    site.cluster.ingest(span, deps=True)
    assert db.suspects(top.url, shas["old"], shas["roll"], stack).unread > 0
    assert 0 < requests_of("suspects", span, "--failure", "-", input=stack) <= 20
    assert requests_of("suspects", span, "--failure", "-", input=stack) == 0
    answer = db.suspects(top.url, shas["old"], shas["roll"], stack)
    order, first = names(shas, answer.suspects), answer.suspects[0]
    assert (order[0], set(order[-2:]), "docs" in order) == ("culprit", {"undone", "undo"}, False)
    assert (first.rolls, first.reasons[0]) == ([shas["roll"]], "changes inflate.cc:155 (frame 0)")
    assert first.lines == [stack.splitlines()[1].strip()]

    revert = lib.commit(
        message=f"Revert\n\nThis reverts commit {first.sha}.\n",
        files={"src/zip/inflate.cc": SOURCE},
    )
    site.cluster.ingest(f"{lib.url}/+/{revert}")
    later = db.suspects(top.url, shas["old"], shas["roll"], stack).suspects
    assert names(shas, later) == order
    assert (later[0].reverted_by, later[0].reverted_later) == (revert, True)
    text = site.cluster.run(
        "suspects", span, "--failure=-", "--format=markdown", input=stack
    ).stdout
    assert f"1. [`{first.sha[:10]}`]({lib.url}/+/{first.sha}) \\*culprit\\*" in text
    assert f"the roll to revert is [`{shas['roll'][:10]}`]({top.url}/+/{shas['roll']})" in text


def test_no_match_gives_no_order_and_no_failure_says_what_ranks(site, case):
    top, _, shas, _ = case
    span = top.span(shas["old"], shas["roll"])
    result = site.cluster.run("suspects", span, "--failure", "-", input="It hangs.\n")
    assert result.stdout.startswith("Nothing in the failure matches any of the 7 commits")
    assert len(result.stdout.splitlines()) == 1
    assert "no failure to go by" in site.cluster.run("suspects", span).stdout
    assert "is empty" in site.cluster.run("suspects", span, "--failure=-", status=2).stderr


def test_the_api_takes_json_or_the_bare_failure_with_the_read_token(site, case):
    top, _, shas, stack = case
    site.cluster.ingest(top.span(shas["old"], shas["roll"]), deps=True)
    reader = {"Authorization": f"Bearer {READ_TOKEN}"}
    ends = {"repo": top.name, "old": shas["old"], "new": shas["roll"]}
    body = json.dumps(ends | {"failure": stack})
    query = "&".join(f"{name}={value}" for name, value in ends.items())
    as_json = site.server.post("/api/v1/suspects", body, reader)
    as_text = site.server.post(f"/api/v1/suspects?{query}", stack.encode("utf-16"), reader)
    assert as_json.json == as_text.json and as_json.json["matched"] >= 3
    assert site.server.post("/api/v1/suspects?fetch=1", body, reader).status == 403
    huge = json.dumps(ends | {"failure": "x" * (limits.FAILURE_CHARACTERS + 1)})
    assert "is longer than" in site.server.post("/api/v1/suspects", huge, reader).json["error"]


def test_a_path_may_be_typed_as_a_tool_prints_it(site, db, case):
    top, _, shas, _ = case
    site.cluster.ingest(top.span(shas["old"], shas["roll"]), deps=True)

    def listed(path):
        return set(names(shas, db.log(top.url, shas["old"], shas["roll"], deps=True, paths=path)))

    for path in (
        "inflate.cc",
        "src/zip",
        "zip/*.cc",
        "third_party/**/infl*",
        "../../third_party/lib/src/zip/inflate.cc:155",
        "C:\\b\\src\\third_party\\lib\\src\\ZIP\\Inflate.cc(155)",
    ):
        assert listed(path) == {"culprit", "above", "below"}, path
    assert listed("net") == {"undone", "undo"}  # and not ui/net
    assert listed("./src/zip") == set()
    assert listed("*.md") == {"docs"}
    result = site.cluster.run(
        "log", top.span(shas["old"], shas["roll"]), "--deps", "--path=inflat.cc"
    )
    assert "The range does change: third_party/lib/src/zip/inflate.cc" in result.stderr


def test_a_files_name_opens_the_dependency_that_holds_it(db, project):
    top, lib = project(), project()
    theirs = [lib.commit(files={f"src/{name}": "1"}) for name in ("a.c", "b.c", "c.c")]
    old, new = (top.commit({"lib": lib.at(sha)}) for sha in theirs[::2])
    answer = db.suspects(top.url, old, new, paths="b.c", fetch=True)
    assert [(one.sha, one.rolls) for one in answer.suspects] == [(theirs[1], [new])]
    with pytest.raises(worker.UsageError, match="backwards"):
        db.suspects(top.url, new, old)

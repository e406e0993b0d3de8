"""The real server's answers, judged by Git and by the recordings themselves."""

import hashlib
import json
import lzma
import re
from urllib.parse import unquote

import pytest

from tests.support.shared import SHARED, needs_shared, recordings
from worker import formats
from worker.errors import WrongDocumentError
from worker.records import Commit, Node

pytestmark = needs_shared


def answers(pattern: str) -> dict[str, bytes]:
    found = {
        name: recording["body"].encode()
        for name, recording in recordings().items()
        if recording["status"] == 200 and re.match(pattern, name)
    }
    assert found
    return found


def loads(body: bytes):
    return json.loads(body.removeprefix(b")]}'"))


def json_with(field: str) -> list[bytes]:
    bodies = answers("").values()
    return [body for body in bodies if body.startswith(b")]}'") and field in loads(body)]


def assert_as_recorded(commit: Commit, entry: dict) -> None:
    assert [commit.sha, commit.tree, commit.parents] == [
        entry[field] for field in ("commit", "tree", "parents")
    ]
    assert commit.message == entry["message"].replace("\0", "\ufffd")
    for role in ("author", "committer"):
        person, shown = getattr(commit, role), entry.get(role)
        assert (person and (person.name, person.email)) == (
            shown and (shown["name"], shown["email"])
        )
    assert commit.times_exact == (len(entry["committer"]["time"].split()) == 6)
    if "tree_diff" not in entry or len(commit.parents) > 1:
        assert commit.files is None
    else:
        assert [as_diff(file) for file in commit.files] == entry["tree_diff"]


def as_diff(file) -> dict:
    return {
        "type": file.change,
        "old_id": (file.old_id or bytes(20)).hex(),
        "old_mode": file.old_mode or 0,
        "old_path": "/dev/null" if file.change == "add" else file.source_path or file.path,
        "new_id": (file.new_id or bytes(20)).hex(),
        "new_mode": file.new_mode or 0,
        "new_path": "/dev/null" if file.change == "delete" else file.path,
    } | ({} if file.similarity is None else {"score": file.similarity})


def test_commit_documents():
    saved = [path.read_bytes() for path in (SHARED / "gitiles/commits").iterdir()]
    for body in json_with("commit") + saved:
        commit = formats.commit(body)
        assert_as_recorded(commit, loads(body))
        assert formats.shows_offsets(body[:4096]) == commit.times_exact


def test_log_pages():
    for body in json_with("log"):
        page, recorded = formats.commits(body), loads(body)
        assert page.problems == []
        for commit, entry in zip(page.commits, recorded["log"], strict=True):
            assert_as_recorded(commit, entry)
        walk = formats.walk(body)
        assert walk.nodes == [Node(c.sha, c.parents, c.committer.time) for c in page.commits]
        assert walk.next == recorded.get("next")


def test_times_are_those_in_gits_objects(awkward_git):
    for body in answers("commit-json/").values():
        commit = formats.commit(body)
        data = awkward_git("cat-file", "commit", commit.sha).decode("latin-1")
        for role, time, zone in re.findall(r"\n(author|committer) .* (\S+) (\S+)", data):
            offset = 0 if zone == "+9999" else int(zone[:3]) * 60 + int(zone[0] + zone[3:])
            person = getattr(commit, role)
            assert (person.time, person.offset) == (int(time), offset)


def test_raw_commits_agree_with_their_json():
    raws = answers("")
    for name, body in answers("(poison/)?commit-json/").items():
        commit = formats.commit(body)
        commit.files = None
        assert formats.raw_commit(raws[name.replace("-json/", "-text/")]) == commit


def test_the_poison_commit_has_parents_but_no_time():
    bodies = answers("poison/commit-")
    poison = formats.raw_commit(bodies["poison/commit-text/6"])
    assert poison.parents == [loads(bodies["poison/commit-json/5"])["commit"]]
    assert (poison.author.time, poison.committer.time) == (None, None)


@pytest.mark.parametrize(("host", "utc"), [("tz-utc", True), ("tz-los-angeles", False)])
def test_the_zone_of_a_host_is_found(awkward_git, host, utc):
    page = formats.commits(answers(f"{host}/log")[f"{host}/log"]).commits
    raws = {c.sha: formats.raw_commit(awkward_git.text("cat-file", "commit", c.sha)) for c in page}
    probes = formats.zone_probes(page)
    for commit in formats.settle_zone(page, [raws[sha] for sha in probes]):
        assert commit.times_exact == (utc or commit.sha in probes)
        assert commit.times_exact == (commit.author.time == raws[commit.sha].author.time)


def test_refs_are_gits(awkward_git):
    listing = awkward_git("show-ref", "--head", "--dereference").decode().splitlines()
    # A peeled line follows its tag's, and so wins. The host does not peel a loose tag.
    expected = {x[41:].removesuffix("^{}"): x[:40] for x in listing if not x.endswith("loose^{}")}
    for name, body in answers("refs/(?!.*text)").items():
        prefix = unquote(re.search(r"/\+(refs[^?]*)", recordings()[name]["request"])[1])
        under = prefix.rstrip("/") + "/"
        assert formats.refs(body, prefix) == {
            ref: sha
            for ref, sha in expected.items()
            if f"{ref}/".startswith(under) or under == "refs/"
        }, name


def test_indexes():
    for body in answers("host-index/(json|b-)").values():
        assert list(formats.index(body)) == ["awkward", "empty", "poison"]
    for body in answers(".*/repo-index").values():
        with pytest.raises(WrongDocumentError, match="drop --all-repos"):
            formats.index(body)


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("tree/|revision-json/(sub)?tree", "a tree"),
        ("file-json/", "a file"),
        ("refs/(all|heads|tags)$", "refs"),
        ("host-index/json", "an index"),
    ],
)
def test_other_documents_are_named(pattern, kind):
    for body in answers(pattern).values():
        with pytest.raises(WrongDocumentError, match=kind):
            formats.commits(body)


def test_patches_have_the_files_of_the_json():
    documents = answers("commit-json/")
    for name, body in answers("patch/").items():
        document = loads(documents[name.replace("patch/", "commit-json/")])
        if len(document["parents"]) < 2:
            listed = [
                (d["type"], d["old_path" if d["type"] == "delete" else "new_path"])
                for d in document["tree_diff"]
            ]
            assert [(file.change, file.path) for file in formats.patch(body)] == listed


def test_patches_have_gits_line_counts(awkward_git):
    for name, body in answers("patch/|diff/first-parent-").items():
        case = "case/" + re.sub("patch/|diff/first-parent-", "", name)
        out = awkward_git("show", "--format=", "--numstat", "-z", "-C", "--first-parent", case)
        rows = re.findall(rb"(\S+)\t(\S+)\t(?:\0[^\0]+\0)?([^\0]+)\0", out)
        assert counts(body) == sorted(map(count_by_git, rows)), name


def counts(body: bytes) -> list[tuple]:
    files = formats.patch(body)
    if [f.change for f in files] == ["delete", "add"] and files[0].path == files[1].path:
        return [(files[0].path, files[1].lines_added, files[0].lines_deleted)]  # a change of type
    return sorted((f.path, f.lines_added, f.lines_deleted) for f in files)


def count_by_git(row: tuple[bytes, bytes, bytes]) -> tuple:
    added, deleted, path = row
    name = path.decode("latin-1" if b"caf\xe9" in path else "utf-8")
    return (name, None, None) if added == b"-" else (name, int(added), int(deleted))


def test_all_of_iree_has_gits_figures():
    facts = json.loads((SHARED / "gitiles/iree/facts.json").read_text())
    with lzma.open(SHARED / "gitiles/iree/log.jsonl.xz") as lines:
        page = formats.commits(b'{"log":[%b]}' % b",".join(lines))
    assert (len(page.commits), page.problems) == (facts["commit_count"], [])
    assert sum(commit.author.time for commit in page.commits) == facts["author_time_sum"]
    assert sum(commit.committer.time for commit in page.commits) == facts["committer_time_sum"]
    letters = {"modify": "M", "delete": "D"}
    files = [(commit.sha, file) for commit in page.commits for file in commit.files or ()]
    rows = [f"{sha}\t{letters.get(f.change, 'A')}\t{f.path}\n" for sha, f in files]
    rows += [f"{sha}\tD\t{f.source_path}\n" for sha, f in files if f.change == "rename"]
    digest = hashlib.sha256(b"".join(sorted(row.encode() for row in rows)))
    assert digest.hexdigest() == facts["change_digest"]["sha256"]

import json

import pytest

from tests.formats.samples import SECONDS, TREE, ZERO, A, B, C, body, diff, entry, person
from worker import formats, limits
from worker.errors import GarbledError, TooLargeError, WrongDocumentError
from worker.records import MESSAGE_RULES, Commit, FileChange, Node, ParsedMessage, Person, Walk

OLD, NEW = bytes.fromhex(A), bytes.fromhex(B)


def test_every_field_of_a_commit_is_read():
    ada = Person("Ada", "ada@example.com", SECONDS, -240)
    change = FileChange("modify", "a.txt", None, OLD, NEW, 0o100644, 0o100755, None)
    parsed = ParsedMessage("Subject", [], [], [], [], [], MESSAGE_RULES)
    expected = Commit(A, TREE, [B], ada, ada, "Subject\n", parsed, [change], True)
    assert formats.commit(body(entry())) == expected
    assert formats.commits(body(entry())).commits == [expected]
    assert formats.commits(body({"log": [entry()], "next": B})).commits == [expected]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.removeprefix(b")]}'\n"),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b" "),
        lambda data: b"\n" + data + b"\n\n",
    ],
)
def test_the_way_a_document_was_saved_changes_nothing(save):
    assert formats.commit(save(body(entry()))) == formats.commit(body(entry()))


def test_unknown_fields_are_ignored():
    extended = entry(new={"a": [1]}, author=person() | {"new": 1}, tree_diff=[diff(new=1)])
    assert formats.commit(body(extended)) == formats.commit(body(entry()))
    assert formats.commits(body({"log": [extended], "new": 1})) == formats.commits(body(entry()))


def test_a_mode_that_only_old_git_wrote_is_kept():
    log = [entry(), entry(commit=C, tree_diff=[diff(old_mode=0o100664, new_mode=0o100600)])]
    usual, old = formats.commits(body({"log": log})).commits
    assert usual == formats.commit(body(entry()))
    assert old.files == [FileChange("modify", "a.txt", None, OLD, NEW, 0o100664, 0o100600, None)]


def test_absent_sides_are_none_and_a_real_dev_null_is_a_path():
    diffs = [
        diff(type="add", old_id=ZERO, old_mode=0, old_path="/dev/null", new_path="dev/null"),
        diff(type="delete", new_id=ZERO, new_mode=0, new_path="/dev/null"),
        diff(type="rename", new_path="b.txt", score=82),
        diff(type="copy", new_path="c.txt", score=100),
    ]
    assert formats.commit(body(entry(tree_diff=diffs))).files == [
        FileChange("add", "dev/null", None, None, NEW, None, 0o100755, None),
        FileChange("delete", "a.txt", None, OLD, None, 0o100644, None, None),
        FileChange("rename", "b.txt", "a.txt", OLD, NEW, 0o100644, 0o100755, 82),
        FileChange("copy", "c.txt", "a.txt", OLD, NEW, 0o100644, 0o100755, 100),
    ]


@pytest.mark.parametrize(
    ("parents", "diffs", "files"),
    [([B], [], []), ([B], None, None), ([B, C], [], None), ([B, B], [], None)],
)
def test_files_are_unknown_for_a_merge_and_without_a_list(parents, diffs, files):
    commit = formats.commit(body(entry(parents=parents, tree_diff=diffs)))
    assert (commit.parents, commit.files) == (parents, files)


def test_people_may_be_absent():
    commit = formats.commit(body(entry(author=None, committer=None)))
    assert (commit.author, commit.committer, commit.times_exact) == (None, None, True)


def test_ids_become_lower_case():
    commit = formats.commit(body(entry(commit=A.upper(), tree=TREE.upper(), parents=[B.upper()])))
    assert (commit.sha, commit.tree, commit.parents) == (A, TREE, [B])


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("a\0b", "a\ufffdb"),
        ("\ud800", "\ufffd"),
        ("\udc00\ud800x", "\ufffd\ufffdx"),
        ("\ud800\U0001f680\udc00", "\ufffd\U0001f680\ufffd"),
        ("\\ud800\udc00 \\\ud800 \\u0000", "\\ud800\ufffd \\\ufffd \\u0000"),
    ],
)
@pytest.mark.parametrize("escaped", [True, False])
def test_nul_and_lone_surrogates_are_replaced_everywhere(written, stored, escaped):
    moved = diff(type="rename", old_path=written, new_path=written)
    author = person(name=written) | {"email": written}
    page = {"log": [entry(message=written, author=author, tree_diff=[moved])]}
    data = json.dumps(page, ensure_ascii=escaped).encode("utf-8", "surrogatepass")
    (commit,) = formats.commits(data).commits
    texts = {commit.message, commit.parsed.subject, commit.author.name, commit.author.email}
    assert texts | {commit.files[0].path, commit.files[0].source_path} == {stored}


@pytest.mark.parametrize(
    ("time", "seconds", "offset"),
    [
        ("Wed Dec 31 00:00:00 1969 +0000", -86_400, 0),
        ("Thu Jan 01 05:45:00 1970 +0545", 0, 345),
        ("Wed Dec 31 23:30:00 1969 -0030", 0, -30),
        ("Tue Feb 29 00:00:00 2000 -0000", 951_782_400, 0),
        ("Sat Jan 01 00:00:00 10000 +0000", 253_402_300_800, 0),
        ("Sat Jan 01 00:00:00 +10000 +0000", 253_402_300_800, 0),
        ("Sun Dec 31 23:59:59 294276 +0000", 9_224_318_015_999, 0),
        ("Mon Jan 01 00:00:00 294277 +0000", None, 0),
        ("Thu Jan 01 00:00:07 1970", 7, None),
    ],
)
def test_times(time, seconds, offset):
    commit = formats.commit(body(entry(author=person(time))))
    assert (commit.author.time, commit.author.offset) == (seconds, offset)
    assert commit.times_exact == (offset is not None)


MALFORMED = [
    {"tree": "g" * 40},
    {"tree": None},
    {"parents": [B[:39]]},
    {"parents": B},
    {"message": None},
    {"message": 7},
    {"author": person("Thu Feb 30 00:00:00 2022 +0000")},
    {"author": person("yesterday")},
    {"tree_diff": [diff(type="x" * 10_000)]},
    {"tree_diff": [diff(new_id="é" * 40)]},
    {"tree_diff": [diff(new_id="a " * 20)]},
    {"tree_diff": [diff(new_mode=2**31)]},
    {"tree_diff": [diff(type="copy", score=2**15)]},
    {"tree_diff": [diff(type="copy", old_path="/dev/null")]},
    {"tree_diff": [diff(new_path="/dev/null")]},
]


@pytest.mark.parametrize("damage", MALFORMED)
def test_a_malformed_commit_is_named_briefly(damage):
    with pytest.raises(WrongDocumentError, match=f"commit {A} is malformed") as caught:
        formats.commit(body(entry(**damage)))
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("damage", MALFORMED)
def test_a_malformed_entry_costs_only_itself(damage):
    page = formats.commits(body({"log": [entry(commit=B), entry(**damage), entry(commit=C)]}))
    assert [commit.sha for commit in page.commits] == [B, C]
    assert [A in problem for problem in page.problems] == [True]


def test_an_entry_with_no_id_is_named_by_its_place():
    page = formats.commits(body({"log": [entry(), 7, entry(commit="x")]}))
    assert [problem[:18] for problem in page.problems] == [f"entry {n} of the log" for n in (2, 3)]


def test_a_log_of_endless_junk_is_refused_whole():
    with pytest.raises(WrongDocumentError, match="not commits"):
        formats.commits(body({"log": [0] * 20_000}))


def test_text_in_another_encoding_is_refused_rather_than_misread():
    with pytest.raises(WrongDocumentError, match="UTF-8"):
        formats.commit(body(entry()).replace(b"Subject", b"Caf\xe9"))


@pytest.mark.parametrize(
    ("document", "kind"),
    [
        ({"id": TREE, "entries": []}, "a tree"),
        ({"id": A, "repo": "r", "revision": B, "path": "p"}, "a file"),
        ({"log": {"value": A}, "commit": {"value": B}}, "refs"),
        ({"log": {"name": "log", "clone_url": "u"}}, "an index"),
        ({"name": "r", "clone_url": "u"}, "one repository"),
        ({}, "empty"),
        ({"a": 1}, "unknown"),
        ([entry()], "a list"),
        (None, "single value"),
    ],
)
@pytest.mark.parametrize("read", [formats.commit, formats.commits, formats.walk])
def test_another_kind_of_document_is_named(read, document, kind):
    with pytest.raises(WrongDocumentError, match=kind):
        read(body(document))


def test_a_log_is_no_commit_and_a_commit_no_log():
    with pytest.raises(WrongDocumentError, match="is a log page"):
        formats.commit(body({"log": [entry()]}))
    with pytest.raises(WrongDocumentError, match="is a commit"):
        formats.walk(body(entry()))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b")]}'\n", "empty"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "HTML"),
        (b"Too many requests", "not JSON"),
        (body(entry())[:200], "cut off"),
        (body([1, 2])[:-1], "cut off"),
        (body(entry()) * 2, "not whole JSON"),
    ],
)
def test_a_garbled_body_is_explained(data, cause):
    with pytest.raises(GarbledError, match=cause):
        formats.commits(data)


@pytest.mark.parametrize("read", [formats.commit, formats.commits, formats.walk])
def test_a_body_cut_anywhere_is_garbled(read):
    data = body({"log": [entry(message="\U0001f680 \\ \n")], "next": B})
    for length in range(len(data)):
        with pytest.raises(GarbledError):
            read(data[:length])


def nested(depth: int) -> list:
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("read", [formats.commits, formats.walk])
def test_nesting_is_allowed_up_to_the_limit(read):
    read(body({"log": [entry(new=nested(limits.JSON_DEPTH - 3))]}))
    with pytest.raises(TooLargeError, match="nested"):
        read(body({"log": [entry(new=nested(limits.JSON_DEPTH - 2))]}))


@pytest.mark.parametrize("data", [b"[", b'{"a":', b'{"log":[', b'{"notes":['])
@pytest.mark.parametrize("read", [formats.commit, formats.commits, formats.walk, formats.index])
def test_endless_nesting_is_refused(read, data):
    with pytest.raises(TooLargeError):
        read(data * 1_000_000)


@pytest.mark.parametrize("shift", range(8))
def test_brackets_in_text_are_not_nesting(shift):
    message = "x" * shift + '\\"[[,{' * 100_000 + "\\"
    assert formats.commit(body(entry(message=message, new=1))).message == message


def test_a_flood_of_tiny_values_is_refused():
    with pytest.raises(TooLargeError, match="more values"):
        formats.commits(b'{"log":[' + b"0," * 1_000_000 + b"0]}")


def test_a_walk_has_the_graph_and_the_next_id():
    log = [
        entry(parents=[B.upper(), C]),
        entry(commit=B, committer=person("yesterday"), message=7),
        entry(commit=C, parents=[], committer=None),
    ]
    nodes = [Node(A, [B, C], SECONDS), Node(B, [B], None), Node(C, [], None)]
    assert formats.walk(body({"log": log, "next": TREE})) == Walk(nodes, TREE)
    assert formats.walk(body({"log": [], "previous": A})) == Walk([], None)


@pytest.mark.parametrize("extra", [{}, {"new": 1}])
def test_a_walk_without_times_has_the_same_graph(extra):
    page = body({"log": [entry(parents=[B, C], **extra)], "next": B})
    assert formats.walk(page) == Walk([Node(A, [B, C], SECONDS)], B)
    assert formats.walk(page, times=False) == Walk([Node(A, [B, C], None)], B)


@pytest.mark.parametrize(
    "page", [{"log": [entry(parents=["z" * 40])]}, {"log": [7]}, {"log": [], "next": "main"}]
)
def test_a_walk_with_a_hole_is_refused(page):
    with pytest.raises(WrongDocumentError, match="malformed"):
        formats.walk(body(page))

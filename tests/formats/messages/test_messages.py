"""Links, bugs and positions. The cases are model-labelled."""

import json

import pytest

from tests.formats.samples import A, B, C
from tests.support.shared import SHARED, needs_shared
from worker import formats

ISSUE = "https://github.com/example/project/issues/12"


def said(text: str):
    return formats.meaning(f"Subject\n\n{text}\n")


@needs_shared
@pytest.mark.parametrize("name", ["messages.jsonl", "messages-reported.jsonl"])
def test_the_shared_cases(name):
    for line in (SHARED / name).read_text().splitlines():
        case = json.loads(line)
        meaning = formats.meaning(case["message"])
        assert meaning.links == [(x["kind"], x["target_sha"]) for x in case["links"]]
        assert meaning.bugs == [(x["bug"], x["fixes"]) for x in case["bugs"]]
        assert meaning.positions == [(x["ref"], x["number"]) for x in case["positions"]]


@pytest.mark.parametrize(
    ("text", "kind", "targets"),
    [
        (f"This reverts commit {A.upper()}.\r\nThis reverts commit {A}.", "revert", [A]),
        (f"It broke. This reverts commit\n{A} because of {B}.", "revert", [A]),
        (f"This reverts commits {A},\n{B}, and commit {C}.", "revert", [A, B, C]),
        (f"This reverts commit {A}, reversing\nchanges made to {B}.", "revert", [A]),
        (f"* Reverts https://example.com/r/commit/{A}", "revert", [A]),
        (f"This is a reland of commit {A}", "reland", [A]),
        (f"This is a reland of {A}.", "reland", [A]),
        (f"This relands commit {A} with a fix.", "reland", [A]),
        (f"This reapplies {A}.", "reland", [A]),
        (
            f"(cherry picked from commit {A})\n(cherry picked from commit {B})",
            "cherry-pick",
            [A, B],
        ),
        (f"(cherry picked from https://review.example.com/q/commit:{A})", "cherry-pick", [A]),
        (f"Cherry-picked from {A}", "cherry-pick", [A]),
        (f"We may have to\nrevert {A} later.", None, []),
        (f"This partially reverts commit {A}.", None, []),
        (f"This reverts commit {A[:12]}.\nThis reverts commit {A}a.", None, []),
    ],
)
def test_links(text, kind, targets):
    assert said(text).links == [(kind, target) for target in targets]


@pytest.mark.parametrize(
    ("text", "named", "fixed"),
    [
        ("Bug: 1, b/22, v8:333 b:4", ["1", "b/22", "v8:333", "b:4"], []),
        ("BUG=1,chromium-os:2\r", ["1", "chromium-os:2"], []),
        ("Bug: 1 (flaky), 2 and 3.", ["1", "2", "3"], []),
        ("Bug: 1,\n  2", ["1", "2"], []),
        ("Bug: 123456 crash in 3 tests", ["123456"], []),
        ("Bug: Issue 7\nTask-number: QTBUG-8", ["7", "QTBUG-8"], []),
        ("Bug: crbug.com/1, fxbug.dev/2", ["crbug.com/1", "fxbug.dev/2"], []),
        (
            "Bug: http://b/1, https://t.example/x?id=2.",
            ["http://b/1", "https://t.example/x?id=2"],
            [],
        ),
        ("Bug: none\nBUG=\nBug: N/A\nBug: chromium:\n\n5 tests", [], []),
        ("Bug: 1, 2, 1\nFixed: 2", ["1"], ["2"]),
        ("Fix: 123456\nFixes: b/2\nCloses-Bug: #3", [], ["123456", "b/2", "#3"]),
        ("Fixes #1.\nUpdates #2\nFor golang/go#3", ["#2", "golang/go#3"], ["#1"]),
        ("It is faster, which closes #1, #2 and resolves\n#3.", [], ["#1", "#2", "#3"]),
        (f"Fixes {ISSUE}.", [], [ISSUE]),
        (f"Fixes {ISSUE}#issuecomment-5", [], [ISSUE]),
        (f"Issue: {ISSUE}", [ISSUE], []),
        ("This does not fix #1, and partially fixes #2.", ["#1", "#2"], []),
        ("Closes https://github.com/example/project/pull/12", [], []),
        ("Closes: https://github.com/example/project/pull/12", [], []),
        ('Fixes: 123456789012 ("A commit")\nFixes: 1234567 ("Another")', [], []),
        ("Fix: 3 tests failed\nFixes 2 leaks (#3)\nThe prefix #4\nFix: 1.2.3", [], []),
        ("Fix: UTF-8 names were cut\nFix: 1024 bytes were lost\nIssue: main.c:12 leaks", [], []),
    ],
)
def test_bugs(text, named, fixed):
    bugs = said(text).bugs
    assert [bug for bug, fixes in bugs if not fixes] == named
    assert [bug for bug, fixes in bugs if fixes] == fixed


def position(number: int | str, ref: str = "refs/heads/main") -> str:
    return f"Cr-Commit-Position: {ref}@{{#{number}}}\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (position(1) + "\nLanded again.\n\n" + position(2), [("refs/heads/main", 2)]),
        (position(2**63 - 1), [("refs/heads/main", 2**63 - 1)]),
        (position(2**63), []),
        (position("9" * 5000), []),
        (position(1).replace("\n", "\r\n"), [("refs/heads/main", 1)]),
        (position(1).replace("Cr-", "Cr-Original-"), []),
        (f"{position(1)}(cherry picked from commit {A})\n\n{position(2, 'b')}", [("b", 2)]),
    ],
)
def test_positions(text, expected):
    assert said(text).positions == expected


@pytest.mark.parametrize("form", ["> {}", ">{}", " > > {}", "    {}", "\t{}", "```\n{}\n```"])
def test_quoted_text_counts_for_nothing(form):
    lines = [f"This reverts commit {A}.", "Bug: 1", "It fixes #2", position(3).strip()]
    meaning = said("\n".join(form.format(line) for line in lines) + "\n\nBug: 4")
    assert (meaning.links, meaning.bugs, meaning.positions) == ([], [("4", False)], [])


def test_an_unclosed_fence_hides_nothing():
    assert said("```\ncode\n\nBug: 4").bugs == [("4", False)]


def test_the_title_that_a_revert_quotes_counts_for_nothing():
    assert formats.meaning("Fix #1").bugs == [("#1", True)]
    assert formats.meaning('[M1] Revert "Reland "Fix #1""; fixes #2').bugs == [("#2", True)]

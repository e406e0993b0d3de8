"""Links, bugs and positions. The cases are model-labelled."""

import json

import pytest

from tests.formats.samples import A, B, C
from tests.support.shared import SHARED, needs_shared
from worker import formats

ISSUE = "https://github.com/example/project/issues/12"


def said(text: str):
    return formats.parse_message(f"Subject\n\n{text}\n")


@needs_shared
@pytest.mark.parametrize("name", ["messages.jsonl", "messages-reported.jsonl"])
def test_the_shared_cases(name):
    for line in (SHARED / name).read_text().splitlines():
        case = json.loads(line)
        parsed = formats.parse_message(case["message"])
        assert parsed.links == [(x["kind"], x["target_sha"]) for x in case["links"]]
        assert parsed.bugs == [(x["bug"], x["fixes"]) for x in case["bugs"]]
        assert parsed.positions == [(x["ref"], x["number"]) for x in case["positions"]]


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
        (f"This reverts commits:\n- {A}\n- {B}\n\n{C} stays.", "revert", [A, B]),
        (f'This reverts commit {A} ("One"), and {B} ("Two").', "revert", [A, B]),
        (f"This reverts CL 1/commit {A}.\nThis reverts CL 2, commit {B}.", "revert", [A, B]),
        (f"(cherrypick of {A})\n[Cherry-pick of {B}]", "cherry-pick", [A, B]),
        (f"(cherry-picked from internal commit {A})", "cherry-pick", [A]),
        (f"(backported from commit {A} linux-next)", "cherry-pick", [A]),
        (f"This is a roll-forward of {A}, which came too early.", "reland", [A]),
        (f"So I had to revert the\nfollowing CLs:\n\n* {A} One\n* {B}\n\n{C}", "revert", [A, B]),
        (f"Reason for revert:\n{A} broke it.\n\nThis does not revert these:\n- {B}", None, []),
        (f"This reverts commit {A} partially.\nReverting this needs {B}.", None, []),
        (f"It was fixed by\ncommit {A} in the driver.", None, []),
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
        ("Bug: Google b/1, b/2\nBug: see 3", ["b/1", "b/2"], []),
        ("Like CVE-2020-1234.\nFixes CVE-2026-42503", ["CVE-2020-1234"], ["CVE-2026-42503"]),
        ("See https://h/GHSA-2cfg-hjmp-qrv9, not CVE-1", ["GHSA-2cfg-hjmp-qrv9"], []),
        ("Bug: none\nBUG=\nBug: N/A\nBug: chromium:\n\n5 tests", [], []),
        ("Bug: 1, 2, 1\nFixed: 2", ["1"], ["2"]),
        ("Fix: 123456\nFixes: b/2\nCloses-Bug: #3", [], ["123456", "b/2", "#3"]),
        ("Fixes #1.\nUpdates #2\nFor golang/go#3", ["#2", "golang/go#3"], ["#1"]),
        ("It is faster, which closes #1, #2 and resolves\n#3.", [], ["#1", "#2", "#3"]),
        (f"Fixes {ISSUE}.", [], [ISSUE]),
        (f"Fixes {ISSUE}#issuecomment-5", [], [ISSUE]),
        (f"Issue: {ISSUE}", [ISSUE], []),
        ("Bug:T1, T22\nTask: T333\nIt fixes T4444.", ["T1", "T22", "T333"], ["T4444"]),
        ("BUG=:angleproject:1\nBUG=crbug 22\nIssue 333", ["angleproject:1", "22", "333"], []),
        ("Fixes bug 123.\nAn attempt to fix bug 456", ["456"], ["123"]),
        ("Bug 2 of 3 is next\nIssue: timeout: 300 seconds\nFix T5 layout", [], []),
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


REVIEW = "https://go-review.googlesource.com"


@pytest.mark.parametrize(
    ("message", "names"),
    [
        ("Undo\n\nThis reverts commit 5fe60fd (CL 639835), which", "id:5fe60fd review:639835"),
        ("cmd/stringer: revert CL 40403", "review:40403"),
        (
            f"Undo\n\nThis reverts both:\n{REVIEW}/c/tools/+/11\n{REVIEW}/#/c/12/3",
            "review:11 review:12",
        ),
        ("Undo\n\nRevert crrev.com/c/13 and aosp/14.", "review:13 review:14"),
        ("Revert 175782 > Timeline", "svn:175782"),
        ("Revert r2250 from a branch", "svn:2250"),
        ('[M1] Revert "A"\n\nReverts owner/repo#5', "pull:5 title:A"),
        ("Revert 3 files\n\nRevert defaced pages.\nReverts 1234567 rows.", ""),
        ("Fix\n\nReason for revert: CL 5 broke it.\nWe could\nrevert CL 6.", ""),
    ],
)
def test_a_revert_may_name_its_target_in_other_ways(message, names):
    assert formats.parse_message(message).names == [("revert", name) for name in names.split()]


def test_a_commits_own_review_is_the_last_that_it_does_not_quote():
    text = f"Reviewed-on: {REVIEW}/1\nReviewed-on: {REVIEW}/c/a/+/2\n> Reviewed-on: {REVIEW}/3"
    assert said(text).names == [("own", "review:2")]


def test_rietvelds_reland_reverts_the_revert_that_it_quotes():
    subject = "Reland of A (patchset #1 id:1 of https://codereview.example.org/2/ )"
    quote = f"Original issue's description:\n> Revert of A\n> > Committed: https://h/{A}\n"
    parsed = formats.parse_message(f"{subject}\n\n{quote}> Committed: https://h/{B}\n")
    assert (parsed.links, parsed.names) == ([("revert", B)], [("revert", "review:2")])


def test_a_roll_does_not_claim_what_its_list_of_ids_fixes():
    text = "\n\n1a2b3c4d Fix #1\n5e6f7a8b Resolves #2\n\nFixes #3"
    assert formats.parse_message(f"Roll parser{text}").bugs == [("#3", True)]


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
    parsed = said("\n".join(form.format(line) for line in lines) + "\n\nBug: 4")
    assert (parsed.links, parsed.bugs, parsed.positions) == ([], [("4", False)], [])


def test_an_unclosed_fence_hides_nothing():
    assert said("```\ncode\n\nBug: 4").bugs == [("4", False)]


def test_the_title_that_a_revert_quotes_counts_for_nothing():
    assert formats.parse_message("Fix #1").bugs == [("#1", True)]
    assert formats.parse_message('[M1] Revert "Reland "Fix #1""; fixes #2').bugs == [("#2", True)]

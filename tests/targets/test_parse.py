import csv
import io
import os
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.shared import SHARED, needs_shared
from worker import limits
from worker.errors import TargetError
from worker.targets import (
    CommitTarget,
    HistoryTarget,
    IndexTarget,
    RangeTarget,
    RepositoryTarget,
    Target,
    parse_target,
    read_list,
)

REPO = "https://git.example.org/tools/build"
SHA = "0123456789abcdef0123456789abcdef01234567"
URL = f"{REPO}/+/{SHA}"


def described(target: Target) -> tuple[str, str, str]:
    match target:
        case CommitTarget(repository, revision):
            return "commit", repository, revision
        case RangeTarget(repository, old, new):
            return "range", repository, f"{old}..{new}"
        case HistoryTarget(repository, revision):
            return "range", repository, revision
        case RepositoryTarget(repository):
            return "repository", repository, ""
    raise AssertionError(target)


@needs_shared
@pytest.mark.parametrize("table", ["url-forms.tsv", "url-forms-reported.tsv"])
def test_every_listed_form_means_what_the_table_says(table: str) -> None:
    with (SHARED / table).open(newline="") as file:
        _, *rows = csv.reader(file, delimiter="\t")
    assert rows
    for text, kind, repository, revision in rows:
        if text.startswith("https://github.com/"):  # the table is older than the Git source
            kind, (repository, revision) = "commit", text.split("/commit/")
        if kind == "refuse":
            with pytest.raises(TargetError):
                parse_target(text)
        else:
            assert list(map(described, parse_target(text))) == [(kind, repository, revision)]


@pytest.mark.parametrize(
    "text",
    [
        URL,
        *(URL + end for end in ("/", "?format=JSON", "^!", "%5E%21/#F0", "/src/a.cc#12", ":a.cc")),
        *(URL + end for end in (".", ",", ").", "!", "^!.", "\u200b", "\r\n", "^{commit}")),
        *(f"{REPO}/{view}/{SHA}" for view in ("+show", "%2B", "%2b", "+diff", "/+")),
        f"{REPO}/+blame/{SHA}/src/a.cc",
        f"{REPO}/+diff/{SHA}^!/src/a.cc",
        f"{REPO}/+log/{SHA}^!",
        f"{REPO}/+archive/{SHA}.tar.gz",
        f"{REPO}/+/{SHA.upper()}",
        f"{REPO}.git/+/{SHA}",
        f"{REPO}.git@{SHA}",
        f"{REPO}@{SHA}",
        f"https://git.example.org/a/tools/build/+/{SHA}",
        f"HTTPS://Git.Example.ORG.:443/tools%2Fbuild/+/{SHA}",
        f"git.example.org/tools/build/+/{SHA}",
        f"view-source:{URL}",
        f"<{URL}>,",
        f'"{URL}",',
        f"\u201c{URL}\u201d",
        f"`{URL}`",
        f"**{URL}**",
        f"({URL})",
        f"[the [first] fix]({URL}).",
        f'[{URL}]({URL} "title")',
        f"<{URL}|the fix>",
        *(f"{REPO}/{plus}/{SHA}" for plus in ("&#43;", "&#x2B;", "&plus;", "&amp;#43;", "\\+")),
        *(f"{REPO}/{plus}/{SHA}" for plus in ("\\u002B", "%252B", "%20")),
        URL.replace("/", "\\/"),
        URL.replace("/", "&#x2F;"),
        f"&lt;{URL}&gt;",
        f'<a class="x" href="{REPO}/&#43;/{SHA}?a=1&amp;b=2">the fix</a>',
        f"https://www.google.com/url?sa=D&q={quote(URL, safe='')}&source=docs",
        f"https://eur01.safelinks.protection.outlook.com/?url={quote(URL, safe='')}&data=05",
    ],
)
def test_a_pasted_commit_url_names_its_commit(text: str) -> None:
    assert parse_target(text) == [CommitTarget(REPO, SHA)]


@pytest.mark.parametrize(
    "line", [f"{REPO}/&#43;/{SHA} the fix", f'- <a href="{URL}">the fix, at last</a>']
)
def test_a_list_copied_from_html_names_its_commits(line: str) -> None:
    assert (
        list(read_list(io.BytesIO(f"{line}\n{line}\n".encode()))) == [CommitTarget(REPO, SHA)] * 2
    )


@pytest.mark.parametrize(
    ("end", "target"),
    [
        ("/+/0123ABCDEF", CommitTarget(REPO, "0123abcdef")),
        (f"/+/{SHA.upper()}~2/a.cc", CommitTarget(REPO, f"{SHA}~2")),
        (f"/+/{SHA}%5E", CommitTarget(REPO, f"{SHA}^")),
        ("/+/refs/tags/1.2.3", CommitTarget(REPO, "refs/tags/1.2.3")),
        ("/+/refs/tags/1.2.3/VERSION", CommitTarget(REPO, "refs/tags/1.2.3")),
        ("/+/refs/heads/main/docs/a.md", CommitTarget(REPO, "refs/heads/main")),
        ("/+/refs/heads/fix/caf%C3%A9%231", CommitTarget(REPO, "refs/heads/fix/café#1")),
        ("/+/refs/heads/c++(old)", CommitTarget(REPO, "refs/heads/c++(old)")),
        ("/+/BEEF", CommitTarget(REPO, "BEEF")),
        ("/+log/v1..v2?pretty=fuller", RangeTarget(REPO, "v1", "v2")),
        ("/+log/refs/heads/main..fix/a", RangeTarget(REPO, "refs/heads/main", "fix/a")),
        ("/+log/ABCDEF1~..abcdef2/?n=5", RangeTarget(REPO, "abcdef1~", "abcdef2")),
        ("/+diff/abcdef1..abcdef2/a.cc", RangeTarget(REPO, "abcdef1", "abcdef2")),
        ("/+log/abcdef1..abcdef2/lib", RangeTarget(REPO, "abcdef1", "abcdef2")),
        ("/+log/v1..refs/heads/main/lib/a..b", RangeTarget(REPO, "v1", "refs/heads/main")),
        ("/+log/v1..v2~1/lib", RangeTarget(REPO, "v1", "v2~1")),
        ("/+log/v1..v2/.gitmodules", RangeTarget(REPO, "v1", "v2")),
        ("/+log/v1..v2/Cargo.lock", RangeTarget(REPO, "v1", "v2")),
        ("/+log/v1..v2/lib/Read%20me", RangeTarget(REPO, "v1", "v2/lib")),
        ("/&#43;log/v1..v2?n=5&amp;pretty=fuller", RangeTarget(REPO, "v1", "v2")),
        ("/+/v2/.gitmodules", CommitTarget(REPO, "v2")),
        ("/+log/refs/heads/main", HistoryTarget(REPO, "refs/heads/main")),
        ("/+log", HistoryTarget(REPO, "HEAD")),
        ("/+log/", HistoryTarget(REPO, "HEAD")),
        ("", RepositoryTarget(REPO)),
        (".git/", RepositoryTarget(REPO)),
        ("/+refs/heads", RepositoryTarget(REPO)),
    ],
)
def test_the_end_of_a_url_chooses_the_target(end: str, target: Target) -> None:
    assert parse_target(REPO + end) == [target]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (SHA, CommitTarget(REPO, SHA)),
        (" ABC123 ", CommitTarget(REPO, "abc123")),
        ("abc1234^", CommitTarget(REPO, "abc1234^")),
        ("abc1234~12", CommitTarget(REPO, "abc1234~12")),
        ("refs/tags/V1", CommitTarget(REPO, "refs/tags/V1")),
        ("v1.0..release/2.x", RangeTarget(REPO, "v1.0", "release/2.x")),
        ("refs/heads/main..refs/tags/a", RangeTarget(REPO, "refs/heads/main", "refs/tags/a")),
        (f"v1.0..{SHA}/lib", RangeTarget(REPO, "v1.0", SHA)),
        ("v1.0..main/next", RangeTarget(REPO, "v1.0", "main/next")),
        ("v1.0..main", RangeTarget(REPO, "v1.0", "main")),
    ],
)
def test_a_bare_revision_needs_a_repository(text: str, target: Target) -> None:
    assert parse_target(text, repo=f"{REPO}.git") == [target]
    with pytest.raises(TargetError, match="--repo"):
        parse_target(text)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("git.example.org", IndexTarget("https://git.example.org")),
        ("https://git.example.org/a/", IndexTarget("https://git.example.org")),
        (
            "https://git.example.org/tools/?format=JSON",
            IndexTarget("https://git.example.org/tools"),
        ),
        (f"{REPO}.git", RepositoryTarget(REPO)),
        (URL, CommitTarget(REPO, SHA)),
    ],
)
def test_all_repos_makes_a_host_or_prefix_an_index(text: str, target: Target) -> None:
    assert parse_target(text, all_repos=True) == [target]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("https://tools-review.googlesource.com/c/build/+/123", "code review"),
        ("https://gerrit.example.org/r/c/tools/build/+/1234567/2", "code review"),
        ("https://gerrit.example.org/#/c/123/", "code review"),
        ("go.dev/cl/123456", "short link to a code review"),
        ("https://fxrev.dev/123456", "short link to a code review"),
        ("https://codereview.appspot.com/9866043/", "code review"),
        ("https://chromiumcodereview.appspot.com/9866043/diff/1/a.cc", "code review"),
        ("https://reviews.llvm.org/D12345", "code review"),
        ("https://review.example.org/12345", "code review"),
        ("https://gerrit.example.org/r/q/I0123abcd", "code review"),
        ("https://go.dev/issue/123", "a bug"),
        ("http://anglebug.com/123", "a bug"),
        ("http://b/354737043#comment10", "a bug"),
        (f"{REPO}/+log/v2/.gitmodules", "one path"),
        (f"{REPO}/+/refs/heads/.hidden", "no such revision"),
        ("https://crrev.com/c/1", "short link"),
        (f"https://source.chromium.org/chromium/src/+/{SHA}", "not a Git host"),
        ("git@git.example.org:build.git", "not an HTTP URL"),
        ("file:///tools/build", "not an HTTP URL"),
        ("https://me:pw@git.example.org/build", "netrc"),
        ("https://git.example.org/", "--all-repos"),
        ("https://git.example.org/r/plugins/gitiles/", "--all-repos"),
        ("https://git.example.org:99999/build", "port"),
        ("https://[::1/build", "host"),
        (f"{REPO}/%2e%2e/other/+/{SHA}", "path holds"),
        (f"{URL}/../main", "path holds"),
        (f"{REPO}/..", "path holds"),
        (f"{REPO}/...git", "path holds"),
        (f"{REPO}/+/a%00b", "control"),
        (f"{REPO}/+/a\x1bb", "control"),
        (f"{REPO}/+/a%ffb", "not UTF-8"),
        (f"{REPO}/+/", "revision is missing"),
        (f"{REPO}/+log/v1..", "lacks one end"),
        (f"{REPO}/+log/v1...v2", "three dots"),
        (f"{REPO}/+/0123456...", "cut short"),
        (f"{REPO}/+log/{SHA}/docs", "one path"),
        (f"{URL},{SHA}", "no such revision"),
        (f"{SHA}0", "40 digits"),
        (f"{REPO}/+/{'x' * (limits.REVISION_CHARACTERS + 1)}", "revision is longer"),
        (f"{REPO}/{'x' * limits.REPOSITORY_CHARACTERS}", "URL is longer"),
        ("1.23E+45", "spreadsheet"),
        ("missing.json", "a file that exists"),
        ("../missing/folder", "a file that exists"),
        ("", "not a URL"),
        ("main", "refs/heads/main"),
        ("https:/git.example.org/build", "mistyped"),
        ("https//git.example.org/build", "mistyped"),
    ],
    ids=lambda value: ascii(value[:70]),
)
def test_a_refusal_names_its_cause(text: str, cause: str) -> None:
    with pytest.raises(TargetError, match=cause) as error:
        parse_target(text, repo=REPO)
    assert str(error.value).isprintable()


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hunter2@git.example.org/build",
        "https://hunter2@git.example.org/build",
        "https://me:12/hunter2@git.example.org/build",
        "https://me:hunter2#x@git.example.org/build",
        "https://me:hunter2?x@git.example.org/build",
        "https://me:hunter2 x@git.example.org/\x00",
        "https://me:hunter2%40git.example.org/build",
        "https://me:hunter2",
        "https://me:hunter2&#64;git.example.org/build",
        "https://hunter2&#64;git.example.org/build",
        "https://hunter2\\u0040git.example.org/build",
        "me:hunter2@git.example.org/build",
        "ssh://me:hunter2@git.example.org/build",
        "https:/me:hunter2@git.example.org",
        "https://git.example.org/?token=hunter2",
        "https://git.example.org/?token=x@hunter2",
        "https://github.com/a/b/pulls#access_token=hunter2",
    ],
)
def test_a_refusal_never_repeats_a_secret(text: str) -> None:
    for target, repo in ((text, None), (SHA, text)):
        with pytest.raises(TargetError) as error:
            parse_target(target, repo=repo)
        assert "hunter2" not in str(error.value)


def test_files_are_not_looked_for_unless_allowed(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "commit.json").write_text("{}")
    with monkeypatch.context() as patch, pytest.raises(TargetError):
        for name in ("stat", "lstat", "scandir", "listdir"):
            patch.delattr(os, name)
        parse_target(f"{tmp_path}/commit.json", allow_files=False)

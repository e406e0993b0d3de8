import io
import tracemalloc
from pathlib import Path

import pytest

from worker import limits
from worker.targets import (
    BadLine,
    CommitTarget,
    DocumentTarget,
    IndexTarget,
    RepositoryTarget,
    Target,
    read_list,
)

REPO = "https://git.example.org/tools/build"
OTHER = "https://git.example.org/other"
A, B, C = "a1" * 20, "b2" * 20, "c3" * 20
BOTH = [CommitTarget(REPO, A), CommitTarget(REPO, B)]


def read(text: str, repo: str | None = REPO, encoding: str = "utf-8") -> list[Target | BadLine]:
    return list(read_list(io.BytesIO(text.encode(encoding)), repo=repo))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_do_not_matter(encoding: str, end: str) -> None:
    assert read(f"{A} Café{end}{end}{B}", encoding=encoding) == BOTH


@pytest.mark.parametrize(
    "text",
    [
        f"# wanted\n\n  {A}  # first\n{REPO}/+/{B}#F0 # second\n",
        f"{A} (HEAD -> main, tag: v1) Fix #12, again\n{B} deadbeef is no ID; nor 20240101\n",
        f"*   {A} Merge\n|\\  \n| * {B} Fix\n|/  \n",
        f"\x1b[33m{A}\x1b[m One\n\x1b[31m|\x1b[m * \x1b[33m{B}\x1b[m Two\n",
        f"- [fix #1]({REPO}/+/{A}) is good\n2. <{REPO}/+/{B}>\n",
        f'```\n"{A}",\n"{B}"\n```\n',
        f"{A},One\n{B}\trefs/heads/main\n",
        f"Commit ID\n{A}\n{B}\n",
        f"sha,subject\n{A},One\n,\n# skipped\nsha,subject\n{B},Two\n",
        f"Date;Commit Hash;Subject\n1.2.2024;{A};a,b,c\n2.2.2024;{B};d\n",
        f"subject\tcommitId\nOne\t{A}\nTwo\t{B}\n",
        f"Commits, March\n\nsep=,\nsubject,sha\nOne,{A}\nTwo,{B}\n",
        f"Commit list,,\n#,subject,sha\n#1,One,{A}\n#2,Two,{B}\n",
        f'message,sha\n"One\n\n{C}\n# ""x"",",{A}\n"Two",{B}\n',
        f'sha,subject\n{A},"never closed\n{B},Two\n',
        f'sha,subject\n{A},"Revert "x""\n{B},"Two" more\n',
        f"parent,tree,commit\n{C},{C},{A}\n{A},{C},{B}\n",
        f"id,short sha,sha\n1,{A[:7]},{A}\n2,{B[:7]},{B}\n",
        f"id,url\n1,{REPO}/+/{A}\n2,{REPO}/+/{B}\n",
        f"sha,link\n{A},https://bugs.example.org/1\n{B},https://bugs.example.org/2\n",
        f"repo,sha\ntools/build,{A}\n,{B}\n",
        f"Datum;Kennung\n20240101;{A}\n20240102;{B}\n",
        f"Nummer,Kennung\n#N/A,{A}\n2,{B}\n",
        f'sha,n\n="{A}",1\n\'{B},2\n',
        f"| subject | sha |\n| --- | :-- |\n| One | `{A}` |\n| Two | {B} |\n",
    ],
)
def test_a_list_is_read_as_its_maker_meant(text: str) -> None:
    assert read(text) == BOTH


@pytest.mark.parametrize(
    "text",
    [
        f"repository,commit\n{REPO},{A}\n{OTHER}.git,{B}\n",
        f"sha,url\n{A},{REPO}\n{B},{OTHER}\n",
        f"sha,url\n{A},{REPO}/+/{A[:8]}\n{B},{OTHER}/+/{B}\n",
    ],
)
def test_each_row_may_name_its_repository(text: str) -> None:
    assert read(text, repo=None) == [CommitTarget(REPO, A), CommitTarget(OTHER, B)]


def test_a_table_may_list_repositories() -> None:
    assert read(f"owner,repo\nAda,{OTHER}\n", repo=None) == [RepositoryTarget(OTHER)]


def test_all_repos_applies_to_each_line() -> None:
    assert list(read_list(io.BytesIO(REPO.encode()), all_repos=True)) == [IndexTarget(REPO)]


def test_a_list_may_name_files(tmp_path: Path) -> None:
    (tmp_path / "a b.json").touch()
    assert read(f"{tmp_path}/a b.json\n") == [DocumentTarget(tmp_path / "a b.json", REPO)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("oops", "not a URL"),
        ("2024 was a good year", "7 digits"),
        ("[a](" * 15_000, "not a URL"),
        ("1,23E+45", "spreadsheet"),
        (f"{A} {B}", "more than one"),
        (f"20240101,{A}", "more than one"),
        (f"{OTHER} {A}", "more than one"),
        (f"{OTHER} is down", "text follows"),
        ("x" * (limits.LINE_CHARACTERS + 1), "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_numbered_and_the_rest_go_in(line: str, cause: str) -> None:
    first, one, second, two = read(f"{line}\n{A}\n\n{line}\n{B}\n")
    assert [one, two] == BOTH
    assert isinstance(first, BadLine) and isinstance(second, BadLine)
    assert (first.number, second.number) == (1, 4)
    assert cause in first.reason


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("x,1.23E+45,", "spreadsheet"),
        ("x,12345,", "leading zeros"),
        ("x,,", "empty"),
        (f"x,{C},elsewhere", "--repo"),
    ],
)
def test_a_bad_row_has_the_number_of_its_line(row: str, cause: str) -> None:
    one, bad, two = read(f'note,sha,repo\n"two\nlines",{A},\n{row}\nx,{B},\n')
    assert [one, two] == BOTH
    assert isinstance(bad, BadLine) and bad.number == 4 and cause in bad.reason


@pytest.mark.parametrize("header", ["before,after", "good commit,bad commit", "sha,commit"])
def test_two_id_columns_are_never_guessed_between(header: str) -> None:
    (bad,) = read(f"{header}\n{A},{B}\n")
    assert isinstance(bad, BadLine) and "columns 1 and 2" in bad.reason


@pytest.mark.parametrize("password", ["hunter2", "hunter2,x", "hunter2 #x", "x hunter2"])
@pytest.mark.parametrize("header", ["", "url,note\n"])
def test_a_bad_line_never_repeats_a_password(header: str, password: str) -> None:
    (bad,) = read(f"{header}https://me:{password}@git.example.org/build\n")
    assert isinstance(bad, BadLine) and "hunter2" not in bad.reason


def test_a_workbook_is_one_error() -> None:
    (bad,) = read("PK\x03\x04\n\x00\n\x01\n")
    assert isinstance(bad, BadLine) and "CSV" in bad.reason


def test_a_long_line_is_not_held_in_memory() -> None:
    stream = io.BytesIO(b"x" * 20 * limits.MIB + f"\n{A}".encode())
    tracemalloc.start()
    try:
        _, commit = read_list(stream, repo=REPO)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert commit == CommitTarget(REPO, A)
    assert peak < 2 * limits.MIB


@pytest.mark.parametrize("header", ["", "sha,subject\n"])
def test_a_list_is_streamed_and_left_open(header: str) -> None:
    stream = io.BytesIO((header + f"{A},One\n" * 50_000).encode())
    assert next(read_list(stream, repo=REPO)) == CommitTarget(REPO, A)
    assert stream.tell() < 100_000

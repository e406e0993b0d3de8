import os
from pathlib import Path

import pytest

from worker import limits
from worker.errors import TargetError, TooLargeError
from worker.targets import DocumentTarget, parse_target, read_document

DOCUMENT = ')]}\'\n{"commit": "Zoë"}\n'


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def test_a_named_file_is_a_document_whatever_it_holds(tmp_path: Path) -> None:
    write(tmp_path, {"README.md": "Hello"})
    path = tmp_path / "README.md"
    assert parse_target(str(path)) == [DocumentTarget(path, None)]


def test_a_document_may_be_of_a_repository_that_is_not_on_gitiles(tmp_path: Path) -> None:
    write(tmp_path, {"a.json": DOCUMENT})
    assert parse_target(str(tmp_path), repo="github.com/tools/build.git") == [
        DocumentTarget(tmp_path / "a.json", "https://github.com/tools/build")
    ]


def test_a_folder_gives_its_documents_even_broken_ones(tmp_path: Path) -> None:
    documents = {
        "0123abc": "Service unavailable",
        "a.json": "garbage",
        "cut.txt": ")]",
        "deep/b.txt": DOCUMENT,
        "empty.txt": "",
        "notes.md": DOCUMENT,
        "page.html": "<!DOCTYPE html>",
    }
    others = {
        ".hidden.json": DOCUMENT,
        ".git/a.json": DOCUMENT,
        "README": "",
        "README.md": '<p>Each has a "commit": field</p>',
        "fetch.sh": "curl",
        "ids.txt": "0123abc\n",
        "where from.txt": "Saved on Monday.",
    }
    write(tmp_path, documents | others)
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert parse_target(str(tmp_path)) == [DocumentTarget(tmp_path / n, None) for n in documents]


def test_a_folder_without_documents_is_an_error(tmp_path: Path) -> None:
    write(tmp_path, {"README.md": "Hello"})
    with pytest.raises(TargetError, match="no saved documents"):
        parse_target(str(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_document_is_read_as_utf8(tmp_path: Path, encoding: str) -> None:
    (tmp_path / "a").write_bytes(DOCUMENT.encode(encoding))
    assert parse_target(str(tmp_path)) == [DocumentTarget(tmp_path / "a", None)]
    assert read_document(tmp_path / "a") == DOCUMENT.encode()


def test_another_encoding_is_refused_rather_than_misread(tmp_path: Path) -> None:
    (tmp_path / "a").write_bytes(DOCUMENT.encode("cp1252"))
    with pytest.raises(TargetError, match="as UTF-8"):
        read_document(tmp_path / "a")


def test_a_document_past_the_limit_is_refused(tmp_path: Path) -> None:
    with (tmp_path / "a").open("wb") as file:
        file.truncate(limits.BODY_BYTES + 1)
    with pytest.raises(TooLargeError):
        read_document(tmp_path / "a")


def test_an_unreadable_document_is_named(tmp_path: Path) -> None:
    with pytest.raises(TargetError, match=r"gone\.json: No such file"):
        read_document(tmp_path / "gone.json")

import pytest

from tests.formats.samples import SECONDS, TREE, A, body, entry, raw_object, text
from worker import formats
from worker.errors import GarbledError, WrongDocumentError
from worker.records import Person


def test_a_raw_commit_hashes_to_gits_id(git):
    data = raw_object(b"Subject\n\nauthor X <x> 1 +0000\n", headers=b"gpgsig a\n \n b\n")
    sha = git("hash-object", "-t", "commit", "--stdin", stdin=data).decode().strip()
    commit = formats.raw_commit(text(data))
    assert (commit.sha, commit.tree, commit.parents) == (sha, TREE, [])
    assert commit.author == Person("Ada", "ada@example.com", SECONDS, -240)
    assert commit.committer == Person("Colm", "colm@example.com", SECONDS, 345)
    assert commit.message == "Subject\n\nauthor X <x> 1 +0000\n"
    assert (commit.files, commit.times_exact) == (None, True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b" <> -5 -0030", Person("", "", -5, -30)),
        (b"A <a> 5 +9999", Person("A", "a", 5, 0)),
        (b"A <a> 10000000000000000 +0100", Person("A", "a", None, 60)),
        (b"A <a> " + b"9" * 5000 + b" +0100", Person("A", "a", None, 60)),
        (b"<b>A</b> <a> 5 +0000", Person("", "b", 5, 0)),
        (b"A\0 <a>", Person("A\ufffd", "a", 0, 0)),
    ],
)
def test_odd_author_lines(line, expected):
    assert formats.raw_commit(text(raw_object(author=line))).author == expected


@pytest.mark.parametrize(
    ("charset", "data", "message"),
    [
        (b"", b"caf\xe9", "café"),
        (b"ISO-8859-1", "café".encode(), "café"),
        (b"Shift_JIS", "日本".encode("shift_jis"), "日本"),
        (b"no-such-charset", b"\xe9", "é"),
        (b"unicode_escape", b"\xe9\\n", "é\\n"),
        (b"hex", b"\xe9", "é"),
    ],
)
def test_text_is_utf8_or_else_as_declared_or_else_latin1(charset, data, message):
    headers = b"encoding %b\n" % charset if charset else b""
    assert formats.raw_commit(text(raw_object(data, headers=headers))).message == message


def test_a_cut_in_the_headers_is_garbled():
    data = raw_object(b"")
    for length in range(len(data) - 1):
        with pytest.raises(GarbledError):
            formats.raw_commit(text(data[:length]))


@pytest.mark.parametrize("data", [text(raw_object())[:-1], b"<html>", b"Not found!"])
def test_what_is_not_base64_is_garbled(data):
    with pytest.raises(GarbledError):
        formats.raw_commit(data)


@pytest.mark.parametrize("data", [text(f"100644 blob {A}\ta.txt\n".encode()), body(entry())])
def test_another_document_is_no_raw_commit(data):
    with pytest.raises(WrongDocumentError):
        formats.raw_commit(data)

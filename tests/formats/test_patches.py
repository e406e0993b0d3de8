import pytest

from tests.formats.samples import raw_object, text
from worker import formats
from worker.errors import GarbledError, WrongDocumentError
from worker.records import PatchedFile

HEAD = b"diff --git a/f b/f\nindex 1111111..2222222 100644\n--- a/f\n+++ b/f\n"


def stage(git, files: dict[str, bytes]) -> str:
    git("rm", "-rf", "--ignore-unmatch", ".")
    for name, content in files.items():
        (git.path / name).parent.mkdir(parents=True, exist_ok=True)
        (git.path / name).write_bytes(content)
    git("add", ".")
    return git("write-tree").decode().strip()


def test_counts_and_paths_of_a_patch_by_git(git):
    lines = b"".join(b"line %d\n" % number for number in range(40))
    lookalikes = b"-- a/f\n++ b/f\ndiff --git a/x b/x\n@@ -1 +1 @@\nBinary files differ\n"
    before = {"gone": lookalikes, "hunks": lines, "old name": lines.upper(), "cr": b"a\r+b\r\n"}
    after = {
        "a b/c b/d": b"no newline",
        "binary": b"\0\1",
        "cr": b"a\r+b\r-c\r\n",
        "empty": b"",
        "hunks": b"first\n" + lines + b"last\n",
        'new "na\tmé\\': lines.upper() + b"more\n",
        "odd\n\\101": b"++ x\nrename to y\n",
    }
    body = git.text("diff", "-M", stage(git, before), stage(git, after))
    assert formats.patch(body) == [
        PatchedFile("add", "a b/c b/d", None, 1, 0),
        PatchedFile("add", "binary", None, None, None),
        PatchedFile("modify", "cr", None, 1, 1),
        PatchedFile("add", "empty", None, 0, 0),
        PatchedFile("delete", "gone", None, 0, 5),
        PatchedFile("modify", "hunks", None, 2, 0),
        PatchedFile("rename", 'new "na\tmé\\', "old name", 1, 0),
        PatchedFile("add", "odd\n\\101", None, 2, 0),
    ]


def test_changes_without_hunks():
    data = (
        b'diff --git "a/caf\\351" "b/caf\\351"\nold mode 100644\nnew mode 100755\n'
        b"diff --git a/a b/b\nsimilarity index 100%\ncopy from a\ncopy to b\n"
        b"diff --git a/e b/e\nnew file mode 100644\nindex 0000000..e69de29\n"
        b"--- /dev/null\n+++ b/e\n"
    )
    assert formats.patch(text(data)) == [
        PatchedFile("modify", "café", None, 0, 0),
        PatchedFile("copy", "b", "a", 0, 0),
        PatchedFile("add", "e", None, 0, 0),
    ]


def test_an_empty_patch_has_no_files():
    assert formats.patch(b"") == []


def test_a_section_cut_anywhere_is_garbled():
    data = HEAD + b"@@ -1,3 +1,3 @@\n a\n-b\n+c\n d\n"
    for length in range(1, len(data)):
        with pytest.raises(GarbledError):
            formats.patch(text(data[:length]))


def test_a_hunk_that_is_short_before_the_next_file_is_garbled():
    with pytest.raises(GarbledError):
        formats.patch(text((HEAD + b"@@ -1,2 +1,2 @@\n-a\n+b\n") * 2))


def test_a_raw_commit_is_no_patch():
    with pytest.raises(WrongDocumentError, match="not a patch"):
        formats.patch(text(raw_object()))

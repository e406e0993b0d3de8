"""Line counts and hunks from a patch.

Every line of content has a one-character prefix, so none can pass for a header. That lets the
patch be cut up and counted by searching, with no loop over its lines.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from worker import limits
from worker.errors import ContentTooLargeError, GarbledError, WrongDocumentError
from worker.formats.bodies import from_base64
from worker.formats.values import decode_text
from worker.records import Change, PatchedFile

_FILE = b"diff --git "
_HUNK = b"@@ "
_RANGES = re.compile(rb"@@ -\d+(?:,(\d{1,10}))? \+\d+(?:,(\d{1,10}))? @@")
_STARTS = re.compile(r"@@ -(\d{1,10})\d*(?:,\d+)? \+(\d{1,10})")
_HEADER = re.compile(
    rb"\n(new file|deleted file|new mode|(?:rename|copy) (?:from|to)|index|Binary files|GIT binary)"
    rb" ([^\n]*)"
)
_BLOBS = re.compile(rb"([0-9a-f]+)\.\.([0-9a-f]+)")
_EMPTY_BLOB = b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

_QUOTED = re.compile(rb'"((?>[^\\"]++|\\(?:[0-3][0-7][0-7]|[abfnrtv\\"]))*+)"')

Headers = dict[bytes, bytes]


class Hunk(Struct):
    old_start: int
    new_start: int
    lines: list[str]  # each starts with " ", "+" or "-", and has no line feed


class FileDiff(Struct):
    change: Change
    path: str
    source_path: str | None
    binary: bool
    old_blob: str | None  # only the start of its ID; None if absent, or moved unchanged
    new_blob: str | None
    hunks: list[Hunk]

    def lines(self, sign: str) -> list[str]:
        """The added (+), removed (-) or surrounding (a space) lines, without that sign."""
        return [line[1:] for hunk in self.hunks for line in hunk.lines if line[:1] == sign]


def patch(body: bytes) -> list[PatchedFile]:
    """The files of a patch in base64, in order."""
    return counts(from_base64(body))


def diffs(data: bytes) -> list[FileDiff]:
    """The files of a patch that `counts` has accepted, with their lines."""
    return [_diff(section) for section in _sections(data, _FILE)] if data else []


def counts(data: bytes) -> list[PatchedFile]:
    """A commit that changes nothing has an empty patch."""
    if not data:
        return []
    if not _FILE.startswith(data[: len(_FILE)]):
        raise WrongDocumentError(
            "the text is not a patch; ask for +/REVISION%5E%21/?format=TEXT to get one"
        )
    if not data.endswith(b"\n"):
        raise _cut_off()
    if data.count(b"\n" + _FILE) + data.count(b"\n" + _HUNK) > limits.PATCH_SECTIONS:
        raise ContentTooLargeError(f"the patch has over {limits.PATCH_SECTIONS:,} files and hunks")
    return [_file(section) for section in _sections(data, _FILE)]


def _sections(data: bytes, opening: bytes) -> Iterator[bytes]:
    """Split before each line that starts with `opening`."""
    start = 0
    while end := data.find(b"\n" + opening, start) + 1:
        yield data[start:end]
        start = end
    yield data[start:]


def _file(section: bytes) -> PatchedFile:
    parts = _sections(section, _HUNK)
    head = next(parts)
    headers = {match[1]: match[2] for match in _HEADER.finditer(head)}
    change, path, source = _names(head, headers)
    if b"Binary files" in headers or b"GIT binary" in headers:
        return PatchedFile(change, path, source, None, None)
    added = deleted = 0
    for hunk in parts:
        plus, minus = _count(hunk)
        added += plus
        deleted += minus
    if len(head) == len(section) and not _whole_without_hunks(headers):
        raise _cut_off()
    return PatchedFile(change, path, source, added, deleted)


def _diff(section: bytes) -> FileDiff:
    head, *hunks = _sections(section, _HUNK)
    headers = {match[1]: match[2] for match in _HEADER.finditer(head)}
    ids = _BLOBS.match(headers.get(b"index", b""))
    old, new = (b.decode() if b.strip(b"0") else None for b in ids.groups()) if ids else (None,) * 2
    binary = b"Binary files" in headers or b"GIT binary" in headers
    return FileDiff(*_names(head, headers), binary, old, new, [] if binary else _hunks(hunks))


def _hunks(sections: list[bytes]) -> list[Hunk]:
    hunks = []
    for section in sections:
        ranges, *lines = text_lines(section)
        starts = _STARTS.match(ranges)
        assert starts
        hunks.append(Hunk(int(starts[1]), int(starts[2]), [x for x in lines if x[:1] != "\\"]))
    return hunks


def text_lines(data: bytes) -> list[str]:
    """As Git numbers them. A line reads the same in a patch and in a file, in any encoding."""
    return data.decode(errors="replace").removesuffix("\n").split("\n") if data else []


def _count(hunk: bytes) -> tuple[int, int]:
    ranges = _RANGES.match(hunk)
    added, deleted, kept = hunk.count(b"\n+"), hunk.count(b"\n-"), hunk.count(b"\n ")
    if ranges is None or [int(n) for n in ranges.groups(b"1")] != [kept + deleted, kept + added]:
        raise _cut_off()
    return added, deleted


def _whole_without_hunks(headers: Headers) -> bool:
    """Only an empty file, a change of mode or an exact move has no lines to show."""
    if blobs := _BLOBS.match(headers.get(b"index", b"")):
        old, new = blobs.groups()
        return old == new or all(_EMPTY_BLOB.startswith(b) or not b.strip(b"0") for b in (old, new))
    return any(name in headers for name in (b"new mode", b"rename to", b"copy to"))


def _names(head: bytes, headers: Headers) -> tuple[Change, str, str | None]:
    moves: tuple[Change, ...] = ("rename", "copy")
    for move in moves:
        source, path = headers.get(f"{move} from".encode()), headers.get(f"{move} to".encode())
        if source and path:
            return move, _unquote(path), _unquote(source)
    if b"new file" in headers:
        return "add", _only_path(head), None
    return "delete" if b"deleted file" in headers else "modify", _only_path(head), None


def _only_path(head: bytes) -> str:
    """Spaces are not quoted, but `a/PATH b/PATH` can be cut in the middle."""
    both = head[len(_FILE) : head.index(b"\n")]
    middle = len(both) // 2
    old, new = _unquote(both[:middle]), _unquote(both[middle + 1 :])
    if len(new) <= 2 or (old, new) != (f"a/{new[2:]}", f"b/{new[2:]}"):
        raise _cut_off()
    return new[2:]


def _unquote(path: bytes) -> str:
    if quoted := _QUOTED.fullmatch(path):
        path = quoted[1].decode("unicode_escape").encode("latin-1")  # its escapes are C's
    return decode_text(path)


def _cut_off() -> GarbledError:
    return GarbledError("the patch is cut off or damaged inside a file's section; fetch it again")

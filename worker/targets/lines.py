"""A stream of bytes as numbered lines of bounded length, and those as the rows of a table."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO, NamedTuple, TextIO, cast

from worker import limits
from worker.targets.kinds import BadLine
from worker.text import as_text

_TOO_LONG = f"the line is longer than {limits.LINE_CHARACTERS} characters. Put one target on each."
_WORKBOOKS = ("PK\x03\x04", "\ufffd\ufffd\x11")  # how zip and OLE files start, as text
_ROW_CHARACTERS = 4 * limits.LINE_CHARACTERS
# Neither "#12" nor a spreadsheet's "#N/A" in the first cell makes a comment.
_COMMENT = re.compile(r"\s*#(?!(?:[0-9]{1,6}|N/A|[A-Z/0]+[!?])[,;\t|])")
_EMPTY = re.compile(r"[\s,;|\":+\x1a-]*|```\w*")


class Line(NamedTuple):
    number: int
    text: str


class Lines:
    """An iterator that takes lines back, for readers that must look ahead."""

    def __init__(self, stream: BinaryIO) -> None:
        self._source = _read(stream)
        self._returned: deque[Line | BadLine] = deque()

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> Line | BadLine:
        return self._returned.popleft() if self._returned else next(self._source)

    def rest(self) -> Iterator[Line | BadLine]:
        """A quicker way through, for a reader that will put nothing back."""
        return chain(self._returned, self._source)

    def put_back(self, lines: Sequence[Line | BadLine]) -> None:
        self._returned.extendleft(reversed(lines))


def _read(stream: BinaryIO) -> Iterator[Line | BadLine]:
    # Bytes in another encoding are harmless in a subject, and are refused in a target.
    text = as_text(stream)
    try:
        yield from _numbered(text)
    finally:
        if not text.closed:
            cast(io.BufferedReader, text.detach()).detach()  # the stream is the caller's to close


def _numbered(text: TextIO) -> Iterator[Line | BadLine]:
    number = 0
    while line := text.readline(limits.LINE_CHARACTERS + 1):
        number += 1
        if number == 1 and line.startswith(_WORKBOOKS):
            yield BadLine(1, "this is a workbook or an archive, not text. Save it as CSV.")
            return
        if len(line) <= limits.LINE_CHARACTERS or line.endswith("\n"):
            yield Line(number, line.removesuffix("\n"))
            continue
        yield BadLine(number, _TOO_LONG)
        while line and not line.endswith("\n"):
            line = text.readline(limits.LINE_CHARACTERS)


class Row(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, place: int) -> str:
        return self.cells[place].strip() if place < len(self.cells) else ""


def split(text: str, delimiter: str) -> list[str]:
    """One line's cells, making the best of stray quotes."""
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])


def read_rows(lines: Lines, delimiter: str) -> Iterator[Row | BadLine]:
    for line in lines:
        if isinstance(line, BadLine):
            yield line
        elif not (_EMPTY.fullmatch(line.text) or _COMMENT.match(line.text)):
            quoted = '"' in line.text
            cells = _quoted(line, lines, delimiter) if quoted else line.text.split(delimiter)
            yield Row(line.number, cells)


def _quoted(first: Line, lines: Lines, delimiter: str) -> list[str]:
    borrowed: list[Line | BadLine] = []

    def texts() -> Iterator[str]:
        yield f"{first.text}\n"
        size = 0
        for line in lines:
            borrowed.append(line)
            if isinstance(line, BadLine) or (size := size + len(line.text) + 1) > _ROW_CHARACTERS:
                return
            yield f"{line.text}\n"

    try:
        return next(csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        # A quote that never closes must not swallow the rows below it.
        lines.put_back(borrowed)
        return split(first.text, delimiter)

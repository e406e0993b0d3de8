"""Lines as the rows of a table."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from worker import limits
from worker.targets.kinds import BadLine
from worker.targets.lines import Line, Lines

_ROW_CHARACTERS = 4 * limits.LINE_CHARACTERS
# Neither "#12" nor a spreadsheet's "#N/A" in the first cell makes a comment.
_COMMENT = re.compile(r"\s*#(?!(?:[0-9]{1,6}|N/A|[A-Z/0]+[!?])[,;\t|])")
_EMPTY = re.compile(r"[\s,;|\":+\x1a-]*|```\w*")


class Row(NamedTuple):
    number: int
    cells: list[str]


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

"""Finding out whether a list opens with a header."""

import re
from typing import NamedTuple

from worker.targets.cells import Content, Heading, content_of, heading_of
from worker.targets.kinds import BadLine
from worker.targets.lines import Line, Lines, split
from worker.targets.plain import first_word, significant

DELIMITERS = ",;\t|"
_LINES_ABOVE_DATA = 30
_NUMBER_COLUMN = re.compile(r"#[,;\t]")
_TELLING = {Heading.COMMIT, Heading.REPOSITORY, Heading.LINK, Heading.ID}
_COMMITS = {Content.ID, Content.COMMIT_URL}


class Header(NamedTuple):
    number: int
    delimiter: str
    names: list[str]


def take_header(lines: Lines) -> Header | None:
    """Consume the header and any title above it. With no header, consume nothing that counts."""
    opening = _opening(lines)
    readable = [line for line in opening if isinstance(line, Line) and _counts(line)]
    header = next(filter(None, map(_named_header, reversed(readable))), None)
    if header is None and len(readable) >= 2:
        header = _unnamed_header(*readable[-2:])
    start = header.number if header else 0
    lines.put_back([line for line in opening if isinstance(line, BadLine) or line.number > start])
    return header


def _opening(lines: Lines) -> list[Line | BadLine]:
    """The lines up to and including the first that holds data."""
    opening: list[Line | BadLine] = []
    for line in lines:
        if isinstance(line, Line) and not opening and not _counts(line):
            continue
        opening.append(line)
        if isinstance(line, BadLine) or len(opening) > _LINES_ABOVE_DATA or _holds_data(line):
            break
    return opening


def _counts(line: Line) -> bool:
    return bool(significant(line.text) or _NUMBER_COLUMN.match(line.text))


def _holds_data(line: Line) -> bool:
    if not (text := significant(line.text)):
        return False
    if content_of(first_word(text)[0]) is not Content.OTHER:
        return True
    return any(_contents(split(line.text, delimiter)) & _COMMITS for delimiter in DELIMITERS)


def _named_header(line: Line) -> Header | None:
    if _holds_data(line):
        return None
    headers = [Header(line.number, each, split(line.text, each)) for each in DELIMITERS]
    header = max(headers, key=lambda header: (_telling(header), len(header.names)))
    return header if _telling(header) and _contents(header.names) == {Content.OTHER} else None


def _unnamed_header(line: Line, below: Line) -> Header | None:
    """Words that mean nothing here are still a header above a row of the same shape."""
    for delimiter in DELIMITERS:
        names, cells = split(line.text, delimiter), split(below.text, delimiter)
        is_wordy = _contents(names) == {Content.OTHER} and "/" not in line.text
        if is_wordy and len(names) == len(cells) > 1 and _contents(cells) - {Content.OTHER}:
            return Header(line.number, delimiter, names)
    return None


def _telling(header: Header) -> int:
    return sum(heading_of(name) in _TELLING for name in header.names)


def _contents(cells: list[str]) -> set[Content]:
    return set(map(content_of, cells))

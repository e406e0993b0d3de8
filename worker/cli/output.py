"""Results go to standard output, and everything else to standard error. Text stays text."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.cells import cell_len

from worker.settings import PREFIX
from worker.text import printable

# The program's name where it starts a command, and not where it ends a URL or a path.
_PROGRAM = re.compile(r"(?<![^ `])gitiles-ingest(?= [a-z])")


def say(message: str) -> None:
    print(_for_the_user(message), file=sys.stderr)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(_for_the_user(line))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=datetime.isoformat))


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cuts nothing, and prints None as an empty cell."""
    head, *body = (
        ["" if cell is None else printable(str(cell)) for cell in row] for row in (names, *rows)
    )
    widths = [max(map(cell_len, column)) for column in zip(head, *body, strict=True)]
    widths = [min(width, 100) for width in widths]  # one long value must not pad every row
    for row in (head, ["-" * width for width in widths], *body):
        cells = zip(row, widths, strict=True)
        print("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())


def _for_the_user(message: str) -> str:
    """A hint must work as pasted, and `./run` puts no gitiles-ingest on the path."""
    if command := os.environ.get(f"{PREFIX}COMMAND"):
        message = _PROGRAM.sub(lambda _: shlex.quote(command), message)
    return printable(message)

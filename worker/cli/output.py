"""Results go to standard output, and everything else to standard error. Text stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from worker.text import printable


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=datetime.isoformat))


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cuts nothing, and prints None as an empty cell."""
    from rich.cells import cell_len

    head, *body = (
        ["" if cell is None else printable(str(cell)) for cell in row] for row in (names, *rows)
    )
    widths = [max(map(cell_len, column)) for column in zip(head, *body, strict=True)]
    widths = [min(width, 100) for width in widths]  # one long value must not pad every row
    for row in (head, ["-" * width for width in widths], *body):
        cells = zip(row, widths, strict=True)
        print("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())

"""Rows as aligned text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from rich.cells import cell_len

from worker.text import printable

_ROWS_MEASURED = 2000


def lines(names: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Cuts nothing, and shows None as an empty cell. The first rows settle the widths."""
    texts = (
        ["" if cell is None else printable(str(cell)) for cell in row]
        for row in chain([names], rows)
    )
    head, *sample = islice(texts, 1 + _ROWS_MEASURED)
    widths = [max(map(cell_len, column)) for column in zip(head, *sample, strict=True)]
    widths = [min(width, 100) for width in widths]  # one long value must not pad every row
    for row in chain([head, ["-" * width for width in widths]], sample, texts):
        cells = zip(row, widths, strict=True)
        yield "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip()

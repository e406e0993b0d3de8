"""The `sql` command."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

import click

from worker.cli.output import print_table
from worker.errors import UsageError
from worker.query.export import snapshot
from worker.query.sql import AS_JSON, run_read_only
from worker.runtime import services
from worker.text import as_text, markdown, printable, printable_json

Rows = Iterable[Sequence[str | None]]

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\n]")


@click.command()
@click.argument("query")
@click.option(
    "--format",
    "format_",
    type=click.Choice(
        ["table", "csv", "json", "jsonl", "markdown", "parquet"], case_sensitive=False
    ),
    default="table",
    show_default=True,
    help="Only json, jsonl and parquet are exact: the others spell out control characters.",
)
def sql(query: str, format_: str) -> None:
    """Run one read-only query on schema git. With - it is read from standard input.

    \b
    Example:
      gitiles-ingest sql "SELECT path, count(*) FROM git.file_changes GROUP BY 1" --format csv
    """
    if query == "-":
        query = as_text(sys.stdin.buffer).read()
    if format_ == "parquet":
        return _write_parquet(query)
    select = AS_JSON if format_ in ("json", "jsonl") else None
    with (
        services.connect() as running,
        run_read_only(running.database, query, select=select) as result,
    ):
        if format_ == "json":
            _print_json(_objects(result.rows))
        elif format_ == "jsonl":
            sys.stdout.writelines(f"{text}\n" for text in _objects(result.rows))
        elif format_ == "markdown":
            _print_markdown(result.names, result.numeric, result.rows)
        elif format_ == "csv":
            _print_csv(result.names, result.numeric, result.rows)
        else:
            print_table(result.names, result.rows)
    return None


def _write_parquet(query: str) -> None:
    if sys.stdout.isatty():
        raise UsageError("Parquet is not text. Send it to a file: > result.parquet")
    write = snapshot.parquet().write_query
    with services.connect() as running:
        write(running.database, query, sys.stdout.buffer)


def _objects(rows: Rows) -> Iterator[str]:
    for number, (cell,) in enumerate(rows):
        text = str(cell)
        if number == 0:
            names = [name for name, _ in json.loads(text, object_pairs_hook=list, parse_int=str)]
            if len(set(names)) < len(names):
                raise UsageError("Two columns have one name, which JSON cannot hold. Use AS.")
        yield printable_json(text)


def _print_json(objects: Iterable[str]) -> None:
    opening = "["
    for text in objects:
        sys.stdout.write(f"{opening}\n{text}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _print_markdown(names: Sequence[str], numeric: Sequence[bool], rows: Rows) -> None:
    def print_row(cells: Iterable[str]) -> None:
        print(f"| {' | '.join(cells)} |")

    print_row(map(markdown, names))
    print_row("---:" if number else "---" for number in numeric)
    for row in rows:
        print_row(markdown(cell or "") for cell in row)


def _print_csv(names: Sequence[str], numeric: Sequence[bool], rows: Rows) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, names))
    for row in rows:
        cells = zip(row, numeric, strict=True)
        writer.writerow(cell if cell is None or number else _inert(cell) for cell, number in cells)


def _inert(text: str) -> str:
    text = printable(text, keep="\n\t")
    return f"'{text}" if _FORMULA.match(text) else text

"""The `export` command."""

import sys
from pathlib import Path

import click

from worker.cli import options
from worker.cli.output import print_lines, say
from worker.query.export import snapshot
from worker.runtime import services
from worker.text import count


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--format",
    "format_",
    type=click.Choice(snapshot.FORMATS, case_sensitive=False),
    default="parquet",
    show_default=True,
    help="Parquet needs pyarrow.",
)
@options.only_repo
@click.option(
    "--after",
    type=options.cursor,
    metavar="CURSOR",
    help="Only commits that are new or changed since the export that printed this.",
)
@click.option("--view", "only", multiple=True, metavar="NAME", help="Only this view; repeatable.")
def export(
    folder: Path, format_: str, repo: str | None, after: int | None, only: tuple[str, ...]
) -> None:
    """Write one snapshot of schema git, a file for each view, and print the feed's cursor.

    \b
    Examples:
      cursor=$(gitiles-ingest export monday)
      gitiles-ingest export tuesday --after "$cursor"
      gitiles-ingest export angle --repo angle/angle --view commits --format jsonl
    """
    with services.connect() as running:
        manifest = snapshot.export(
            running.database,
            folder,
            format_,
            repository=repo,
            after=after,
            only=only,
            on_view=_progress,
        )
    say(f"Exported to {folder}. For what comes next, use --after {manifest.cursor}")
    print_lines(str(manifest.cursor))


def _progress(view: str, rows: int) -> None:
    if sys.stderr.isatty():
        say(f"{view}: {count(rows, 'row')}")

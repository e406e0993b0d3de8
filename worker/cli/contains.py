"""The `contains` command."""

from functools import partial

import click

from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.questions.contains import Question
from worker.render import contains as render


@asking.question()
@click.argument("text", metavar="COMMIT")
@options.repo
@options.refs
@click.option("--all-refs", is_flag=True, help="List every ref, however many.")
def contains(
    how: Asking, text: str, repo: str | None, refs: tuple[str, ...], all_refs: bool
) -> None:
    """Say which refs have a change, lack it or have reverted it.

    COMMIT is anything that `show` takes. Its picks, reverts and relands count, and any of them
    gives the same answer. Each ref's files are then read, and have the last word. The repository's
    refs are brought up to date first, or crawled if they never were. Past 50, neighbours with the
    same answer share a line, unless --ref or --all-refs asks for them.

    \b
    Examples:
      gitiles-ingest contains 8f14b4350b
      gitiles-ingest contains ca94c9663f --repo tools --ref 'gopls/v*'
    """
    lines = partial(render.lines, every_ref=all_refs or bool(refs))
    how.ask(Question(*how.commit(text, repo), refs), lines, notes=render.hints)

"""The `show` command."""

from functools import partial
from typing import cast

import click

from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.questions.ask import Question
from worker.questions.commit import DetailedQuestion, Details
from worker.render import commit as render


@asking.question()
@click.argument("text", metavar="TARGET")
@options.repo
@click.option("--all-refs", is_flag=True, help="List every ref that contains it, however many.")
@click.option("--deps", is_flag=True, help="Also list what is pinned at that commit.")
def show(how: Asking, text: str, repo: str | None, all_refs: bool, deps: bool) -> None:
    """Print one commit with its files, its story and the refs that contain it.

    TARGET is a commit's URL, ID, short ID, position or saved document, or with --repo a ref's name.
    A commit that is not stored is fetched first, if its repository is given, and a branch is
    confirmed with its host.

    \b
    Examples:
      gitiles-ingest show https://go.googlesource.com/go/+/refs/tags/go1.22.0
      gitiles-ingest show a10e42f219
      gitiles-ingest show '#1200345' --repo https://chromium.googlesource.com/chromium/src
    """
    question = cast(Question[Details], DetailedQuestion(*how.commit(text, repo), deps))
    how.ask(question, partial(render.lines, all_refs=all_refs), notes=_notes, gap=_gap)


def _notes(commit: Details) -> list[str]:
    return [f"Note: {commit.notice}"] if commit.notice else []


def _gap(commit: Details) -> str | None:
    problems = (pin.problem for pin in commit.pins or () if pin.failed)
    return next((f"The list of pins is not whole: {problem}." for problem in problems), None)

"""The `suspects` command."""

from typing import BinaryIO

import click

from worker import limits
from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.errors import UsageError
from worker.questions import resolve
from worker.questions.suspects import Question
from worker.render import log
from worker.render import suspects as render
from worker.text import as_text


@asking.question("markdown")
@asking.a_range
@click.option(
    "--failure",
    type=click.File("rb"),
    metavar="FILE",
    help="A stack, a build's or a test's output, or a list of files; - for standard input.",
)
@asking.no_deps
@asking.paths
@click.option(
    "--limit", type=click.IntRange(0), default=10, show_default=True, help="How many; 0 for all."
)
def suspects(
    how: Asking,
    text: str,
    repo: str | None,
    failure: BinaryIO | None,
    no_deps: bool,
    paths: tuple[str, ...],
    limit: int,
) -> None:
    """Rank a range's commits, and those inside its rolls, as the cause of a failure.

    RANGE is a range's URL, or GOOD..BAD with --repo. Commits are ranked by the lines, functions,
    symbols and files that they share with the failure. The exit status is 1 if a dependency could
    not be opened.

    \b
    Examples:
      gitiles-ingest suspects v0.20.0..v0.21.0 --repo tools --failure panic.txt
      ninja 2>&1 | gitiles-ingest suspects 251a4bf21f..a0b9305b0c --repo dawn --failure -
    """
    target = resolve.range_in(text, repo, options.url_of)
    pasted = as_text(failure).read(limits.FAILURE_CHARACTERS + 1) if failure else ""
    if failure and not pasted.strip():
        raise UsageError("The failure is empty. A tool's errors are often on standard error: 2>&1.")
    how.ask(
        Question(
            target.repository, target.old, target.new, pasted, paths, not no_deps, limit or None
        ),
        render.as_markdown if how.form == "markdown" else render.as_text,
        gap=lambda answer: log.gap(answer.dependencies),
    )

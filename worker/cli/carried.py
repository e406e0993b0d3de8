"""The `carried` command."""

import click

from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.questions.carried import Question
from worker.render import carried as render


@asking.question()
@click.argument("text", metavar="COMMIT")
@click.option(
    "--in",
    "parent",
    required=True,
    metavar="REPOSITORY",
    help="The repository that rolls the dependency: a URL, or a stored one's name.",
)
@options.repo
@click.option(
    "--quick", is_flag=True, help="Read only some versions of the pins. It can miss a roll."
)
def carried(how: Asking, text: str, parent: str, repo: str | None, quick: bool) -> None:
    """List the rolls that brought a dependency's commit in, or took it out.

    COMMIT is anything that `show` takes. The search follows the default branch, and reads every
    version of its pins since the commit could first have come in. Each is fetched once. The
    exit status is 1 if one of those could not be looked into.

    \b
    Example:
      gitiles-ingest carried 113784c9cf --in https://chromium.googlesource.com/angle/angle
    """
    dependency, revision = how.commit(text, repo)
    how.ask(
        Question(parent, revision, dependency, quick),
        render.lines,
        notes=render.notes,
        gap=render.doubt,
    )

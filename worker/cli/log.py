"""The `log` command."""

from functools import partial

import click

from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.questions import resolve
from worker.questions.log import Log, Question
from worker.render import log as render
from worker.render.log import Grouping


@asking.question("markdown")
@asking.a_range
@click.option("--deps", is_flag=True, help="Also list the commits of dependencies that it rolls.")
@asking.paths
@click.option("--net", is_flag=True, help="Leave out what was reverted, or had already shipped.")
@click.option("--no-merges", is_flag=True, help="Leave merges out, which spares --path requests.")
@click.option(
    "--group-by",
    type=click.Choice(["bug", "directory"], case_sensitive=False),
    help="Put the commits under a heading for each.",
)
def log(
    how: Asking,
    text: str,
    repo: str | None,
    deps: bool,
    paths: tuple[str, ...],
    net: bool,
    no_merges: bool,
    group_by: Grouping | None,
) -> None:
    """Print a range's commits, newest first, with reverted ones marked.

    RANGE is a range's URL, or OLD..NEW with --repo. What is not stored is fetched first, and a
    branch is confirmed with its host. With --deps, the exit status is 1 if a dependency could not
    be opened.

    \b
    Examples:
      gitiles-ingest log https://go.googlesource.com/tools/+log/v0.20.0..v0.21.0/go/ssa
      gitiles-ingest log v0.20.0..v0.21.0 --repo tools --net --group-by bug --format markdown
    """
    target = resolve.range_in(text, repo, options.url_of)
    as_lines = render.as_markdown if how.form == "markdown" else render.as_text
    how.ask(
        Question(target.repository, target.old, target.new, paths, deps, net, merges=not no_merges),
        partial(as_lines, grouping=group_by),
        partial(render.as_json, grouping=group_by),
        partial(_notes, how.form),
        lambda answer: render.gap(answer.dependencies),
    )


def _notes(form: str, answer: Log) -> list[str]:
    if answer.backwards:
        return [render.swapped(answer)]
    summary = [f"{render.summary(answer)}."] * (form == "text")
    summary += [f"Note: {answer.notice}"] * bool(answer.notice)
    return [*summary, *render.near(answer.near_paths), *render.unconfirmed(answer)]

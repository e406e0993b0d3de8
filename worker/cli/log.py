"""The `log` command."""

import click
import msgspec

from worker.cli import lookup, options
from worker.cli.output import print_json, say
from worker.control.dependencies import open_range
from worker.db import messages
from worker.db.connection import Database
from worker.errors import PermanentError
from worker.ledger.job import Options
from worker.query import dependencies, log_text
from worker.query import log as logs
from worker.query.log import Ends, Log, Question
from worker.query.log_text import Grouping
from worker.query.reading import reading
from worker.runtime import services
from worker.targets import RangeTarget

_FORMATS = {"text": log_text.as_text, "markdown": log_text.as_markdown}


@click.command()
@click.argument("text", metavar="RANGE")
@click.option("--repo", metavar="URL", help="The repository of OLD..NEW, by its URL or name.")
@click.option("--deps", is_flag=True, help="Also list the commits of dependencies that it rolls.")
@click.option(
    "--path",
    "paths",
    multiple=True,
    metavar="DIR",
    help="Only commits that touch this folder or file; repeatable.",
)
@click.option("--net", is_flag=True, help="Leave out what was reverted, or had already shipped.")
@click.option(
    "--group-by",
    type=click.Choice(["bug", "directory"], case_sensitive=False),
    help="Put the commits under a heading for each.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice([*_FORMATS, "json"], case_sensitive=False),
    default="text",
    show_default=True,
    help="Markdown has links, and is ready to paste.",
)
@options.timeout
def log(
    text: str,
    repo: str | None,
    deps: bool,
    paths: tuple[str, ...],
    net: bool,
    group_by: Grouping | None,
    form: str,
    timeout: float | None,
) -> None:
    """Print a range's commits, newest first, with reverted ones marked.

    RANGE is a range's URL, or OLD..NEW with --repo. What is not stored is fetched first. With
    --deps, the exit status is 1 if a dependency could not be opened.

    \b
    Examples:
      gitiles-ingest log https://go.googlesource.com/tools/+log/v0.20.0..v0.21.0/go/ssa
      gitiles-ingest log v0.20.0..v0.21.0 --repo tools --net --group-by bug --format markdown
    """
    target, path = logs.parse_range(text.strip(), options.repository_url(repo))
    with services.connect(create=True) as running:
        target, path = _fetched(running.database, target, path, timeout)
        paths = (path, *paths) if path else paths
        question = Question(target.repository, target.old, target.new, paths, deps)
        _fetch_way_back(running.database, question, timeout, needed=net)
        doubt = _open_dependencies(running.database, question, timeout) if deps else None
        with reading(running.database) as tx:
            answer = logs.read(tx, question)
    if net:
        answer = answer.net_change()
        answer.require_net()
    if form == "json":
        print_json(_as_json(answer, group_by))
    else:
        for line in _FORMATS[form](answer, group_by):
            print(line)
    if form == "text":
        say(f"{log_text.summary(answer)}.")
    if failed := sum(dependency.failed for dependency in answer.dependencies):
        raise PermanentError(f"The list is not whole: {failed:,} of its dependencies did not open.")
    if doubt:
        raise PermanentError(doubt)


def _fetched(
    database: Database, target: RangeTarget, path: str, timeout: float | None
) -> tuple[RangeTarget, str]:
    """The range and the path, told apart, once the range is stored."""
    with reading(database) as tx:
        if found := logs.locate(tx, target, path):
            target, path = found
            if logs.is_stored(tx, logs.ends(tx, target.repository, target.old, target.new)):
                return found
    lookup.fetch(database, [target], Options(), timeout)
    with reading(database) as tx:
        return logs.locate(tx, target, path) or (target, path)


def _fetch_way_back(
    database: Database, question: Question, timeout: float | None, *, needed: bool
) -> None:
    """What had already shipped is in NEW..OLD, so that is fetched too."""
    with reading(database) as tx:
        ends = logs.ends(tx, question.repository, question.old, question.new)
        way_back = Ends(ends.repository, ends.new, ends.old)
        is_whole = logs.is_stored(tx, way_back)
        if messages.is_due(tx):
            say(f"Note: {messages.DUE}")
    if not is_whole:
        try:
            lookup.fetch(database, [RangeTarget(**vars(way_back))], Options(), timeout)
        except PermanentError as error:
            if needed:
                raise
            say(f"Note: what only {question.old} has could not be fetched. {error}")


def _open_dependencies(database: Database, question: Question, timeout: float | None) -> str | None:
    """Returns why the pins of some commit in mid-range are not known, if they are not."""
    with reading(database) as tx:
        span = logs.span(tx, question)
        if dependencies.are_settled(tx, span):
            return None
    outcome = lookup.run(database, lambda tx, mark: open_range(tx, mark, **vars(span)), timeout)
    if not outcome.failures:
        return None
    _, cause = outcome.failures[0]
    with reading(database) as tx:
        if not dependencies.ends_are_read(tx, span):
            raise PermanentError(cause)
        return None if dependencies.moves_are_read(tx, span) else cause


def _as_json(answer: Log, grouping: Grouping | None) -> object:
    document = msgspec.to_builtins(answer)
    if grouping:
        document["groups"] = [
            {grouping: key, "commits": [entry.sha for entry in entries]}
            for key, entries in log_text.groups(answer, grouping)
        ]
    return document

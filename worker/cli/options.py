"""Options that several commands share, and the values that they take."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any, TypeVar

import click

from worker import limits
from worker.control.option_values import moment, ref_glob, repository_glob
from worker.errors import UsageError

Command = TypeVar("Command", bound=Callable[..., Any])

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SPAN = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) ?(s(?:ec)?|m(?:in)?|h|d|w) ?")
_LONGEST_INTERVAL = 366 * _UNITS["d"]


def seconds(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError("give a number of seconds, 0 or more.")
    return number


def interval(text: str) -> timedelta:
    text = text.strip().lower()
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in _SPAN.findall(text))
    if _SPAN.sub("", text) or not 1 <= total <= _LONGEST_INTERVAL:
        raise ValueError("give from 1s to 366d, with a unit, such as 30s, 5m, 1h30m or 1d.")
    return timedelta(seconds=total)


def _whole_number(lowest: int) -> Callable[[str], int]:
    """Not click's IntRange, which would print the largest bigint in every help text."""

    def number(text: str) -> int:
        with suppress(ValueError):
            if lowest <= int(text) <= limits.LARGEST_ID:
                return int(text)
        raise ValueError(f"give a whole number from {lowest} to {limits.LARGEST_ID}.")

    return number


job_id, cursor = _whole_number(1), _whole_number(0)

as_json = click.option("--json", "as_json", is_flag=True, is_eager=True, help="Print JSON.")
repo = click.option(
    "--repo", metavar="URL", help="The repository of bare IDs and saved files, by its URL or name."
)
only_repo = click.option("--repo", metavar="URL", help="Only this repository, by its URL or name.")
timeout = click.option(
    "--timeout", type=seconds, metavar="SECONDS", help="Stop waiting; the work stays queued."
)
refs = click.option(
    "--ref",
    "refs",
    type=ref_glob,
    multiple=True,
    metavar="GLOB",
    help="Only these refs; repeatable. The default is all branches and tags.",
)


def limit(which: str, shown: int) -> Callable[[Command], Command]:
    """Its value is None for all."""

    def chosen(context: click.Context, _: object, given: int | None) -> int | None:
        return given or None if given is not None or context.params.get("as_json") else shown

    return click.option(
        "--limit",
        type=cursor,
        callback=chosen,
        metavar="N",
        help=f"Only the {which} N; 0 is all. The default is {shown}, or all with --json.",
    )


def url_of(name: str) -> str:
    """Of the stored repository that has this name."""
    # Loaded only now, since `ingest` reads its options before it loads the database's libraries.
    url: str = resolve_name("worker.cli.stored_names:url_of")(name)
    return url


def require_index(exclude: tuple[str, ...], all_repos: bool) -> None:
    if exclude and not all_repos:
        raise UsageError("--exclude leaves repositories out of --all-repos. Add that, or drop it.")


def crawling(command: Command) -> Command:
    for option in (
        click.option(
            "--via",
            type=click.Choice(["gitiles", "git"], case_sensitive=False),
            help="Read the host in this way from now on. Without it, Gitiles comes first.",
        ),
        click.option(
            "--deps", is_flag=True, help="Also open the dependencies that these commits roll."
        ),
        click.option("--patches", is_flag=True, help="Also get line counts and merges' changes."),
        click.option(
            "--since",
            type=moment,
            metavar="DATE",
            help="Leave out history before this, such as 2024-01-31. UTC unless it has an offset.",
        ),
        refs,
        click.option(
            "--exclude",
            type=repository_glob,
            multiple=True,
            metavar="GLOB",
            help="With --all-repos, leave out repositories of this name; repeatable.",
        ),
        click.option(
            "--all-repos", is_flag=True, help="Crawl every repository under a host or prefix URL."
        ),
    ):
        command = option(command)
    return command


def targets(command: Command) -> Command:
    from_file = click.option(
        "--from-file",
        "lists",
        type=click.File("rb"),
        multiple=True,
        metavar="FILE",
        help="A list of targets; - is standard input.",
    )
    texts = click.argument("texts", nargs=-1, metavar="[TARGET]...")
    return texts(repo(from_file(crawling(command))))

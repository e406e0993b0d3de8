"""The `check` command."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

import click

from worker import logs
from worker.cli import options
from worker.cli.output import print_lines, say
from worker.errors import TargetError
from worker.query import check as checking
from worker.query.check import Report
from worker.settings import Settings
from worker.targets import (
    CommitTarget,
    HistoryTarget,
    IndexTarget,
    RangeTarget,
    RepositoryTarget,
    Target,
    host_of,
    parse_target,
)
from worker.targets.names import parse_named
from worker.text import command_line, count, span

_MANY_REQUESTS = 1000
_TIMES = {
    "offsets": "have offsets",
    "utc": "have no offsets, and are UTC",
    "other zone": "have no offsets, and are not UTC, so each commit costs one more request",
    "unknown zone": "have no offsets",
}


@click.command()
@click.argument("url")
@click.option("--all-repos", is_flag=True, help="The URL is a prefix with repositories below it.")
def check(url: str, all_repos: bool) -> int:
    """Say what a host allows, and about what a crawl would cost.

    It sends at most 12 requests, and needs no database unless you give a stored name.

    \b
    Example:
      gitiles-ingest check https://go.googlesource.com/tools
    """
    logs.configure("warning")
    target, settings = _target(url, all_repos), Settings.from_environment()
    place = target.url if isinstance(target, IndexTarget) else target.repository
    assert place is not None
    report = checking.check(place, settings, index=isinstance(target, IndexTarget))
    rate = settings.rate_for(host_of(place))
    print_lines(*(f"{name:<18}{value}" for name, value in _findings(report, rate)))
    print_lines(*report.problems, f"This took {count(report.requests, 'request')}.")
    if report.failure:
        say(f"Error: {report.failure}")
        return 1
    print_lines(*_next_step(target, report))
    return 0


def _target(text: str, all_repos: bool) -> Target:
    with suppress(TargetError):
        return parse_target(text, all_repos=all_repos, allow_files=False)[0]
    # A host with no path can only be an index.
    return parse_named(text, options.url_of, all_repos=True, allow_files=False)[0]


def _findings(report: Report, rate: float) -> Iterator[tuple[str, str]]:
    if report.requests:
        verb = "answers" if report.answers else "does not answer"
        yield "Host", f"{host_of(report.url)} {verb}"
    yield "Credentials", " and ".join(report.credentials) or "none"
    if report.throttled:
        yield "Throttling", f"it refused {count(report.throttled, 'request')} as too many"
    if report.repositories:
        yield "Repositories", f"{report.repositories:,}; tried {report.repository}"
    if report.branches is None or report.tags is None:
        return
    yield "Branches", f"{report.branches:,}"
    yield "Tags", f"{report.tags:,}"
    if report.via == "git":
        why = "Gitiles refuses logs" if report.logs is False else "no Gitiles answers"
        yield "Source", f"Git's own protocol, since {why}"
        yield (
            "A clone needs",
            "commits and trees" if report.filters else "every file's versions too",
        )
    if report.times is None:
        return
    slow = "refused, so each commit costs a request; credentials may lift that"
    verdicts = {True: "allowed", False: slow, None: "not known"}
    yield "Logs", verdicts[report.logs]
    yield (
        "Pages with files",
        "refused" if report.logs is False else verdicts[report.pages_with_files],
    )
    for page in report.pages:
        yield "A page takes", f"{page.seconds:.2f} s for {count(page.commits, 'commit')}"
    yield "Times", _TIMES[report.times]
    if report.serves_git is not None:
        quicker = "served, so --via git is much quicker with --patches, or for many refs"
        yield "Git's protocol", quicker if report.serves_git else "refused"
    if cost := report.ref_cost:
        most = f" (at most about {cost.at_most:,})" * (cost.at_most > cost.likely)
        time = f": {span(cost.likely / rate)} at {rate:g} a second" if rate else ""
        yield "The refs cost", f"about {count(cost.likely, 'request')}{most}{time}"


def _next_step(target: Target, report: Report) -> Iterator[str]:
    match target:
        case CommitTarget(url, revision):
            arguments = [f"{url}/+/{quote(revision, safe='/~^')}"]
        case RangeTarget(url, old, new):
            arguments = [f"{url}/+log/{quote(f'{old}..{new}', safe='/~^')}"]
        case HistoryTarget(url, revision):
            arguments = [f"{url}/+log/{quote(revision, safe='/~^')}"]
        case IndexTarget(url):
            arguments = [url, "--all-repos"]
        case _:
            arguments = [report.url]
    cost, branch = report.ref_cost, report.default_branch
    if isinstance(target, RepositoryTarget) and branch and cost and cost.likely > _MANY_REQUESTS:
        yield "The refs are many, so start with the default branch. Without --ref, all come."
        arguments += ["--ref", branch]
    yield "To store it, run:"
    yield f"  {command_line('ingest', *arguments)}"

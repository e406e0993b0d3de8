"""Scheduled crawls."""

import shlex
from datetime import datetime, timedelta
from typing import Any

import click

from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.control import leftovers, watches
from worker.control.cancel import cancel as cancel_work
from worker.db import repositories
from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.ledger import leases
from worker.ledger.cancelling import Work
from worker.ledger.job import Options
from worker.query import jobs
from worker.records import Via
from worker.runtime import services
from worker.targets import IndexTarget, RepositoryTarget, project_name
from worker.targets.names import parse_named
from worker.text import command_line, count

_DEFAULT_INTERVAL = timedelta(minutes=5)


@click.group()
def watch() -> None:
    """Keep repositories current. A scheduler, or `up`, runs the crawls.

    \b
    Example:
      gitiles-ingest watch add https://go.googlesource.com/tools --every 10m
    """


@watch.command()
@click.argument("url")
@click.option("--every", type=options.interval, metavar="INTERVAL", help="The default is 5m.")
@click.option("--cron", metavar="EXPR", help="Five fields, in UTC.")
@options.crawling
def add(
    url: str,
    every: timedelta | None,
    cron: str | None,
    all_repos: bool,
    refs: tuple[str, ...],
    since: int | None,
    patches: bool,
    deps: bool,
    exclude: tuple[str, ...],
    via: Via | None,
) -> None:
    """Crawl a repository now, and then on a schedule. Adding it again replaces its settings.

    \b
    Examples:
      gitiles-ingest watch add https://go.googlesource.com/tools --ref master
      gitiles-ingest watch add https://go.googlesource.com --all-repos --cron '0 * * * *'
    """
    if every and cron is not None:
        raise UsageError("Give either --every or --cron, not both.")
    url, all_repos = _watched(url, all_repos)
    options.require_index(exclude, all_repos)
    wanted = Options(refs, since, patches, deps, exclude, via)
    schedule = every or _DEFAULT_INTERVAL if cron is None else cron
    with services.connect() as running, running.database.transaction() as tx:
        watches.add(tx, url, wanted, all_repos=all_repos, schedule=schedule)
        scheduled = leases.anyone_serves(tx, "scheduler")
    print_lines(f"Watching {url}")
    if not scheduled:
        say("No scheduler is running, so nothing is crawled yet. Run: gitiles-ingest up")


@watch.command("list")
@options.as_json
def list_(as_json: bool) -> None:
    """Show each watch's last success, next run and last error. Times are UTC.

    \b
    Example:
      gitiles-ingest watch list
    """
    with services.connect() as running, running.database.transaction() as tx:
        rows = watches.listing(tx)
    if as_json:
        return print_json(rows)
    if not rows:
        return say("Nothing is watched. Add one: gitiles-ingest watch add URL")
    return print_table(
        ["url", "schedule", "last success", "next run", "last error"],
        (
            [
                _scope(row),
                row["cron"] or f"every {timedelta(seconds=row['every_seconds'])}",
                _time(row["last_success_at"]),
                "running" if row["running"] else _time(row["next_run_at"]),
                row["last_error"],
            ]
            for row in rows
        ),
    )


@watch.command()
@click.argument("url")
@click.option("--cancel", is_flag=True, help="Also cancel the work that is still queued.")
def remove(url: str, cancel: bool) -> None:
    """Stop watching. What is stored stays.

    \b
    Example:
      gitiles-ingest watch remove https://go.googlesource.com/tools --cancel
    """
    url, _ = _watched(url, all_repos=True)
    with services.connect() as running:
        with running.database.transaction() as tx:
            repository_id = repositories.find(tx, url) if watches.has_own(tx, url) else None
            if not watches.remove(tx, url):
                raise _not_watched(tx, url)
            if repository_id:
                work, arguments = Work.of_repository(repository_id), ["--repo", url]
                leftovers.give_up(tx, repository_id)
            else:
                ids = jobs.of_index(tx, url)
                work, arguments = Work.of_roots(ids), list(map(str, ids))
            queued = work.count(tx)
        print_lines(f"No longer watching {url}")
        if cancel:
            ended = cancel_work(running.database, work, "along with its watch.")
            print_lines(f"Cancelled {count(ended, 'job')}. What is stored stays.")
        elif queued:
            command = command_line("cancel", *arguments)
            say(f"It still has {count(queued, 'job')} queued. To cancel: {command}")


def _not_watched(tx: Transaction, url: str) -> UsageError:
    if host := watches.covering(tx, url):
        return UsageError(
            f"{url} is watched with all of {host}. To leave it out, add that watch again, "
            f"with its options and --exclude {shlex.quote(project_name(url))}"
        )
    return UsageError(f"{url} is not watched. See: gitiles-ingest watch list")


def _scope(row: dict[str, Any]) -> str:
    excluded = ", ".join(row["options"].get("exclude", ()))
    scope = f" (all repositories{' but ' * bool(excluded)}{excluded})" * row["all_repos"]
    deps = " (with dependencies)" * row["options"].get("deps", False)
    return f"{row['url']}{scope}{deps}"


def _watched(text: str, all_repos: bool) -> tuple[str, bool]:
    """The canonical URL, and whether it is an index, which one that ends in .git never is."""
    match parse_named(text, options.url_of, all_repos=all_repos, allow_files=False):
        case [IndexTarget(url)]:
            return url, True
        case [RepositoryTarget(url)]:
            return url, False
    raise UsageError("A watch takes a repository's URL. To follow one branch, add --ref NAME.")


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else "never"

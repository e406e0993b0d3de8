"""Scheduled crawls."""

from datetime import datetime, timedelta

import click

from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.control import watches
from worker.errors import UsageError
from worker.ledger import leases
from worker.ledger.job import Options
from worker.runtime import services
from worker.targets import IndexTarget, RepositoryTarget, parse_target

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
    schedule = every or _DEFAULT_INTERVAL if cron is None else cron
    with services.connect() as running, running.database.transaction() as tx:
        watches.add(tx, url, Options(refs, since, patches), all_repos=all_repos, schedule=schedule)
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
                row["url"] + " (all repositories)" * row["all_repos"],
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
def remove(url: str) -> None:
    """Stop watching. What is stored stays.

    \b
    Example:
      gitiles-ingest watch remove https://go.googlesource.com/tools
    """
    url, _ = _watched(url, all_repos=True)
    with services.connect() as running, running.database.transaction() as tx:
        if not watches.remove(tx, url):
            raise UsageError(f"{url} is not watched. See: gitiles-ingest watch list")
    print_lines(f"No longer watching {url}")


def _watched(text: str, all_repos: bool) -> tuple[str, bool]:
    """The canonical URL, and whether it is an index, which one that ends in .git never is."""
    match parse_target(text, all_repos=all_repos, allow_files=False):
        case [IndexTarget(url)]:
            return url, True
        case [RepositoryTarget(url)]:
            return url, False
    raise UsageError("A watch takes a repository's URL. To follow one branch, add --ref NAME.")


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}" if time else "never"

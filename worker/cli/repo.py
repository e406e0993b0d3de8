"""Stored repositories."""

from datetime import timedelta

import click
import msgspec
from rich.filesize import decimal

from worker.cli import options
from worker.cli.output import print_json, print_table, say
from worker.query import repositories
from worker.query.reading import reading
from worker.query.repositories import Watch
from worker.runtime import services


@click.group()
def repo() -> None:
    """List, remove or rename stored repositories.

    \b
    Example:
      gitiles-ingest repo list
    """


@repo.command("list")
@options.as_json
def list_(as_json: bool) -> None:
    """Show each repository's commits, refs, last crawl, watch and size. Times are UTC.

    \b
    Example:
      gitiles-ingest repo list
    """
    with services.connect() as running, reading(running.database) as tx:
        found = repositories.listing(tx)
    if as_json:
        return print_json(msgspec.to_builtins(found))
    if not found:
        return say("No repository is stored. Add one: gitiles-ingest ingest URL")
    return print_table(
        ["url", "commits", "refs", "last crawl", "watch", "disk, about"],
        (
            [
                each.url,
                f"{each.commits:,}",
                f"{each.refs:,}",
                f"{each.last_crawled_at:%Y-%m-%d %H:%M:%S}" if each.last_crawled_at else "never",
                _schedule(each.watch) if each.watch else "not watched",
                decimal(each.estimated_bytes),
            ]
            for each in found
        ),
    )


def _schedule(watch: Watch) -> str:
    schedule = watch.cron or f"every {timedelta(seconds=watch.every_seconds or 0)}"
    return f"{schedule}, with {watch.url}" if watch.all_repos else schedule

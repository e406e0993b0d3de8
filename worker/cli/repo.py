"""Stored repositories."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

import click
import msgspec
from rich.filesize import decimal

from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.control import remove as removing
from worker.control import rename as renaming
from worker.control import watches
from worker.errors import NotStoredError, UsageError
from worker.pipeline.queues import wake_workers
from worker.query import repositories
from worker.query.reading import reading
from worker.query.repositories import Watch
from worker.runtime import services
from worker.targets import canonical_repository
from worker.text import command_line, count

_PROGRESS_SECONDS = 5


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
        found, unfinished = repositories.listing(tx), repositories.unfinished_removals(tx)
    if as_json:
        return print_json(msgspec.to_builtins(found))
    if not found:
        return say("No repository is stored. Add one: gitiles-ingest ingest URL")
    for url in unfinished:
        say(removing.how_to_finish(url))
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


@repo.command()
@click.argument("url")
@click.option("--yes", is_flag=True, help="Do not ask. It is needed where there is no terminal.")
def remove(url: str, yes: bool) -> int:
    """Remove a repository's work, watch, refs and failures, and the commits that no other holds.

    Workers may run meanwhile. If it is cut short, run it again.

    \b
    Example:
      gitiles-ingest repo remove https://chromium.googlesource.com/chromium/src
    """
    with services.connect() as running:
        with reading(running.database) as tx:
            url = repositories.url_of(tx, url)
            if (plan := removing.plan(tx, url)) is None:
                raise NotStoredError(f"{url} is not stored. See: gitiles-ingest repo list")
            host_watch = watches.of_host(tx, url)
        say(f"Of {url}, this removes: {_contents(plan)}.")
        if plan.shared_commits:
            say(f"It leaves {count(plan.shared_commits, 'commit')} that other repositories hold.")
        if not (yes or sys.stdin.isatty()):
            raise UsageError("Nothing was removed, since there is no terminal to ask. Add --yes.")
        if not (yes or click.confirm("Remove it?", err=True)):
            say("Nothing was removed.")
            return 1
        try:
            deleted = removing.remove(running.database, url, _progress(plan.commits))
        except KeyboardInterrupt:
            say(f"Interrupted. To go on, run: {command_line('repo', 'remove', url, '--yes')}")
            raise
    print_lines(f"Removed {url}, with {count(deleted, 'commit')}.")
    who = f"The watch of {host_watch}" if host_watch else "A crawl of its whole host"
    say(f"{who} will not bring it back. To allow that again, run: {command_line('ingest', url)}")
    return 0


@repo.command()
@click.argument("old")
@click.argument("new")
def rename(old: str, new: str) -> None:
    """Give a repository that has moved its new URL. If that is stored too, the two become one.

    Its watch, work, refs and history follow, and nothing is fetched again.

    \b
    Example:
      gitiles-ingest repo rename https://old.example.com/tools https://git.example.com/tools
    """
    new = canonical_repository(new)
    with services.connect() as running:
        with reading(running.database) as tx:
            old = repositories.url_of(tx, old)
        merged = renaming.rename(running.database, old, new)
        wake_workers(running.settings, running.database)
    print_lines(f"{old} is now {'one with ' * merged}{new}")
    if merged:
        say(
            "Consumers of its own feed (feed --repo) start again from the beginning. "
            "So must a reader of that feed who keeps the cursor, as with export --repo --after."
        )


def _contents(plan: removing.Plan) -> str:
    parts = [count(plan.commits, "commit"), count(plan.refs, "ref")]
    parts += [
        count(n, noun) for n, noun in ((plan.jobs, "open job"), (plan.failures, "failure")) if n
    ]
    return ", ".join(parts + ["its watch"] * plan.watched)


def _progress(total: int) -> Callable[[int], None]:
    due = time.monotonic() + _PROGRESS_SECONDS

    def report(deleted: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            say(f"{deleted:,} of {total:,} commits")

    return report


def _schedule(watch: Watch) -> str:
    schedule = watch.cron or f"every {timedelta(seconds=watch.every_seconds or 0)}"
    return f"{schedule}, with {watch.url}" if watch.all_repos else schedule

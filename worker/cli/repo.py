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
from worker.questions import resolve
from worker.runtime import services
from worker.sources.git.cache import Cache
from worker.targets import canonical_repository
from worker.text import command_line, count

_PROGRESS_SECONDS = 5

_yes = click.option("--yes", is_flag=True, help="Do not ask. It is needed with no terminal.")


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
@_yes
def remove(url: str, yes: bool) -> int:
    """Remove a repository's work, watch, refs and failures, and the commits that no other holds.

    Workers may run meanwhile. If it is cut short, run it again.

    \b
    Example:
      gitiles-ingest repo remove https://chromium.googlesource.com/chromium/src
    """
    with services.connect() as running:
        with reading(running.database) as tx:
            url = resolve.repository(tx, url)
            if (plan := removing.plan(tx, url)) is None:
                raise NotStoredError(f"{url} is not stored. See: gitiles-ingest repo list")
            host_watch = watches.of_host(tx, url)
        say(f"Of {url}, this removes: {_contents(plan)}.")
        if plan.shared_commits:
            say(f"It leaves {count(plan.shared_commits, 'commit')} that other repositories hold.")
        if not (yes or _is_confirmed("Remove it?", "removed")):
            return 1
        try:
            deleted = removing.remove(running.database, url, _progress(plan.commits))
            Cache(running.settings).drop(url)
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
@_yes
def rename(old: str, new: str, yes: bool) -> int:
    """Give a repository that has moved its new URL.

    Its watch, work, refs and history follow, and nothing is fetched again. If NEW is stored too,
    and they have a commit in common, it says what would be dropped and offers to make them one.

    \b
    Example:
      gitiles-ingest repo rename https://old.example.com/tools https://git.example.com/tools
    """
    new = canonical_repository(new)
    with services.connect() as running:
        with reading(running.database) as tx:
            old = resolve.repository(tx, old)
            losses = renaming.losses(tx, old, new)
        if losses:
            _say_losses(old, new, losses)
            if not (yes or _is_confirmed("Make them one?", "changed")):
                return 1
        merged = renaming.rename(running.database, old, new, merge=yes or bool(losses))
        Cache(running.settings).drop(old)
        wake_workers(running.settings, running.database)
    print_lines(f"{old} is now {'one with ' * merged}{new}")
    return 0


def _say_losses(old: str, new: str, losses: renaming.Losses) -> None:
    say(f"{new} is stored too, so the two would become one. Every commit stays.")
    for name, dropped, kept in losses.refs:
        say(f"This drops {name} of {old}, at {dropped[:10]}. The one at {kept[:10]} stays.")
    if losses.watch:
        say(f"This drops the watch of {old}. The other's stays.")
    say(
        "Consumers of its own feed (feed --repo) start again from the beginning. "
        "So must a reader of that feed who keeps the cursor, as with export --repo --after."
    )


def _is_confirmed(question: str, done: str) -> bool:
    if not sys.stdin.isatty():
        raise UsageError(f"Nothing was {done}, since there is no terminal to ask. Add --yes.")
    if not (confirmed := click.confirm(question, err=True)):
        say(f"Nothing was {done}.")
    return confirmed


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

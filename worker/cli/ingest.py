"""The commands that put work in the ledger."""

import sys
from typing import Any

import click

from worker.cli import arguments, foreground, options
from worker.cli.output import print_lines, say
from worker.control import failures, submit
from worker.errors import UsageError
from worker.ledger import leases
from worker.pipeline.queues import wake_workers
from worker.runtime import services
from worker.text import count

_IDS_ON_A_TERMINAL = 20


@click.command()
@options.targets
@options.timeout
def ingest(timeout: float | None, **given: Any) -> int:
    """Store commits, ranges or whole repositories, and wait for them.

    A TARGET is a Gitiles URL of a commit, a range, a ref's log or a repository; an ID with --repo;
    or a saved Gitiles JSON document, or a folder of them.

    \b
    Examples:
      gitiles-ingest ingest https://go.googlesource.com/example
      gitiles-ingest ingest https://go.googlesource.com/go/+log/go1.22.0..go1.22.1
      gitiles-ingest ingest --repo https://go.googlesource.com/go --from-file ids.txt
    """
    wanted = arguments.read(**given)
    with services.connect(redis=True, create=True) as running:
        outcome = foreground.run(
            running,
            lambda tx, mark: submit.submit(tx, wanted.targets, wanted.options, mark),
            timeout,
        )
    return foreground.report(outcome, wanted.bad_lines)


@click.command()
@options.targets
def enqueue(**given: Any) -> int:
    """Queue targets for running workers, and print their job IDs.

    It takes the same targets as `ingest`.

    \b
    Example:
      git log --format=%H -500 | gitiles-ingest enqueue --repo https://host/repo --from-file -
    """
    wanted = arguments.read(**given)
    with services.connect(start=False) as running:
        with running.database.transaction() as tx:
            ids = submit.submit(tx, wanted.targets, wanted.options)
            served = leases.anyone_serves(tx, "store")  # every job ends there
        wake_workers(running.settings, running.database)
    if len(ids) <= _IDS_ON_A_TERMINAL or not sys.stdout.isatty():
        sys.stdout.writelines(f"{id_}\n" for id_ in ids)
    next_step = (
        "Follow the work with: gitiles-ingest status"
        if served
        else "No worker is running to store them. Run: gitiles-ingest up"
    )
    say(f"Queued {count(len(set(ids)), 'target')}." + f" {next_step}" * bool(ids))
    return int(wanted.bad_lines > 0)


@click.command()
@click.argument("ids", nargs=-1, type=click.IntRange(1, 2**63 - 1), metavar="[ID]...")
@click.option("--all", "every", is_flag=True, help="Every failure.")
@click.option("--no-wait", is_flag=True, help="Leave them to running workers, and return.")
@options.timeout
def retry(ids: tuple[int, ...], every: bool, no_wait: bool, timeout: float | None) -> int:
    """Replay failures, by the IDs that `failures` lists, and wait for them as `ingest` does.

    \b
    Examples:
      gitiles-ingest retry 17 18
      gitiles-ingest retry --all --no-wait
    """
    if bool(ids) == every:
        raise UsageError("Give either IDs from `gitiles-ingest failures`, or --all.")
    with services.connect(redis=not no_wait) as running:
        with running.database.transaction() as tx:
            failed = failures.failed(tx, ids or None)
        if unknown := sorted(set(ids) - set(failed)):
            listed = ", ".join(map(str, unknown))
            say(f"No failure has the ID {listed}. See: gitiles-ingest failures")
        if failed and not no_wait:
            outcome = foreground.run(
                running, lambda tx, mark: failures.requeue(tx, failed, mark), timeout
            )
            return foreground.report(outcome) or int(bool(unknown))
        with running.database.transaction() as tx:
            failures.requeue(tx, failed, None)
        wake_workers(running.settings, running.database)
    print_lines(f"Queued {count(len(failed), 'failure')} again.")
    return int(bool(unknown))


@click.command()
@click.argument("ids", nargs=-1, required=True, type=click.IntRange(1, 2**63 - 1), metavar="ID...")
def forget(ids: tuple[int, ...]) -> int:
    """Take failures off the list without mending them, such as that of a mistyped URL.

    \b
    Example:
      gitiles-ingest forget 17
    """
    with services.connect() as running, running.database.transaction() as tx:
        forgotten = failures.forget(tx, ids)
    print_lines(f"Forgot {count(len(forgotten), 'failure')}.")
    if rest := sorted(set(ids) - set(forgotten)):
        say(
            f"Not forgotten: {', '.join(map(str, rest))}. Give IDs from `gitiles-ingest failures`. "
            "A failed part of a crawl or range stays until it is retried or crawled again."
        )
    return int(bool(rest))

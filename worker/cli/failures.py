"""Listing failures, and forgetting them."""

from dataclasses import asdict

import click

from worker.cli import options
from worker.cli.output import print_json, print_lines, say
from worker.control import failures as control
from worker.query import failures
from worker.query.failures import Failure
from worker.query.reading import STATUS_SECONDS, reading
from worker.runtime import services
from worker.text import count

_SHOWN = 50


@click.command("failures")
@options.as_json
@options.limit("newest", _SHOWN)
def list_failures(as_json: bool, limit: int | None) -> None:
    """List failures with their causes, newest first. One goes once its target is stored.

    \b
    Example:
      gitiles-ingest failures --json | jq -r '.[].target'
    """
    with services.connect() as running, reading(running.database, STATUS_SECONDS) as tx:
        newest = failures.newest(tx, limit)
        total = failures.total(tx)
        ways_out = failures.ways_out(tx, [] if as_json else newest)
    if as_json:
        print_json([asdict(failure) for failure in newest])
        return
    for failure in newest:
        _print_failure(failure)
        if command := ways_out.get(failure.id):
            print_lines(f"  If the target is wrong or gone, no retry will mend it. Run: {command}")
        print_lines("")
    if len(newest) < total:
        say(f"These are the newest {len(newest):,} of {total:,}. See more with --limit or --json.")
    say("Replay them with: gitiles-ingest retry ID... | --all" if total else "Nothing has failed.")


@click.command()
@click.argument("ids", nargs=-1, required=True, type=options.job_id, metavar="ID...")
def forget(ids: tuple[int, ...]) -> int:
    """Take failures off the list without mending them, such as that of a mistyped URL.

    \b
    Example:
      gitiles-ingest forget 17
    """
    with services.connect() as running, running.database.transaction() as tx:
        forgotten = control.forget(tx, ids)
    print_lines(f"Forgot {count(len(forgotten), 'failure')}.")
    if rest := sorted(set(ids) - set(forgotten)):
        say(f"Not forgotten: {', '.join(map(str, rest))}. Give IDs from `gitiles-ingest failures`.")
    return int(bool(rest))


def _print_failure(failure: Failure) -> None:
    print_lines(
        f"{failure.id}  {failure.target}",
        f"  {failure.error}",
        f"  In {failure.stage}, after {count(failure.attempts, 'attempt')}, "
        f"at {failure.time:%Y-%m-%d %H:%M:%S} UTC.",
    )

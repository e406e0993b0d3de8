"""The `feed` command."""

import json
import os
import stat
import sys
import time
from collections.abc import Iterable

import click

from worker.cli.output import say
from worker.db.connection import OUTAGES, describe_outage, wait_for_notice
from worker.db.feed import CHANNEL, mark_read, unread
from worker.errors import PermanentError, UsageError
from worker.runtime import services
from worker.runtime.services import Services

_LONGEST_NAME = 200
_LOOK_SECONDS = 5  # a connection pooler may pass on no notices


def _name(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= _LONGEST_NAME):
        raise ValueError(f"give a name of 1 to {_LONGEST_NAME} printable characters.")
    return text


@click.command()
@click.option(
    "--consumer",
    required=True,
    type=_name,
    metavar="NAME",
    help="Whose place in the feed to resume from. A new name starts at the beginning.",
)
@click.option("--follow", is_flag=True, help="Keep waiting for more.")
def feed(consumer: str, follow: bool) -> None:
    """Print new commits as JSON Lines, each at least once.

    \b
    Example:
      gitiles-ingest feed --consumer indexer --follow >> commits.jsonl
    """
    if sys.stdout is None:
        raise UsageError("Standard output is closed, so the feed would be lost. Redirect it.")
    with services.connect() as running:
        if follow:
            _follow(running, consumer)
        else:
            _catch_up(running, consumer)


def _follow(running: "Services", consumer: str) -> None:
    told = False
    while True:
        try:
            running.servers.revive()
            # Listen before reading, or an entry that comes in between would wake no one.
            with running.database.listen(CHANNEL) as listener:
                while True:
                    _catch_up(running, consumer)
                    told = False
                    wait_for_notice(listener, _LOOK_SECONDS)
        except OUTAGES as error:
            if not told:
                say(f"Waiting. {describe_outage(error)}")
            told = True
            time.sleep(1)


def _catch_up(running: "Services", consumer: str) -> None:
    """No transaction is open while it writes, since a slow reader may block that for days."""
    while True:
        with running.database.transaction() as tx:
            entries = unread(tx, consumer)
        if not entries:
            return
        _write(f"{json.dumps(entry)}\n".encode() for entry in entries)
        with running.database.transaction() as tx:
            mark_read(tx, consumer, entries[-1]["cursor"])


def _write(lines: Iterable[bytes]) -> None:
    """A line a call, so that a kill leaves no half line; and to a file, as far as the disk."""
    output = sys.stdout.fileno()
    try:
        for line in lines:
            while line:
                line = line[os.write(output, line) :]
        if stat.S_ISREG(os.fstat(output).st_mode):
            os.fsync(output)
    except OSError as error:
        raise PermanentError(
            f"Cannot write the feed: {error.strerror}. The next run resumes before these lines."
        ) from None

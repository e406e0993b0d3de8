"""The `feed` command."""

import errno
import fcntl
import json
import os
import select
import stat
import sys
import termios
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import click
import msgspec

from worker.cli import options
from worker.cli.output import say
from worker.db import feed as bookmarks
from worker.db.connection import OUTAGES, Database, describe_outage, wait_for_notice
from worker.errors import PermanentError, UsageError
from worker.query import feed as entries
from worker.query.reading import reading, refusals
from worker.runtime import services
from worker.runtime.services import Services

_BATCH = 1000
_LONGEST_NAME = 200
_PARTING_MILLISECONDS = 50
_LOOK_SECONDS = 5  # a connection pooler may pass on no notices


def _name(text: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= _LONGEST_NAME):
        raise ValueError(f"give a name of 1 to {_LONGEST_NAME} printable characters.")
    return text


@dataclass
class _Reader:
    database: Database
    consumer: str | None
    cursor: int
    repository: str | None
    commits: bool

    def catch_up(self) -> bool:
        """Whether it printed. No transaction is open meanwhile: a slow reader may take days."""
        printed, more = False, True
        while more:
            only = self.find_place()
            with reading(self.database) as tx:
                page = entries.read(
                    tx, self.cursor, _BATCH, repository=self.repository, commits=self.commits
                )
            if page.items:
                lines = (f"{json.dumps(msgspec.to_builtins(e))}\n".encode() for e in page.items)
                _write(lines, confirm=bool(self.consumer))
            if self.consumer and page.next > self.cursor:
                with self.database.transaction() as tx:
                    bookmarks.mark_read(tx, self.consumer, only, page.next)
            self.cursor, printed, more = page.next, printed or bool(page.items), page.more
        return printed

    def find_place(self) -> int | None:
        """Takes up the consumer's cursor, and returns the ID of the repository that it is for."""
        with refusals(), self.database.transaction() as tx:
            only = entries.repository_id(tx, self.repository)
            if self.consumer:
                self.cursor = bookmarks.bookmark(tx, self.consumer, only)
        return only


@click.command()
@click.option(
    "--consumer",
    type=_name,
    metavar="NAME",
    help="Whose place in the feed to resume from. A new name starts at the beginning.",
)
@click.option(
    "--after",
    type=options.cursor,
    metavar="CURSOR",
    help="Start after a cursor that you keep yourself, such as the one that `export` prints.",
)
@options.only_repo
@click.option("--commits", is_flag=True, help="Give each entry its whole commit, with its files.")
@click.option("--follow", is_flag=True, help="Keep waiting for more.")
@click.option(
    "--wait",
    type=options.seconds,
    metavar="SECONDS",
    help="If nothing is new, wait this long for the first news.",
)
def feed(
    consumer: str | None,
    after: int | None,
    repo: str | None,
    commits: bool,
    follow: bool,
    wait: float | None,
) -> None:
    """Print new commits as JSON Lines, each at least once.

    \b
    Examples:
      gitiles-ingest feed --consumer indexer --follow >> commits.jsonl
      gitiles-ingest feed --after 20387 --repo angle/angle --commits --wait 60
    """
    if (consumer is None) == (after is None):
        raise UsageError("Give either --consumer NAME, or --after CURSOR to keep your own place.")
    if follow and wait is not None:
        raise UsageError("Give either --follow or --wait, not both.")
    if sys.stdout is None:
        raise UsageError("Standard output is closed, so the feed would be lost. Redirect it.")
    with services.connect() as running:
        reader = _Reader(running.database, consumer, after or 0, repo, commits)
        if follow:
            reader.find_place()  # what is wrong from the start is no outage to wait out
            _follow(running, reader)
            return
        deadline = time.monotonic() + (wait or 0)
        while not reader.catch_up() and time.monotonic() < deadline:
            time.sleep(entries.POLL_SECONDS)


def _follow(running: Services, reader: _Reader) -> None:
    told = False
    while True:
        try:
            running.servers.revive()
            # Listen before reading, or an entry that comes in between would wake no one.
            with _pausing(running.database) as pause:
                while True:
                    reader.catch_up()
                    told = False
                    pause()
        except OUTAGES as error:
            if not told:
                say(f"Waiting. {describe_outage(error)}")
            told = True
            time.sleep(1)


@contextmanager
def _pausing(database: Database) -> Iterator[Callable[[], None]]:
    with database.transaction() as tx:
        replica = bookmarks.is_read_only(tx)
    if replica:  # which refuses LISTEN
        yield partial(time.sleep, entries.POLL_SECONDS)
        return
    with database.listen(bookmarks.CHANNEL) as listener:
        yield partial(wait_for_notice, listener, _LOOK_SECONDS)


def _write(lines: Iterable[bytes], *, confirm: bool) -> None:
    """A line a call, so that a kill leaves no half line; and to a file, as far as the disk."""
    output = sys.stdout.fileno()
    try:
        for line in lines:
            while line:
                line = line[os.write(output, line) :]
        if stat.S_ISREG(mode := os.fstat(output).st_mode):
            os.fsync(output)
        elif stat.S_ISFIFO(mode) and confirm:
            _wait_until_read(output)
    except OSError as error:
        raise PermanentError(
            f"Cannot write the feed: {error.strerror}. The next run resumes before these lines."
        ) from None


def _wait_until_read(pipe: int) -> None:
    """Raises if the reader leaves lines unread, or leaves right after them, as `head` does."""
    closing = select.poll()
    closing.register(pipe, select.POLLERR)
    unread = True
    while unread:
        unread = any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))
        if closing.poll(1 if unread else _PARTING_MILLISECONDS):
            raise OSError(errno.EPIPE, "its reader has stopped")

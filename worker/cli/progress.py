"""Progress on standard error: a bar on a terminal, else a line now and then."""

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self
from uuid import UUID

from worker.cli.output import say
from worker.db import Transaction
from worker.ledger import submissions

if TYPE_CHECKING:
    from rich.progress import Progress

_BAR_SECONDS = 0.25
_LINE_SECONDS = 5
_TOLD_AT_MOST = 20


class Meter:
    def __init__(self, mark: UUID) -> None:
        self._mark = mark
        self._bar = _bar() if sys.stderr.isatty() else None
        self._period = _BAR_SECONDS if self._bar else _LINE_SECONDS
        self._due = time.monotonic() + self._period
        self._told: set[str] = set()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if self._bar:
            self._stack.enter_context(self._bar)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def update(self, tx: Transaction) -> None:
        if (began := time.monotonic()) < self._due:
            return
        now = submissions.outcome(tx, self._mark)
        # Counting a million jobs is slow, and must not take the time that they need.
        self._due = began + max(self._period, 20 * (time.monotonic() - began))
        for note in now.notes:
            self.tell(note)
        if now.setback:
            self.tell(f"Trying again: {now.setback}")
        done, left, noun = now.new + now.known, now.awaited, "commits"
        if now.awaited_patches and not now.awaited:
            done, left, noun = now.patches, now.awaited_patches, "patches"
        text = f"{done:,} of {done + left:,} {noun}" if done + left else "no commits listed yet"
        text += f", {now.failed:,} failed" * bool(now.failed)
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], completed=done, total=done + left or None, text=text
            )
        else:
            say(text)

    def tell(self, message: str) -> None:
        """Says each thing once."""
        if message not in self._told and len(self._told) < _TOLD_AT_MOST:
            self._told.add(message)
            say(message)


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TextColumn("{task.fields[text]}"), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5)
    bar.add_task("", total=None, text="starting")
    return bar

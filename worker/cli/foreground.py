"""Runs the three stages, through the same queues as a cluster, until a command's work has ended."""

import math
import shlex
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Self
from urllib.parse import quote
from uuid import UUID, uuid4

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from worker import logs
from worker.cli.output import print_lines, say
from worker.control.submit import submit as submit_targets
from worker.db.connection import OUTAGES, Transaction, describe_outage
from worker.ledger.job import Options
from worker.pipeline.scheduler import TICK_SECONDS, Scheduler
from worker.query import submissions, troubles
from worker.query.submissions import SHOWN, Outcome
from worker.runtime.services import Services, connect
from worker.runtime.supervisor import Supervisor
from worker.targets import RangeTarget, Target
from worker.tasks import worker_part
from worker.text import command_line, count, printable

_LOOK_SECONDS = 0.03
_BAR_SECONDS = 0.25
_LINE_SECONDS = 5
_STALLED_SECONDS = 10
_NOTHING_YET = "no commits listed yet"
_TOLD_AT_MOST = 20
_QUERY = "SELECT left(sha, 10) AS sha, subject FROM git.commits ORDER BY committed_at DESC LIMIT 10"


def run(
    services: Services,
    submit: Callable[[Transaction, UUID], object],
    timeout: float | None,
    mark: UUID | None = None,
) -> Outcome:
    """`submit` queues the jobs, under the mark that it is given."""
    logs.configure("error")  # the summary tells of failures
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    mark = mark or uuid4()
    worker = worker_part(services.settings, submission=mark)
    with services.database.transaction() as tx:
        submit(tx, mark)
        has_work = submissions.is_open(tx, mark)
    if has_work:
        services.database.close()  # a fork must not share its connections
        try:
            with Supervisor({"worker": worker}) as supervisor:
                _dispatch(services, supervisor, mark, deadline)
        except KeyboardInterrupt:
            say("Interrupted. The work stays queued: run this again, or `gitiles-ingest up`.")
            _say_how_to_cancel(services, mark)
            raise
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
    with services.database.transaction() as tx:
        return submissions.outcome(tx, mark)


def run_targets(targets: Sequence[Target], options: Options, timeout: float | None) -> Outcome:
    with connect(redis=True, create=True) as services:
        return run(services, lambda tx, mark: submit_targets(tx, targets, options, mark), timeout)


def _say_how_to_cancel(services: Services, mark: UUID) -> None:
    ways = []
    with suppress(*OUTAGES), services.database.transaction() as tx:
        ways = submissions.ways_to_cancel(tx, mark)
    for arguments in ways:
        say(f"To cancel it: {command_line('cancel', *arguments)}")
    if not ways:
        say("To cancel it, see `gitiles-ingest jobs`, and `gitiles-ingest cancel --help`.")


def _dispatch(services: Services, supervisor: Supervisor, mark: UUID, deadline: float) -> None:
    began, next_tick, signals = time.monotonic(), 0.0, []
    # Raised in the middle of a query, Ctrl-C can come out as an outage, and be waited out.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    with Scheduler(services.settings, run_watches=False) as scheduler, Meter(mark) as meter:
        while time.monotonic() < deadline:
            if signals:
                raise KeyboardInterrupt
            try:
                if time.monotonic() >= next_tick:
                    supervisor.revive()
                    services.servers.revive()
                    scheduler.tick()
                    next_tick = time.monotonic() + TICK_SECONDS
                with scheduler.lease.database.statements() as tx:
                    if not submissions.is_open(tx, mark):
                        return
                    meter.update(tx)
                if not scheduler.redis_is_up:
                    meter.tell("Waiting: Redis does not answer. Check that it runs.")
            except OUTAGES as error:
                meter.tell(f"Waiting. {describe_outage(error)}")
                time.sleep(TICK_SECONDS)
            # A short command ends promptly, and a long one leaves the time to its workers.
            time.sleep(min(max(_LOOK_SECONDS, (time.monotonic() - began) / 200), TICK_SECONDS))


class Meter:
    def __init__(self, mark: UUID) -> None:
        self._mark = mark
        self._bar = _bar() if sys.stderr.isatty() else None
        self._period = _BAR_SECONDS if self._bar else _LINE_SECONDS
        self._due = time.monotonic() + self._period
        self._text, self._changed = _NOTHING_YET, time.monotonic()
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
        done, left, noun = now.new + now.known, now.awaited, "commits"
        if now.awaited_patches and not now.awaited:
            done, left, noun = now.patches, now.awaited_patches, "patches"
        if (now.files or now.awaited_files) and not left:
            done, left, noun = now.files, now.awaited_files, "files"
        if now.pins + now.awaited_pins and not left:
            done, left, noun = now.pins, now.awaited_pins, "requests for pins"
        text = f"{done:,} of {done + left:,} {noun}" if left else f"{done:,} {noun} so far"
        text = text if done + left else _NOTHING_YET
        text += f", {now.received / 1e6:,.1f} MB received by Git" * (now.received > 1e5)
        text += f", {now.failed:,} failed" * bool(now.failed)
        if text != self._text:
            self._text, self._changed = text, began
            if not self._bar:
                say(text)
        # Most retries end well at once, and then are worth no word.
        for trouble in troubles.read(tx, self._mark)[:1]:
            cause = printable(trouble.cause.partition(". ")[0].rstrip("."))
            cause += f" ({trouble.host})" * (trouble.host not in cause)
            text += f"; {cause}; {trouble.when}"
            if not self._bar and began - self._changed >= _STALLED_SECONDS:
                self.tell(f"Waiting: {cause}", f"; {trouble.when}")
        if self._bar:
            total = done + left if left else None
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, text=text)

    def tell(self, message: str, detail: str = "") -> None:
        """Says each thing once, however its detail changes."""
        if message not in self._told and len(self._told) < _TOLD_AT_MOST:
            self._told.add(message)
            say(message + detail)


def _bar() -> Progress:
    columns = BarColumn(), TextColumn("{task.fields[text]}", markup=False), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5)
    bar.add_task("", total=None, text="starting")
    return bar


def report(outcome: Outcome, bad_lines: int = 0, targets: Sequence[Target] = ()) -> int:
    """Returns the exit status."""
    counts = [f"{outcome.new - outcome.adopted:,} new"]
    if outcome.adopted:
        counts.append(f"{outcome.adopted:,} already stored for another repository")
    counts += [f"{outcome.known:,} already stored", f"{outcome.failed:,} failed"]
    if outcome.patches:
        counts.append(f"{outcome.patches:,} asked for line counts")
    print_lines(f"Commits: {', '.join(counts)}.")
    if bad_lines:
        print_lines(f"Skipped {count(bad_lines, 'line')} with no target.")
    print_lines(*(f"Note: {note}" for note in outcome.notes[:SHOWN]))
    if len(outcome.notes) > SHOWN:
        print_lines("There are more notes. `gitiles-ingest verify URL` lists incomplete commits.")
    for target, cause in outcome.failures:
        print_lines(f"Failed: {target}", f"  {cause}")
    if outcome.failed:
        print_lines("`gitiles-ingest failures` lists failures, and `retry --all` replays them.")
    if outcome.dead_ends:
        forget = " ".join(map(str, outcome.dead_ends))
        print_lines(f"If a target was wrong, take it off that list: gitiles-ingest forget {forget}")
    print_lines(*outcome.cancelled)
    if outcome.open_jobs:
        print_lines(
            f"Timed out with {count(outcome.open_jobs, 'job')} still queued. "
            "Run this again, or `gitiles-ingest up`, to go on."
        )
        if outcome.last_error:
            print_lines(f"  Last setback: {outcome.last_error}")
    if outcome.new or outcome.known:
        print_lines(f"Try: gitiles-ingest {_next_command(targets)}")
    return int(bool(outcome.failed or outcome.cancelled or outcome.open_jobs or bad_lines))


def _next_command(targets: Sequence[Target]) -> str:
    for target in targets:
        if isinstance(target, RangeTarget):
            revisions = quote(f"{target.old}..{target.new}")
            return shlex.join(["log", f"{target.repository}/+log/{revisions}"])
    return f'sql "{_QUERY}"'

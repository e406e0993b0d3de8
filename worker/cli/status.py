"""The `status` command."""

from dataclasses import asdict

import click
from rich.filesize import decimal

from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table
from worker.control.remove import how_to_finish
from worker.db import messages
from worker.query.health import backlog
from worker.query.health.backlog import STATES, Backlog, Host
from worker.query.reading import STATUS_SECONDS, reading
from worker.query.repositories import database_bytes, unfinished_removals
from worker.runtime import services
from worker.settings import Settings
from worker.sources import ratelimit
from worker.text import count, span


@click.command()
@options.as_json
def status(as_json: bool) -> None:
    """Show what is queued, running, stored and failed, and why work is not moving.

    \b
    Example:
      gitiles-ingest status --json | jq .queued
    """
    with services.connect() as running:
        with reading(running.database, STATUS_SECONDS) as tx:
            work = backlog.read(tx)
            size, removals = database_bytes(tx), unfinished_removals(tx)
        found = backlog.problems(work, _hosts(running.settings))
    if as_json:
        print_json(
            _summary(work) | {"database_bytes": size, "problems": found, "being_removed": removals}
        )
    else:
        _print_backlog(work)
        print_lines(f"The database takes {decimal(size)}.")
        print_lines(*(f"Problem: {problem}" for problem in found))
        print_lines(*(f"Note: {how_to_finish(url)}" for url in removals))
        if work.rederive_due:
            print_lines(f"Note: {messages.DUE}")


def _hosts(settings: Settings) -> list[Host] | None:
    if settings.redis_url is None:  # it is embedded, and starts with the next worker
        return []
    with ratelimit.connect(settings) as client:
        return backlog.read_hosts(client, settings)


def _summary(work: Backlog) -> dict[str, object]:
    return {
        "queued": work.pending,
        "running": work.running,
        "failed": work.failed,
        "commits": work.commits,
        "missing_patches": work.missing_patches,
        "watches": work.watches,
        "rederive_due": work.rederive_due,
        "schedulers": work.processes["scheduler"],
        "oldest_snapshot": asdict(work.oldest_snapshot),
        "stages": {
            stage.name: {
                "workers": stage.workers,
                **{state: stage.jobs[state] for state in STATES},
                "oldest_queued_seconds": stage.oldest_seconds.get("queued"),
            }
            for stage in work.stages
        },
    }


def _print_backlog(work: Backlog) -> None:
    print_lines(
        f"{count(work.commits, 'commit')} stored. "
        f"Jobs: {work.pending:,} to do, {work.running:,} running, {work.failed:,} failed.",
        "",
    )
    print_table(
        ["stage", "workers", *STATES, "oldest queued"],
        (
            [
                stage.name,
                stage.workers,
                *(f"{stage.jobs[state]:,}" for state in STATES),
                span(stage.oldest_seconds["queued"]) if stage.jobs["queued"] else None,
            ]
            for stage in work.stages
        ),
    )
    print_lines("", f"Schedulers: {work.processes['scheduler']}. Watches: {work.watches:,}.")
    if (oldest := work.oldest_snapshot).holder:
        print_lines(f"The oldest snapshot is {span(oldest.seconds)} old: {oldest.holder}.")
    if work.missing_patches:
        print_lines(
            f"Commits whose patch was refused: {work.missing_patches:,}. "
            "`ingest URL --patches` asks again now, and a watch with --patches does in time."
        )
    if work.failed:
        print_lines("For the causes of failures, run: gitiles-ingest failures")

"""The command that leaves its work to running workers."""

import sys
from typing import Any

import click

from worker.cli import options
from worker.cli.ingest import read_targets
from worker.cli.output import say
from worker.control import submit
from worker.ledger import leases
from worker.pipeline.queues import wake_workers
from worker.runtime import services
from worker.text import count

_IDS_ON_A_TERMINAL = 20


@click.command()
@options.targets
def enqueue(**given: Any) -> int:
    """Queue targets for running workers, and print their job IDs.

    It takes the same targets as `ingest`.

    \b
    Example:
      git log --format=%H -500 | gitiles-ingest enqueue --repo https://host/repo --from-file -
    """
    wanted = read_targets(**given)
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

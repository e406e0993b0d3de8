"""The `retry` command. It runs workers, which listing failures need not load."""

import click

from worker.cli import foreground, options
from worker.cli.output import print_lines, say
from worker.control import failures as control
from worker.errors import UsageError
from worker.ledger.failures import among
from worker.pipeline.queues import wake_workers
from worker.runtime import services
from worker.text import count


@click.command()
@click.argument("ids", nargs=-1, type=options.job_id, metavar="[ID]...")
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
            failed = among(tx, ids or None)
        if unknown := sorted(set(ids) - set(failed)):
            listed = ", ".join(map(str, unknown))
            say(f"No failure has the ID {listed}. See: gitiles-ingest failures")
        if failed and not no_wait:
            outcome = foreground.run(
                running, lambda tx, mark: control.retry(tx, failed, mark), timeout
            )
            return foreground.report(outcome) or int(bool(unknown))
        with running.database.transaction() as tx:
            control.retry(tx, failed, None)
        wake_workers(running.settings, running.database)
    print_lines(f"Queued {count(len(failed), 'failure')} again.")
    return int(bool(unknown))

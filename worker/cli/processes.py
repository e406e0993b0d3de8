"""The commands that run until they are stopped."""

import signal
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import NoReturn
from uuid import UUID

import click
import structlog

from worker import logs
from worker.cli import foreground
from worker.errors import ServiceError, UsageError
from worker.ledger.job import STAGES
from worker.pipeline.scheduler import run_scheduler
from worker.runtime import services
from worker.runtime.services import Services
from worker.runtime.supervisor import Supervisor
from worker.tasks import worker_part


@click.command()
@click.option("--queues", default="fetch,parse,store", show_default=True, help="Stages to run.")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Processes. The default is one a core, and more once they wait: at most the cap on "
    "requests in flight for fetch, plus 2 for the rest.",
)
@click.option("--until", "mark", type=click.UUID, hidden=True)  # for `fetch=True` in Python
def worker(queues: str, concurrency: int | None, mark: UUID | None) -> None:
    """Run stages. Any number may run, on any machines, beside at least one scheduler.

    \b
    Example:
      gitiles-ingest worker --queues fetch --concurrency 4
    """
    names = set(queues.lower().replace(",", " ").split())
    if not names or not names.issubset(STAGES):
        raise UsageError(f"--queues takes one or more of {','.join(STAGES)}, not {queues!r}.")
    stages = [stage for stage in STAGES if stage in names]
    logs.configure()
    with services.connect(redis=True) as running:
        if mark:
            foreground.run(running, lambda *_: None, None, mark)
        else:
            supervise(running, {"worker": worker_part(running.settings, stages, concurrency)})


@click.command()
def scheduler() -> None:
    """Start due crawls, and send due or lost work again. Any number may run.

    \b
    Example:
      gitiles-ingest scheduler
    """
    logs.configure()
    with services.connect(redis=True) as running:
        supervise(running, {"scheduler": partial(run_scheduler, running.settings)})


def supervise(running: Services, parts: Mapping[str, Callable[[], None]]) -> NoReturn:
    """Keeps the parts and any embedded servers alive. SIGTERM is an orderly end: status 0."""
    log = structlog.get_logger()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    running.database.close()  # a fork must not share its connections
    with Supervisor(parts) as supervisor:
        log.info("started", parts=list(parts))
        while True:
            time.sleep(0.5)
            supervisor.revive()
            try:
                running.servers.revive()
            except ServiceError as error:
                log.error("outage", error=str(error))

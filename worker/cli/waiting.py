"""Runs the three stages, through the same queues as a cluster, until some work has ended."""

import math
import time
import uuid
from collections.abc import Callable

from worker import logs
from worker.cli.output import say
from worker.cli.progress import Meter
from worker.db import OUTAGES, Transaction, describe_outage
from worker.dispatch import TICK_SECONDS, Dispatcher
from worker.ledger import submissions
from worker.services import Services
from worker.supervisor import Supervisor
from worker.tasks import worker_part

_LOOK_SECONDS = 0.03


def run(
    services: Services, submit: Callable[[Transaction, uuid.UUID], object], timeout: float | None
) -> submissions.Outcome:
    """`submit` queues the jobs, under the mark that it is given."""
    logs.configure("error")  # the summary tells of failures
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    worker, mark = worker_part(services.settings), uuid.uuid4()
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
            raise
    with services.database.transaction() as tx:
        return submissions.outcome(tx, mark)


def _dispatch(services: Services, supervisor: Supervisor, mark: uuid.UUID, deadline: float) -> None:
    next_tick = 0.0
    with Dispatcher(services.settings, run_watches=False) as dispatcher, Meter(mark) as meter:
        while time.monotonic() < deadline:
            try:
                if time.monotonic() >= next_tick:
                    supervisor.revive()
                    services.servers.revive()
                    dispatcher.tick()
                    next_tick = time.monotonic() + TICK_SECONDS
                with dispatcher.lease.database.statements() as tx:
                    if not submissions.is_open(tx, mark):
                        return
                    meter.update(tx)
                if not dispatcher.redis_is_up:
                    meter.tell("Waiting: Redis does not answer. Check that it runs.")
            except OUTAGES as error:
                meter.tell(f"Waiting. {describe_outage(error)}")
                time.sleep(TICK_SECONDS)
            time.sleep(_LOOK_SECONDS)

"""Git history from Gitiles hosts into Postgres. `enqueue` is the whole public API."""

import os
from collections.abc import Iterable

__all__ = ["enqueue"]


def enqueue(targets: Iterable[str | os.PathLike[str]], *, repo: str | None = None) -> list[int]:
    """Queues targets for running workers, and returns a job ID for each, in order.

    A target is what `gitiles-ingest enqueue` takes; a folder gives an ID for each document in it.
    If any is no target, this raises ValueError and queues nothing.
    """
    from worker.control.submit import submit
    from worker.ledger.job import Options
    from worker.pipeline.queues import wake_workers
    from worker.runtime import services
    from worker.targets import parse_target

    texts = [targets] if isinstance(targets, str | os.PathLike) else targets
    parsed = [target for text in texts for target in parse_target(os.fspath(text), repo=repo)]
    with services.connect(start=False) as running:
        with running.database.transaction() as tx:
            ids = submit(tx, parsed, Options())
        wake_workers(running.settings, running.database)
    return ids

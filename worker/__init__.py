"""Git history from Gitiles hosts into Postgres. The names in `__all__` are the whole public API.

with worker.connect() as db:
    for entry in db.log("https://go.googlesource.com/tools", "v0.20.0", "v0.21.0"):
        print(entry.sha, entry.subject)
"""

import os
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from worker.errors import (
    AmbiguousError,
    FetchError,
    IngestError,
    NotStoredError,
    ServiceError,
    UsageError,
)

# Every command imports this package, so the database's libraries load only on first use.
if TYPE_CHECKING:
    from worker.client import (
        Affected,
        Bisection,
        Carried,
        Commit,
        Connection,
        FeedEntry,
        Hit,
        JobStatus,
        LogEntries,
        LogEntry,
        RefStatus,
        RefStatuses,
        Suspects,
    )

__all__ = [
    "Affected",
    "AmbiguousError",
    "Bisection",
    "Carried",
    "Commit",
    "Connection",
    "FeedEntry",
    "FetchError",
    "Hit",
    "IngestError",
    "JobStatus",
    "LogEntries",
    "LogEntry",
    "NotStoredError",
    "RefStatus",
    "RefStatuses",
    "ServiceError",
    "Suspects",
    "UsageError",
    "connect",
    "enqueue",
]


def connect() -> "Connection":
    """Connects to the database that the settings name, or else to the embedded one."""
    connection: Connection = import_module("worker.client").Connection()
    return connection


def enqueue(targets: Iterable[str | os.PathLike[str]], *, repo: str | None = None) -> list[int]:
    """Queues targets for running workers, and returns a job ID for each, in order.

    A target is what `gitiles-ingest enqueue` takes; a folder gives an ID for each document in it.
    If any is no target, this raises ValueError and queues nothing.
    """
    ids: list[int] = import_module("worker.client").enqueue_once(targets, repo)
    return ids


if not TYPE_CHECKING:  # or a type checker would take any name for one of ours

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("worker.client"), name)

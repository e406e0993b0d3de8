"""The jobs that have failed and are not yet mended."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from worker.db.connection import Transaction, id_array
from worker.jobs.kind import KINDS
from worker.ledger.job import Stage
from worker.query import jobs
from worker.text import command_line

_JOBS = """
SELECT id, stage, kind, (SELECT url FROM ingest.repositories r WHERE r.id = repository_id),
       revision, target, attempts, error, finished_at
FROM ingest.jobs
"""
_NEWEST = f"""{_JOBS} WHERE state = 'failed' AND (repository_id = %(repository)s::int) IS NOT FALSE
ORDER BY finished_at DESC, id DESC LIMIT %(limit)s
"""
_THESE = f"{_JOBS} WHERE id = ANY (%(ids)s::bigint[]) ORDER BY id"
_TOTAL = "SELECT count(*) FROM ingest.jobs WHERE state = 'failed'"


@dataclass(frozen=True, slots=True)
class Failure:
    id: int
    stage: Stage
    kind: str
    target: str
    attempts: int
    error: str
    time: datetime


def newest(tx: Transaction, limit: int | None, repository_id: int | None = None) -> list[Failure]:
    return [_failure(*row) for row in tx.rows(_NEWEST, limit=limit, repository=repository_id)]


def read(tx: Transaction, ids: Collection[int]) -> list[Failure]:
    return [_failure(*row) for row in tx.rows(_THESE, ids=id_array(ids))]


def ways_out(tx: Transaction, failures: Collection[Failure]) -> dict[int, str]:
    """For each that no retry will mend, the command that ends it."""
    dead_ends = jobs.dead_ends(tx, [failure.id for failure in failures])
    watched = set(tx.column("SELECT url FROM ingest.watches")) if dead_ends else set()
    return {
        failure.id: command_line("watch", "remove", url)
        if url == failure.target and url in watched
        else command_line("forget", str(failure.id))
        for failure in failures
        if (url := dead_ends.get(failure.id))
    }


def total(tx: Transaction) -> int:
    return int(tx.value(_TOTAL))


def _failure(id_: int, stage: Stage, kind: str, *rest: Any) -> Failure:
    return Failure(id_, stage, kind, KINDS[kind].describe(*rest[:3]), *rest[3:])

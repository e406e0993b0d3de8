"""Whether a job has ended."""

from typing import Literal

from msgspec import Struct

from worker.db.connection import Transaction
from worker.errors import NotStoredError

_STATUS = """
SELECT id, s.state, s.error
FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY AS asked (id), git.job_status(id) s
ORDER BY asked.ordinality
"""


class JobStatus(Struct, frozen=True):
    """A job's state. A pending job's `error` is that of its last attempt."""

    id: int
    state: Literal["pending", "done", "failed"]
    error: str | None


def read(tx: Transaction, ids: list[int]) -> list[JobStatus]:
    rows = tx.rows(_STATUS, ids=ids)
    for id_, state, _ in rows:
        if state is None:
            raise NotStoredError(
                f"No job has the ID {id_}. Give one that `enqueue` returned in the last day."
            )
    return [JobStatus(*row) for row in rows]

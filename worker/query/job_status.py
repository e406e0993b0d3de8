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

_FOLLOW_UPS = """
SELECT j.follows, j.id, s.state, s.error FROM ingest.jobs j, git.job_status(j.id) s
WHERE j.follows = ANY (%(ids)s::bigint[]) AND j.state NOT IN ('replaced', 'cancelled')
ORDER BY j.id
"""


class JobStatus(Struct, frozen=True):
    """A job's state, and the jobs that get its patches or dependencies once it has ended."""

    id: int
    state: Literal["pending", "done", "failed"]
    error: str | None  # of a pending job, that of its last attempt
    follow_ups: list["JobStatus"] = []

    @property
    def deciding(self) -> "JobStatus":
        """Of it and its follow-ups, the first that is pending, or else the first that failed."""
        order = ("pending", "failed", "done")
        return min([self, *self.follow_ups], key=lambda job: order.index(job.state))


def read(tx: Transaction, ids: list[int]) -> list[JobStatus]:
    follow_ups: dict[int, list[JobStatus]] = {}
    for followed, *status in tx.rows(_FOLLOW_UPS, ids=ids):
        follow_ups.setdefault(followed, []).append(JobStatus(*status))
    found = []
    for id_, state, error in tx.rows(_STATUS, ids=ids):
        if state is None:
            raise NotStoredError(
                f"No job has the ID {id_}. Give one that `enqueue` returned in the last day."
            )
        found.append(JobStatus(id_, state, error, follow_ups.get(id_, [])))
    return found

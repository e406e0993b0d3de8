"""Hosts whose requests are being tried again: why, and when next."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from worker.db.connection import Transaction
from worker.text import count, span

# The cause is that of the job which comes due first.
_TROUBLES = """
SELECT DISTINCT ON (host) host, count(*) OVER (PARTITION BY host), error,
       greatest(run_at, now()), greatest(extract(epoch FROM run_at - now()), 0)::float8
FROM ingest.jobs
WHERE error IS NOT NULL AND finished_at IS NULL AND stage = 'fetch' AND state <> 'waiting'
  AND (%(submission)s::uuid IS NULL OR host IN (
      SELECT host FROM ingest.jobs WHERE submission = %(submission)s AND state = 'waiting'
  ) OR submission = %(submission)s)
ORDER BY host, run_at, id
"""


@dataclass(frozen=True)
class Trouble:
    host: str
    jobs: int
    cause: str
    next_try: datetime
    seconds: float  # until then

    @property
    def when(self) -> str:
        clock = f"{self.next_try.astimezone(UTC):%H:%M:%S} UTC"
        return (
            f"next try in {span(self.seconds)}, at {clock}"
            if self.seconds >= 1
            else "trying again now"
        )

    def __str__(self) -> str:
        return f"{self.host} holds up {count(self.jobs, 'job')}; {self.when}. {self.cause}"


def read(tx: Transaction, submission: UUID | None = None) -> list[Trouble]:
    """With a submission, those of its own jobs, and of the hosts on which they wait for others."""
    return [Trouble(*row) for row in tx.rows(_TROUBLES, submission=submission)]

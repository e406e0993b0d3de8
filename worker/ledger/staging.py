"""Bodies between stages. They live in Postgres, so that Redis holds nothing of value.

A process that runs the later stages inline keeps its jobs, and stages nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from worker.db.connection import Transaction, id_array
from worker.ledger import changes
from worker.ledger.job import Job, Stage

_READ = "SELECT job_id, data FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"
_DROP = "DELETE FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"

# Offers a claim's answers, by job, to the later stages of this process. True if they are stored.
RunInline = Callable[[Mapping[int, bytes]], bool]

# Out of `fetch`, a job holds none of its host's slots. A worker that has been started for the
# later stages alone gets work only through the ledger, so nothing is kept while one lives.
_KEEP = """
UPDATE ingest.jobs SET stage = 'parse', size = CASE stage WHEN 'parse' THEN size ELSE 0 END
WHERE id = ANY (%(ids)s::bigint[]) AND worker_id = %(worker)s AND claim = %(claim)s
  AND NOT EXISTS (SELECT FROM ingest.processes
                  WHERE roles && '{parse,store}' AND %(stage)s <> ALL (roles))
"""


def read(tx: Transaction, jobs: Sequence[Job[Any]]) -> dict[int, bytes]:
    """Raises LeaseLostError if a job has been taken away, since its body goes with it."""
    if not (ids := [job.id for job in jobs if job.size]):
        return {}
    bodies = dict(tx.driver.execute(_READ, {"ids": id_array(ids)}, binary=True))
    changes.hold(tx, jobs)
    return bodies


def update(tx: Transaction, jobs: Sequence[Job[Any]], bodies: Mapping[int, bytes]) -> None:
    """A job keeps its old body, unless it has a new one or its size has been set to 0."""
    if spent := [job.id for job in jobs if job.id in bodies or (job.had_body and not job.size)]:
        tx.run(_DROP, ids=id_array(spent))
    if bodies:
        tx.copy("staging", {"job_id": "int8", "data": "bytea"}, bodies.items())


def keep(tx: Transaction, jobs: Sequence[Job[Any]], stage: Stage) -> bool:
    """Moves running jobs from `stage` to `parse`, with nothing new staged. False if it may not."""
    held = {"ids": id_array(job.id for job in jobs), "worker": jobs[0].worker_id}
    return tx.run(_KEEP, **held, claim=jobs[0].claim, stage=stage) == len(jobs)

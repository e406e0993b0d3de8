"""Bodies between stages. They live in Postgres, so that Redis holds nothing of value."""

from collections.abc import Mapping, Sequence
from typing import Any

from worker.db.connection import Transaction, id_array
from worker.ledger import changes
from worker.ledger.job import Job

_READ = "SELECT job_id, data FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"
_DROP = "DELETE FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"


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

"""Bodies between stages. They live in Postgres, so that Redis holds nothing of value."""

from collections.abc import Sequence

from models.jobs import StagedBody
from worker.db.connection import Transaction, id_array
from worker.ledger import changes
from worker.ledger.job import Job

_READ = "SELECT job_id, data FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"
_DROP = "DELETE FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"


def save_with_jobs(tx: Transaction, jobs: Sequence[Job], bodies: dict[int, bytes]) -> None:
    """A job keeps its old body, unless it has a new one or its size has been set to 0."""
    changes.save(tx, jobs)
    drop(tx, [job.id for job in jobs if job.id in bodies or not job.size])
    put(tx, bodies)


def put(tx: Transaction, bodies: dict[int, bytes]) -> None:
    if bodies:
        tx.copy([StagedBody.job_id, StagedBody.data], bodies.items())


def read(tx: Transaction, jobs: Sequence[Job]) -> dict[int, bytes]:
    ids = id_array([job.id for job in jobs])
    return dict(tx.driver.execute(_READ, {"ids": ids}, binary=True).fetchall())


def drop(tx: Transaction, ids: Sequence[int]) -> None:
    if ids:
        tx.run(_DROP, ids=id_array(ids))

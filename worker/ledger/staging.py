"""Bodies between stages. They live in Postgres, so that Redis holds nothing of value."""

from collections.abc import Sequence

from models.jobs import Body
from worker.db import Transaction
from worker.ledger.changes import id_array
from worker.ledger.job import Job

_READ = "SELECT job_id, data FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"
_DROP = "DELETE FROM ingest.staging WHERE job_id = ANY (%(ids)s::bigint[])"


def put(tx: Transaction, bodies: dict[int, bytes]) -> None:
    if bodies:
        tx.copy([Body.job_id, Body.data], bodies.items())


def read(tx: Transaction, jobs: Sequence[Job]) -> dict[int, bytes]:
    ids = id_array([job.id for job in jobs])
    return dict(tx.driver.execute(_READ, {"ids": ids}, binary=True).fetchall())


def drop(tx: Transaction, ids: Sequence[int]) -> None:
    if ids:
        tx.run(_DROP, ids=id_array(ids))

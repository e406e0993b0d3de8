"""Line counts for a page of stored commits at once, which only Git's protocol can give."""

from typing import Any

from worker import formats
from worker.db import patches
from worker.db.connection import Transaction
from worker.db.lookup import Scope
from worker.errors import HostError, IngestError, NotFoundError, PermanentError
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger import changes
from worker.ledger.job import Job, Priority

# Neighbours in history share their blobs.
_NEWEST_FIRST = """
SELECT sha FROM ({}) lacking
ORDER BY (SELECT committed_at FROM ingest.commits WHERE sha = lacking.sha) DESC NULLS LAST, sha
"""


class LineCountsKind(Kind[State, Fetched, Parsed]):
    name, priority, counts = "line counts", Priority.PATCH, "patches"

    def fetch(self, job: Job[State], fetching: Fetching) -> Fetched | None:
        with fetching.database.statements() as tx:
            wanted = patches.lacking(tx, job.wanted or ())
        if not wanted:
            return super().fetch(job, fetching)
        return Fetched(fetching.remote.log(wanted[0], len(wanted), files=True, wanted=wanted))

    def parse(self, job: Job[State], fetched: Fetched) -> Parsed:
        assert fetched.main is not None
        return Parsed([c for c in formats.commits(fetched.main.read()).commits if c.counted])

    def store(self, job: Job[State], parsed: Parsed, batch: Batch) -> None:
        """Whatever it has not brought is asked for commit by commit."""
        left = patches.lacking(batch.tx, job.wanted or ())
        changes.add(batch.tx, [job.child("patch", revision=sha) for sha in left])
        job.commits -= len(left)
        job.finish()

    def recover(self, job: Job[State], error: IngestError) -> bool:
        is_gone = isinstance(error, NotFoundError) and job.retries.misses > 0
        if goes_singly := is_gone or isinstance(error, HostError | PermanentError):
            job.go_to("store")
        return goes_singly

    def is_starting(self, job: Job[State]) -> bool:
        return False

    def covers(self, later: Job[State], failure: Job[State]) -> bool:
        return set(later.wanted or ()).issuperset(failure.wanted or ())

    def is_mended(self, tx: Transaction, failure: Job[State]) -> bool:
        return not patches.lacking(tx, failure.wanted or ())


def add(tx: Transaction, plan: Job[Any], lacking: Scope, size: int) -> int:
    """Returns for how many commits."""
    shas = tx.column(_NEWEST_FIRST.format(lacking.query), **lacking.parameters)
    pages = [shas[start : start + size] for start in range(0, len(shas), size)]
    changes.add(tx, [plan.child(LineCountsKind.name, wanted=p, commits=len(p)) for p in pages])
    return len(shas)

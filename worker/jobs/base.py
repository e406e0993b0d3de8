"""What the stages ask of a kind of job."""

from dataclasses import dataclass

from worker.db.connection import Database
from worker.errors import IngestError
from worker.formats.payloads import Fetched, Parsed
from worker.gitiles.api import Remote
from worker.jobs.batch import Batch
from worker.ledger.job import Job


@dataclass(frozen=True)
class Fetching:
    database: Database
    remote: Remote


class Kind:
    def fetch(self, job: Job, fetching: Fetching) -> Fetched | None:
        """What to parse; or None, having told the job where to go instead."""
        job.go_to("store")
        return None

    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        """Pure: it reads neither the host nor the database."""
        return Parsed()

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        """`parsed.commits` are already written. Tells the job where to go next."""
        job.finish()

    def recover(self, job: Job, error: IngestError) -> bool:
        """True if it has sent the job on by a way around this error. Its body is then dropped."""
        return False

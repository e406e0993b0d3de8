"""One commit, by any revision."""

from worker.db import lookup
from worker.formats.payloads import Fetched, Parsed
from worker.jobs import revisions, sharing
from worker.jobs.base import Fetching, Kind
from worker.jobs.batch import Batch
from worker.ledger.job import Job
from worker.targets import is_full_id, is_id


class CommitKind(Kind):
    def fetch(self, job: Job, fetching: Fetching) -> Fetched | None:
        if is_id(job.revision):
            with fetching.database.statements() as tx:
                full = [job.revision] if is_full_id(job.revision) else []
                row = lookup.stored(tx, job.repository_id, full).get(job.revision)
                held = row if row and row.held else None
                size = 0 if held else sharing.take_turn(tx, job)
            if held and held.whole:
                job.finish()
                return None
            if held and held.has_files:
                return Fetched(raws=[fetching.remote.raw_commit(job.revision)])
            if sharing.share(job, fetching, size):
                return None
        return revisions.fetch(job, fetching.remote, job.revision)

    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        return Parsed([revisions.read(fetched, job.revision)])

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        job.progress.stored = [commit.sha for commit in parsed.commits]
        job.finish()

"""A host or prefix: a crawl of every repository in its index."""

from worker import formats
from worker.db import repositories
from worker.errors import TargetError
from worker.formats.payloads import Fetched, Parsed
from worker.jobs.base import Fetching, Kind
from worker.jobs.batch import Batch
from worker.jobs.crawl import requests
from worker.ledger.job import Job
from worker.targets import child_repository


class IndexKind(Kind):
    def fetch(self, job: Job, fetching: Fetching) -> Fetched:
        return Fetched(fetching.remote.index())

    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        assert fetched.main is not None
        parsed = Parsed()
        for name in formats.index(fetched.main.read()):
            try:
                parsed.names.append(child_repository(job.url, name))
            except TargetError as error:
                parsed.problems.append(str(error))
        return parsed

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        # It does not wait for them, or one slow repository would hold up the next round of all.
        for id_ in repositories.ensure(batch.tx, parsed.names).values():
            requests.request(batch.tx, job.child("crawl", repository_id=id_, parent_id=None))
        if parsed.problems:
            job.fail(f"The rest of the index is crawled, but not this entry: {parsed.problems[0]}")
        elif parsed.names:
            job.finish()
        else:
            job.fail("The index lists no repository. Check the URL, and any credentials.")

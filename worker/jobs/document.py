"""A saved commit document or log page. It enters at the parse stage, with its body."""

from worker import formats
from worker.formats.payloads import Fetched, Parsed
from worker.jobs.base import Kind
from worker.jobs.batch import Batch
from worker.ledger.job import Job
from worker.text import count


class DocumentKind(Kind):
    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        assert fetched.main is not None
        found = formats.commits(fetched.main.read())
        return Parsed(found.commits, found.problems)

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        job.progress.stored = [commit.sha for commit in parsed.commits]
        job.commits = len(parsed.commits)
        if parsed.problems:
            unread = count(len(parsed.problems), "commit")
            job.fail(f"{unread} could not be read; the rest are stored. {parsed.problems[0]}")
        else:
            job.finish()

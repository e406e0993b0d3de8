"""Jobs in memory, for the steps that need no database."""

from worker.jobs.kind import KINDS
from worker.ledger.job import Job


def job_of(kind: str, progress: dict | None = None, **fields) -> Job:
    state = KINDS[kind].state(**progress or {})
    given = {"id": 7, "repository_id": 1, "host": "example.org", "priority": 0} | fields
    return Job(kind=kind, progress=state, repository="https://example.org/repo", **given)

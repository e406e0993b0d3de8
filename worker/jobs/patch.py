"""Patches: one job decides which commits need one, and one for each commit fetches it."""

from worker import formats
from worker.db import patches
from worker.db.connection import as_array
from worker.errors import (
    GarbledError,
    HostError,
    IngestError,
    NotFoundError,
    PermanentError,
    TooSlowError,
)
from worker.formats.payloads import Fetched, Parsed
from worker.jobs import revisions
from worker.jobs.base import Fetching, Kind
from worker.jobs.batch import Batch
from worker.jobs.crawl import refs
from worker.ledger.job import ATTEMPTS, OPEN, Job, Priority
from worker.targets import is_full_id
from worker.text import brief

_SOURCE = """
SELECT kind, revision, progress -> 'stored', progress ->> 'tip' FROM ingest.jobs WHERE id = %(id)s
"""

_QUEUE = f"""
INSERT INTO ingest.jobs (kind, repository_id, host, revision, priority, parent_id, submission)
SELECT 'patch', %(repository)s, %(host)s, c.sha, {Priority.PATCH}, %(job)s, %(submission)s
FROM ({{}}) scope, LATERAL (SELECT * FROM ingest.commits WHERE {{}} OFFSET 0) c
WHERE (c.patch IS NULL OR (c.patch = 'refused' AND %(again)s))
  AND (c.files_known OR cardinality(c.parents) > 1)
  AND (extract(epoch FROM c.committed_at) < %(since)s) IS NOT TRUE
  AND (SELECT true FROM ingest.jobs
       WHERE {OPEN} AND repository_id = %(repository)s AND kind = 'patch' AND revision = c.sha
         AND (%(submission)s::uuid IS NULL OR submission = %(submission)s) LIMIT 1) IS NULL
"""

_NAMED = "SELECT DISTINCT unnest(%(shas)s::text[]) AS sha"
_BY_SHA = "sha = scope.sha"
_QUEUE_NAMED = _QUEUE.format(_NAMED, _BY_SHA)
_QUEUE_RANGE = _QUEUE.format(
    """SELECT sha FROM ingest.range_commits WHERE job_id = %(source)s
       UNION SELECT old_sha FROM ingest.ranges WHERE job_id = %(source)s""",
    _BY_SHA,
)
_QUEUE_BELOW = _QUEUE.format(
    """WITH RECURSIVE below (sha) AS (
           SELECT unnest(%(shas)s::text[]) COLLATE "C"
           UNION SELECT unnest((SELECT parents FROM ingest.commits c WHERE c.sha = below.sha))
           FROM below)
       TABLE below""",
    _BY_SHA,
)
_QUEUE_ALL = _QUEUE.format(
    "SELECT commit_id FROM ingest.repository_commits WHERE repository_id = %(repository)s",
    "id = scope.commit_id",
)

_ATTEMPTS = 3
_UNATTENDED_ATTEMPTS = ATTEMPTS - 1  # about four minutes
_MAY_PASS = GarbledError | HostError | NotFoundError | TooSlowError


class PatchPlanKind(Kind):
    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        for kind, revision, stored, tip in batch.tx.rows(_SOURCE, id=job.progress.follows):
            query, shas = _QUEUE_NAMED, stored or []
            if kind == "commit" and not stored:  # it shared a page, or was held already
                shas = [revision] if is_full_id(revision) else []
            elif kind == "range":
                query = _QUEUE_RANGE
            elif kind == "crawl" and (job.revision or job.options.refs):
                covered, known = refs.coverage(job) or (), refs.known(batch.tx, job.repository_id)
                tips = [ref.sha for name, ref in known.items() if name in covered]
                query, shas = _QUEUE_BELOW, [*tips, tip] if tip else tips
            elif kind == "crawl":
                query = _QUEUE_ALL
            batch.tx.run(
                query,
                repository=job.repository_id,
                host=job.host,
                job=job.id,
                submission=job.submission,
                source=job.progress.follows,
                since=job.options.since,
                shas=as_array(shas),
                # A person may have mended the cause of a refusal; a watch would ask for ever.
                again=kind == "commit" or job.submission is not None,
            )
        job.finish()


class PatchKind(Kind):
    def fetch(self, job: Job, fetching: Fetching) -> Fetched | None:
        with fetching.database.statements() as tx:
            expected = patches.awaited_paths(tx, job.revision)
        if expected is None:
            job.finish()
            return None
        job.progress.paths = expected
        try:
            return Fetched(fetching.remote.patch(job.revision))
        except HostError as error:
            raise revisions.blame(fetching.remote, error) from None

    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        assert fetched.main is not None
        files = formats.patch(fetched.main.read())
        # Cut between two files, it is still a well-formed patch.
        if patches.count_paths(files) < job.progress.paths:
            raise GarbledError("The patch lacks some of the commit's files: it is cut off.")
        return Parsed(patch=files)

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        if parsed.patch is None:
            patches.record_refusal(batch.tx, job.revision)
        else:
            patches.record(batch.tx, job.revision, parsed.patch, batch.news)
        job.finish()

    def recover(self, job: Job, error: IngestError) -> bool:
        # A watch never asks again, so a few seconds of error pages must not count as a refusal.
        unattended = job.submission is None and isinstance(error, GarbledError)
        allowed = _UNATTENDED_ATTEMPTS if unattended else _ATTEMPTS
        stubborn = isinstance(error, _MAY_PASS) and job.attempts >= allowed
        if not (stubborn or isinstance(error, PermanentError)):
            return False
        job.note = brief(f"Commit {job.revision} has no line counts. {error}")
        job.go_to("store")
        return True

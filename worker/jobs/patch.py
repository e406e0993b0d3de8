"""Patches: one job decides which commits need one, and one for each commit fetches it.

By Git's protocol, new commits come with their counts, and stored ones get theirs by the page.
"""

from worker import formats
from worker.db import patches, sources
from worker.db.connection import Transaction
from worker.db.lookup import Scope
from worker.db.patch_plans import PatchPlan
from worker.errors import (
    ContentTooLargeError,
    GarbledError,
    HostError,
    IngestError,
    NotFoundError,
    PermanentError,
    RedirectLoopError,
    TooSlowError,
)
from worker.jobs import line_counts, revisions
from worker.jobs.batch import Batch
from worker.jobs.crawl import refs
from worker.jobs.kind import KINDS, Fetched, Fetching, Kind, Parsed, State, followed
from worker.ledger import changes
from worker.ledger.job import ATTEMPTS, OPEN, Job, NewJob, Priority
from worker.records import PatchedFile
from worker.targets import is_id
from worker.text import brief, span

# OFFSET 0 keeps a probe for each commit, where a join would read them all.
_LACKING = f"""
SELECT c.sha FROM ({{}}) scope,
    LATERAL (SELECT sha, patch, patch_due_at, ingest.has_files(c), committed_at
             FROM ingest.commits c WHERE sha = scope.sha OFFSET 0) c
WHERE (c.patch IS NULL OR c.patch = 'refused' AND (%(again)s OR (patch_due_at > now()) IS NOT TRUE))
  AND c.has_files
  AND (extract(epoch FROM c.committed_at) < %(since)s) IS NOT TRUE
  AND (SELECT true FROM ingest.jobs
       WHERE {OPEN} AND repository_id = %(repository)s AND kind = %(kind)s AND revision = c.sha
         AND (%(submission)s::uuid IS NULL OR submission = %(submission)s) LIMIT 1) IS NULL
"""
_ATTEMPTS = 3
_LONG_SECONDS = 60
_FIRST_DELAY = 300  # after a refusal, in units of the first retry's delay; it grows to a week
_UNATTENDED_ATTEMPTS = ATTEMPTS - 1  # about four minutes
_MAY_PASS = GarbledError | HostError | NotFoundError | RedirectLoopError | TooSlowError


class PlanState(State):
    started: bool = False  # jobs for a crawl's patches, which it now waits for


class PatchState(State):
    paths: int = 0  # that a whole patch names
    too_large: bool = False


class ParsedPatch(Parsed):
    patch: list[PatchedFile] | None = None


class PatchPlanKind(Kind[PlanState, Fetched, Parsed]):
    name, state, priority = "patches", PlanState, Priority.PATCH

    def follow(self, job: NewJob) -> bool:
        return job.options.patches

    def store(self, job: Job[PlanState], parsed: Parsed, batch: Batch) -> None:
        tx = batch.tx
        if job.progress.started:
            PatchPlan(tx, job.repository_id, job.id).finish()
            return job.finish()
        target = followed(tx, job)
        kind = None if sources.is_by_git(tx, job.repository_id) else PatchKind.name
        if not KINDS[target.kind].refreshes_repository:
            _add_lacking(batch, job, KINDS[target.kind].scope(tx, target), kind)
            return job.finish()
        plan, options = PatchPlan(tx, job.repository_id, job.id), job.options
        asked, tips = (job.revision, options.refs, options.since), refs.tips(tx, target)
        scope = plan.open(asked, tips, alone=job.submission is not None)
        job.progress.started = _add_lacking(batch, job, scope, kind) > 0
        plan.record(kind, options.since, started=job.progress.started)
        return job.wait("store") if job.progress.started else job.finish()

    def restart(self, tx: Transaction, job: Job[PlanState]) -> None:
        job.stage, job.progress = "fetch", PlanState()

    def covers(self, later: Job[PlanState], failure: Job[PlanState]) -> bool:
        return later.options == failure.options and super().covers(later, failure)


class PatchKind(Kind[PatchState, Fetched, ParsedPatch]):
    name, state, parsed = "patch", PatchState, ParsedPatch
    one_commit, counts = True, "patches"

    def fetch(self, job: Job[PatchState], fetching: Fetching) -> Fetched | None:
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

    def parse(self, job: Job[PatchState], fetched: Fetched) -> ParsedPatch:
        assert fetched.main is not None
        files = formats.patch(fetched.main.read())
        # Cut between two files, it is still a well-formed patch.
        if patches.count_paths(files) < job.progress.paths:
            raise GarbledError("The patch lacks some of the commit's files: it is cut off.")
        return ParsedPatch(patch=files)

    def store(self, job: Job[PatchState], parsed: ParsedPatch, batch: Batch) -> None:
        if parsed.patch is None:
            delay = None if job.progress.too_large else _FIRST_DELAY * batch.settings.retry_seconds
            patches.record_refusal(batch.tx, job.revision, delay)
        else:
            patches.record(batch.tx, job.revision, parsed.patch, batch.news)
        job.finish()

    def recover(self, job: Job[PatchState], error: IngestError) -> bool:
        # A few seconds of error pages must not count as a refusal.
        unattended = job.submission is None and isinstance(error, GarbledError)
        allowed = _UNATTENDED_ATTEMPTS if unattended else _ATTEMPTS
        stubborn = isinstance(error, _MAY_PASS) and job.tries_with(error) >= allowed
        if not (stubborn or isinstance(error, PermanentError)):
            return False
        job.progress.too_large = isinstance(error, ContentTooLargeError)
        job.note = brief(f"Commit {job.revision} has no line counts. {error}")
        job.go_to("store")
        return True


def _add_lacking(batch: Batch, job: Job[PlanState], scope: Scope, kind: str | None) -> int:
    """A job of that kind for each commit; with None, pages."""
    parameters = scope.parameters | {
        "kind": kind,
        "repository": job.repository_id,
        "submission": job.submission,
        "since": job.options.since,
        # A person may have mended the cause of a refusal. A watch waits until it is due.
        "again": is_id(job.revision) or job.submission is not None,
    }
    lacking = Scope(_LACKING.format(scope.query), parameters)
    if kind is None:
        return line_counts.add(batch.tx, job, lacking, batch.settings.page_size)
    number, rate = (
        changes.add_for_each(batch.tx, job.child(kind), lacking),
        batch.settings.rate_for(job.host),
    )
    if rate and number / rate > _LONG_SECONDS and not job.via_forced:
        job.note = (
            f"Gitiles gives line counts at a request a commit: {span(number / rate)} for these "
            f"{number:,}. If {job.host} serves Git too, --via git is much quicker."
        )
    return number

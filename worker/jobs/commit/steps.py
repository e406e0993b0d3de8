"""Fetching and storing one commit, unless another job brings it first."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from worker.db import lookup
from worker.db.connection import Transaction, as_array
from worker.db.lookup import Scope
from worker.jobs import revisions
from worker.jobs.batch import Batch
from worker.jobs.commit import sharing
from worker.jobs.commit.sharing import CommitState
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, add_targets
from worker.ledger import changes
from worker.ledger.job import LIVE, OPEN, Job, NewJob, Priority
from worker.targets import CommitTarget, is_full_id, is_id

_IDLE = f"""
FROM ingest.jobs WHERE {OPEN} AND repository_id = %(repository)s AND kind = 'commit'
  AND {LIVE} AND state <> 'running' AND stage = 'fetch'
"""
_ANY_IDLE = f"SELECT true {_IDLE} LIMIT 1"
# A job that is locked is skipped: when its turn comes it will find the commit, and ask for nothing.
_SERVED = f"""
SELECT job.id, stored.sha, (SELECT ingest.is_whole(c) FROM ingest.commits c WHERE sha = stored.sha)
FROM unnest(%(shas)s::text[]) stored (sha),
LATERAL (SELECT id {_IDLE} AND revision = stored.sha FOR UPDATE SKIP LOCKED) job
"""
_IS_HELD = "SELECT ingest.holds_whole(%(repository)s, %(revision)s)"


class CommitKind(Kind[CommitState, Fetched, Parsed]):
    name, state, targets = "commit", CommitState, (CommitTarget,)
    priority = Priority.URGENT
    batched = one_commit = waits_for_replicas = True

    def submit(self, tx: Transaction, jobs: Mapping[CommitTarget, NewJob]) -> list[int]:
        by_repository: defaultdict[int, dict[str, NewJob]] = defaultdict(dict)
        for target, job in jobs.items():
            job.revision, job.commits, job.options = target.revision, 1, job.options.for_commits()
            if is_full_id(job.revision):
                by_repository[job.repository_id][job.revision] = job
        for repository_id, by_sha in by_repository.items():
            for sha, row in lookup.stored(tx, repository_id, by_sha).items():
                if row.held and row.whole:
                    by_sha[sha].state = "done"
        return add_targets(tx, list(jobs.values()))

    def fetch(self, job: Job[CommitState], fetching: Fetching) -> Fetched | None:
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
            if size and sharing.share(job, fetching, size):
                return None
        return revisions.fetch(job, fetching.remote, job.revision)

    def parse(self, job: Job[CommitState], fetched: Fetched) -> Parsed:
        return Parsed([revisions.read(fetched, job.revision)])

    def store(self, job: Job[CommitState], parsed: Parsed, batch: Batch) -> None:
        job.progress.stored = [commit.sha for commit in parsed.commits]
        job.finish()

    def scope(self, tx: Transaction, job: Job[CommitState]) -> Scope:
        # With nothing stored by itself, it shared a page, or was held already.
        return Scope.of(job.progress.stored or [job.revision] * is_full_id(job.revision))

    def is_mended(self, tx: Transaction, failure: Job[CommitState]) -> bool:
        return bool(tx.value(_IS_HELD, repository=failure.repository_id, revision=failure.revision))

    def on_stored(
        self, tx: Transaction, repository_id: int, shas: Collection[str], new: Collection[str]
    ) -> None:
        if tx.value(_ANY_IDLE, repository=repository_id):
            served = tx.rows(_SERVED, repository=repository_id, shas=as_array(shas))
            changes.credit(tx, [id_ for id_, sha, _ in served if sha in new])
            changes.end(tx, [id_ for id_, _, whole in served if whole], "done")

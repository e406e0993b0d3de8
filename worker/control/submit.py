"""Turns targets into jobs, inside the caller's transaction."""

from collections.abc import Sequence
from functools import cache
from uuid import UUID

from worker.db import exclusions, repositories, sources
from worker.db.connection import Transaction
from worker.jobs.kind import KINDS
from worker.ledger import changes
from worker.ledger.job import NO_REPOSITORY, NewJob, Options, Priority
from worker.targets import IndexTarget, RepositoryTarget, Target, host_of

FEW = 100  # commits that go ahead of backfills
_CHUNK = 5000


def submit(
    tx: Transaction, targets: Sequence[Target], options: Options, submission: UUID | None = None
) -> list[int]:
    """A job ID for each target, in order. `submission` marks jobs that a command waits for."""
    distinct = list(dict.fromkeys(targets))
    urls = {getattr(target, "repository", None) or "" for target in distinct} - {""}
    repository_ids, host = repositories.ensure(tx, urls), cache(host_of)
    exclusions.forget(tx, [t.repository for t in distinct if isinstance(t, RepositoryTarget)])
    sources.force(tx, repository_ids.values(), options.via)
    for_repositories = options.for_repositories()

    def new_job(target: Target, kind: str, priority: Priority) -> NewJob:
        url = target.url if isinstance(target, IndexTarget) else target.repository or ""
        return NewJob(
            kind=kind,
            repository_id=NO_REPOSITORY
            if isinstance(target, IndexTarget) or not url
            else repository_ids[url],
            host=host(url),
            priority=Priority.BULK
            if priority == Priority.URGENT and len(distinct) > FEW
            else priority,
            options=options if isinstance(target, IndexTarget) else for_repositories,
            background=submission is None,
            submission=submission,
        )

    ids: dict[Target, int] = {}
    for kind in KINDS.values():
        own = [target for target in distinct if isinstance(target, kind.targets)]
        for start in range(0, len(own), _CHUNK):
            jobs = {t: new_job(t, kind.name, kind.priority) for t in own[start : start + _CHUNK]}
            ids.update(zip(jobs, kind.submit(tx, jobs), strict=True))
    changes.notify_scheduler(tx)
    return [ids[target] for target in targets]

"""Turns targets into jobs, inside the caller's transaction."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from uuid import UUID

from worker.db import lookup, repositories
from worker.db.connection import Transaction
from worker.errors import IngestError
from worker.formats import payloads
from worker.jobs.crawl import requests
from worker.ledger import changes, staging
from worker.ledger.job import NO_REPOSITORY, NewJob, Options, Priority
from worker.targets import (
    CommitTarget,
    DocumentTarget,
    HistoryTarget,
    IndexTarget,
    RangeTarget,
    Target,
    host_of,
    is_full_id,
    read_document,
)
from worker.text import brief

CHANNEL = "gitiles_ingest_jobs"
FEW = 100  # commits that go ahead of backfills
_CHUNK = 5000
_NOT_A_REF_NAME = re.compile(r"HEAD|[0-9a-f]{7,40}|.*[~^*?\[].*")


def submit(
    tx: Transaction, targets: Sequence[Target], options: Options, submission: UUID | None = None
) -> list[int]:
    """A job ID for each target, in order. `submission` marks jobs that a command waits for."""
    distinct = list(dict.fromkeys(targets))
    urls = {getattr(target, "repository", None) or "" for target in distinct} - {""}
    maker = _Maker(repositories.ensure(tx, urls), options, submission, few=len(distinct) <= FEW)
    ids: dict[Target, int] = {}
    for chunk in _chunks([t for t in distinct if isinstance(t, CommitTarget)]):
        jobs = [maker.job(target) for target in chunk]
        _finish_those_held(tx, jobs)
        ids.update(zip(chunk, changes.add_targets(tx, jobs), strict=True))
    for target in distinct:
        if isinstance(target, DocumentTarget):
            ids[target] = _add_document(tx, maker.job(target), target)
        elif not isinstance(target, CommitTarget):
            job = maker.job(target)
            crawl = job.kind == "crawl"
            ids[target] = requests.request(tx, job) if crawl else changes.add_targets(tx, [job])[0]
    wake_scheduler(tx)
    return [ids[target] for target in targets]


def wake_scheduler(tx: Transaction) -> None:
    tx.run(f"NOTIFY {CHANNEL}")


def document_body(target: DocumentTarget) -> bytes:
    return payloads.pack_fetched(payloads.Fetched(payloads.compressed(read_document(target.path))))


class _Maker:
    def __init__(
        self, ids: dict[str, int], options: Options, submission: UUID | None, *, few: bool
    ) -> None:
        self._ids = ids
        self._options = options
        self._narrow = Options(patches=options.patches)  # --ref and --since are for crawls
        self._submission = submission
        self._commit_priority = Priority.URGENT if few else Priority.BULK
        self._host = cache(host_of)

    def job(self, target: Target) -> NewJob:
        url = target.url if isinstance(target, IndexTarget) else target.repository or ""
        job = NewJob(
            kind="crawl",
            repository_id=self._ids.get(url, NO_REPOSITORY),
            host=self._host(url),
            priority=Priority.CRAWL,
            options=self._options,
            patient=self._submission is None,
            submission=self._submission,
        )
        match target:
            case CommitTarget():
                job.kind, job.revision, job.commits = "commit", target.revision, 1
                job.priority, job.options = self._commit_priority, self._narrow
            case DocumentTarget():
                job.kind, job.stage, job.target = (
                    "document",
                    "parse",
                    brief(str(target.path.absolute())),
                )
                job.priority, job.commits = self._commit_priority, 1
                job.options = self._narrow if url else Options()
            case RangeTarget():
                job.kind, job.revision = "range", f"{target.old}..{target.new}"
                job.options = self._narrow
            case HistoryTarget():
                refs = () if _NOT_A_REF_NAME.fullmatch(target.revision) else (target.revision,)
                job.revision = target.revision
                job.options = Options(refs, self._options.since, self._options.patches)
            case IndexTarget():
                job.kind, job.target, job.repository_id = "index", url, NO_REPOSITORY
        return job


def _chunks(targets: list[CommitTarget]) -> Iterator[list[CommitTarget]]:
    return (targets[start : start + _CHUNK] for start in range(0, len(targets), _CHUNK))


def _finish_those_held(tx: Transaction, jobs: Sequence[NewJob]) -> None:
    by_repository: defaultdict[int, dict[str, NewJob]] = defaultdict(dict)
    for job in jobs:
        if is_full_id(job.revision):
            by_repository[job.repository_id][job.revision] = job
    for repository_id, by_sha in by_repository.items():
        for sha, row in lookup.stored(tx, repository_id, by_sha).items():
            if row.held and row.whole:
                by_sha[sha].state = "done"


def _add_document(tx: Transaction, job: NewJob, target: DocumentTarget) -> int:
    try:
        body = document_body(target)
    except IngestError as error:
        (id_,) = changes.add(tx, [job])
        changes.fail_unclaimed(tx, id_, str(error))
        return id_
    job.size = len(body)
    (id_,) = changes.add_targets(tx, [job])
    staging.put(tx, {id_: body})
    return id_

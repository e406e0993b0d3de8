"""The default branch's `.mailmap`, which is fetched only when it has changed.

Stored history usually tells its blob ID. Where a merge or a gap hides that, the root tree does.
The job is its crawl's child, and crawls take turns, so a repository has one at a time.
"""

from typing import Any

from worker import limits
from worker.db import mailmaps
from worker.db.connection import Transaction
from worker.db.mailmaps import PATH, Source
from worker.errors import IngestError, NotFoundError, PermanentError
from worker.formats import mailmap, trees
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger import changes
from worker.ledger.job import Job
from worker.records import MailmapEntry
from worker.text import brief

_ATTEMPTS = 3  # few, since the repository's next crawl waits for them


class MailmapState(State):
    blob_id: str | None = None  # to fetch; until it is known, the tree is
    problem: str | None = None
    refused: bool = False  # the problem is not one that passes


class ParsedMailmap(Parsed):
    blob_id: str | None = None
    entries: list[MailmapEntry] | None = None


class MailmapKind(Kind[MailmapState, Fetched, ParsedMailmap]):
    name, state, parsed = "mailmap", MailmapState, ParsedMailmap
    reports_refusals = True

    def on_crawled(self, job: Job[Any], default_tip: str, batch: Batch) -> None:
        old = mailmaps.source(batch.tx, job.repository_id)
        # A person may have mended the cause of a refusal; a watch would ask for ever.
        if old.tip == default_tip and not (old.problem and job.submission):
            return
        new = mailmaps.deduce(batch.tx, job.repository_id, default_tip, old)
        if not (new and _settle(batch.tx, job.repository_id, new)):
            progress = MailmapState(new.blob_id if new else None)
            changes.add(batch.tx, [job.child(self.name, revision=default_tip, progress=progress)])

    def fetch(self, job: Job[MailmapState], fetching: Fetching) -> Fetched:
        if job.progress.blob_id:
            return Fetched(fetching.remote.file(job.revision, PATH, limits.MAILMAP_BYTES))
        return Fetched(fetching.remote.tree(job.revision, recursive=False))

    def parse(self, job: Job[MailmapState], fetched: Fetched) -> ParsedMailmap:
        assert fetched.main is not None
        body = fetched.main.read()
        if blob_id := job.progress.blob_id:
            return ParsedMailmap(blob_id=blob_id, entries=mailmap.from_host(body, blob_id))
        files = {entry.name: entry.id for entry in trees.entries(body) if entry.type == "blob"}
        return ParsedMailmap(blob_id=files.get(PATH))

    def store(self, job: Job[MailmapState], parsed: ParsedMailmap, batch: Batch) -> None:
        tx, progress = batch.tx, job.progress
        if progress.problem:
            tip = job.revision if progress.refused else None
            kept = mailmaps.source(tx, job.repository_id).blob_id
            mailmaps.set_source(tx, job.repository_id, Source(tip, kept, progress.problem))
        elif not _settle(
            tx, job.repository_id, Source(job.revision, parsed.blob_id), parsed.entries
        ):
            progress.blob_id = parsed.blob_id
            job.made_progress()
            return job.go_to("fetch")
        return job.finish()

    def recover(self, job: Job[MailmapState], error: IngestError) -> bool:
        """The commits are stored, so a mailmap that cannot be read is a note, not a failure."""
        tried = job.tries_with(error)
        if job.progress.problem or (tried < _ATTEMPTS and not isinstance(error, PermanentError)):
            return False
        job.progress.refused = isinstance(error, PermanentError | NotFoundError)
        job.progress.problem = job.note = brief(
            f"Could not read the {PATH} of {job.url}, so its people may be out of date. {error}"
        )
        job.go_to("store")
        return True

    def restart(self, tx: Transaction, job: Job[MailmapState]) -> None:
        job.stage, job.size, job.progress = "fetch", 0, MailmapState()

    def covers(self, later: Job[MailmapState], failure: Job[MailmapState]) -> bool:
        return True

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"{repository}/+/{revision}/{PATH}"


def _settle(
    tx: Transaction, repository_id: int, new: Source, entries: list[MailmapEntry] | None = None
) -> bool:
    """False if the file has yet to be fetched."""
    if new.blob_id is None or new.blob_id != mailmaps.source(tx, repository_id).blob_id:
        if new.blob_id and entries is None:
            return False
        mailmaps.replace(tx, repository_id, entries or [])
    mailmaps.set_source(tx, repository_id, new)
    return True

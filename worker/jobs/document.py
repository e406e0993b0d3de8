"""A saved commit document or log page. It enters at the parse stage, with its body."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from worker import formats
from worker.db.connection import Transaction
from worker.db.lookup import Scope
from worker.errors import IngestError
from worker.formats.answers import compressed
from worker.jobs import endings
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Kind, Parsed, State, add_targets, typed
from worker.ledger import changes, staging
from worker.ledger.job import Job, NewJob, Options, Priority
from worker.targets import DocumentTarget, read_document
from worker.text import brief, count


class DocumentState(State):
    stored: list[str] = []


class ParsedDocument(Parsed):
    problems: list[str] = []


class DocumentKind(Kind[DocumentState, Fetched, ParsedDocument]):
    name, state, parsed, targets = "document", DocumentState, ParsedDocument, (DocumentTarget,)
    priority = Priority.URGENT
    batched, refetchable = True, False

    def submit(self, tx: Transaction, jobs: Mapping[DocumentTarget, NewJob]) -> list[int]:
        for target, new in jobs.items():
            new.target, new.stage, new.commits = brief(str(target.path.absolute())), "parse", 1
            new.options = new.options.for_commits() if target.repository else Options()
        ids = add_targets(tx, list(jobs.values()))
        for target, job in zip(jobs, typed(changes.read(tx, ids)), strict=True):
            endings.save(tx, [job], _load(job, target.path))
        return ids

    def restart(self, tx: Transaction, job: Job[DocumentState]) -> None:
        """The file may have been mended. If it is gone, the copy that was kept is replayed."""
        assert job.target is not None
        staging.update(tx, [job], _load(job, Path(job.target)))

    def parse(self, job: Job[DocumentState], fetched: Fetched) -> ParsedDocument:
        assert fetched.main is not None
        found = formats.commits(fetched.main.read())
        return ParsedDocument(found.commits, found.problems)

    def store(self, job: Job[DocumentState], parsed: ParsedDocument, batch: Batch) -> None:
        job.progress.stored = [commit.sha for commit in parsed.commits]
        job.commits = len(parsed.commits)
        if parsed.problems:
            unread = count(len(parsed.problems), "commit")
            job.fail(f"{unread} could not be read; the rest are stored. {parsed.problems[0]}")
        else:
            job.finish()

    def scope(self, tx: Transaction, job: Job[DocumentState]) -> Scope:
        return Scope.of(job.progress.stored)


def _load(job: Job[DocumentState], path: Path) -> dict[int, bytes]:
    try:
        body = msgspec.msgpack.encode(Fetched(compressed(read_document(path))))
    except IngestError as error:
        if not job.size:
            job.fail(str(error))
        return {}
    job.stage, job.size = "parse", len(body)
    return {job.id: body}

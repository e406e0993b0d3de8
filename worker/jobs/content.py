"""Fetching the patches and files that a question reads, many in one job."""

import hashlib
import time
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from worker import limits
from worker.db import contents, patches
from worker.db.connection import Transaction
from worker.db.contents import Content, Entry, File, Patch, Wanted
from worker.errors import (
    ContentTooLargeError,
    GarbledError,
    HostError,
    IngestError,
    NotFoundError,
    PermanentError,
    TooSlowError,
)
from worker.formats.answers import Body
from worker.formats.bodies import from_base64
from worker.formats.patches import counts
from worker.formats.values import blob_id
from worker.jobs import revisions
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.jobs.question import Need
from worker.ledger.job import MISSES, Job
from worker.records import PatchedFile
from worker.sources.remote import Remote
from worker.text import brief

_STEP_SECONDS = 1  # after which a step stores what it has
_PREFETCHED = 1000
_STEP_BYTES = 4 * limits.MIB
_IN_BASE64 = -(-limits.FILE_BYTES // 3) * 4
_BINARY_WITHIN = 8000  # a NUL among so many first bytes makes a file binary, as in Git
_OF_ONE_REQUEST = GarbledError | HostError | NotFoundError | TooSlowError


def needs(
    tx: Transaction, url: str, wanted: Iterable[Wanted], *, optional: bool = True
) -> list[Need]:
    """For those that the store lacks, in order. Each new question asks again what was refused."""
    groups: dict[datetime | None, list[Wanted]] = {}
    for one, refused_at in contents.lacking(tx, wanted).items():
        groups.setdefault(refused_at, []).append(one)
    return [
        Need(
            ContentKind.name,
            url,
            group[0].commit,
            {"progress": ContentState(group)},
            detail=hashlib.sha1(" ".join(one.key for one in group).encode()).hexdigest(),
            optional=optional,
            confirmed_at=refused_at,
        )
        for refused_at, group in groups.items()
    ]


class ContentState(State):
    wanted: list[Wanted] = []  # what is left
    refused: bool = False  # the first of them
    done: int = 0
    served: list[str] = []  # commits that the host has shown it has


class Answer(Struct):
    wanted: Wanted
    body: Body | None = None
    instead: Content | None = None
    paths: int = 0  # that a whole patch names


class FetchedContent(Fetched):
    answers: list[Answer] = []


class ParsedContent(Parsed):
    found: list[tuple[Wanted, Content]] = []
    counts: dict[str, list[PatchedFile]] = {}  # by commit


class ContentKind(Kind[ContentState, FetchedContent, ParsedContent]):
    name, state, fetched, parsed = "content", ContentState, FetchedContent, ParsedContent
    lists_failures, counts = False, "files"

    def fetch(self, job: Job[ContentState], fetching: Fetching) -> FetchedContent | None:
        state = job.progress
        with fetching.database.statements() as tx:
            state.wanted = list(contents.lacking(tx, state.wanted))  # another job may have come
        if not state.wanted:
            job.finish()
            return None
        if not job.attempts:
            ahead = state.wanted[:_PREFETCHED]
            blobs = [one.blob for one in ahead if isinstance(one, File) and one.blob]
            fetching.remote.prefetch(blobs, (one.commit for one in ahead if isinstance(one, Patch)))
        deadline = time.monotonic() + _STEP_SECONDS
        answers = [_ask(state.wanted[0], fetching, state.served)]
        # After an error they go singly, so that it is clear which one is to blame.
        for one in () if job.attempts else state.wanted[1:]:
            size = sum(len(answer.body.data) for answer in answers if answer.body)
            if time.monotonic() > deadline or size > _STEP_BYTES:
                break
            try:
                answers.append(_ask(one, fetching, state.served))
            except IngestError:  # it is first at the next step, and its error counts then
                break
        return FetchedContent(answers=answers)

    def parse(self, job: Job[ContentState], fetched: FetchedContent) -> ParsedContent:
        parsed = ParsedContent()
        for answer in fetched.answers:
            try:
                content = answer.instead or _read(answer, parsed)
            except ContentTooLargeError:
                content = Content(problem="too large")
            parsed.found.append((answer.wanted, content))
        return parsed

    def store(self, job: Job[ContentState], parsed: ParsedContent, batch: Batch) -> None:
        state, found = job.progress, parsed.found
        if state.refused:
            found, state.refused = [(state.wanted[0], Content(problem="refused"))], False
        for sha, files in sorted(parsed.counts.items()):
            patches.record(batch.tx, sha, files, batch.news)
        contents.write(batch.tx, job.repository_id, found)
        del state.wanted[: len(found)]
        state.done += len(found)
        job.made_progress()
        return job.go_to("fetch") if state.wanted else job.finish()

    def recover(self, job: Job[ContentState], error: IngestError) -> bool:
        """What the host will not give is noted, and the rest goes on."""
        tries = job.tries_with(error)
        is_final = isinstance(error, PermanentError) and (job.stage == "fetch" or tries > 1)
        if not (is_final or (isinstance(error, _OF_ONE_REQUEST) and tries >= MISSES)):
            return False
        one = job.progress.wanted[0]
        what = "the patch" if isinstance(one, Patch) else one.path
        job.progress.refused = True
        job.note = brief(f"The host did not give {what} of {one.commit[:10]}. {error}")
        job.go_to("store")
        return True

    def is_starting(self, job: Job[ContentState]) -> bool:
        return False  # so a repository that is no longer served fails the job at once

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"the content of {repository or target}/+/{revision}"


def _ask(one: Wanted, fetching: Fetching, served: list[str]) -> Answer:
    remote = fetching.remote
    try:
        if isinstance(one, File):
            return _ask_for_file(one, remote, served)
        if isinstance(one, Entry):
            return Answer(one, instead=_identify(one, remote, served))
        with fetching.database.statements() as tx:
            paths = patches.known_paths(tx, one.commit)
        return Answer(one, remote.patch(one.commit), paths=paths)
    except ContentTooLargeError:
        blob = one.blob or remote.file_id(one.commit, one.path) if isinstance(one, File) else None
        return Answer(one, instead=Content(problem="too large", blob=blob))
    except HostError as error:
        raise revisions.blame(remote, error) from None


def _identify(entry: Entry, remote: Remote, served: list[str]) -> Content:
    try:
        return Content(blob=remote.file_id(entry.commit, entry.path))
    except NotFoundError:  # as for a symlink, which Gitiles gives only as text
        answer = _ask_for_file(File(entry.commit, entry.path), remote, served)
    if answer.body is None:
        return Content(problem="absent")
    return Content(blob=blob_id(from_base64(answer.body.read())))


def _ask_for_file(file: File, remote: Remote, served: list[str]) -> Answer:
    try:
        body = remote.file(file.commit, file.path, _IN_BASE64)
    except NotFoundError:
        if file.blob:
            raise
        if file.commit not in served:  # a replica that lacks the commit gives the same 404
            remote.raw_commit(file.commit)
            served.append(file.commit)
        return Answer(file, instead=Content(problem="absent"))
    body.read()  # its size shows only once it is inflated
    return Answer(file, body)


def _read(answer: Answer, parsed: ParsedContent) -> Content:
    assert answer.body is not None
    one, data = answer.wanted, from_base64(answer.body.read())
    if isinstance(one, Patch):
        files = counts(data)
        if patches.count_paths(files) < answer.paths:
            raise GarbledError("The patch lacks some of the commit's files: it is cut off.")
        parsed.counts[one.commit] = files
        fits = len(data) <= limits.KEPT_PATCH_BYTES
        return Content.of(data) if fits else Content(problem="too large")
    blob = blob_id(data)
    if isinstance(one, File) and one.blob not in (None, blob):
        raise GarbledError(f"{one.path} does not hash to its ID: it is cut off. Try again.")
    is_binary = b"\0" in data[:_BINARY_WITHIN]
    return Content(problem="binary", blob=blob) if is_binary else Content.of(data, blob)

"""Getting one revision from a host, exactly, whatever is wrong with the host or the commit."""

from contextlib import suppress
from typing import Any

from worker import formats
from worker.errors import (
    DeniedError,
    GarbledError,
    HostError,
    IngestError,
    NotFoundError,
    PassingError,
    PermanentError,
    WrongDocumentError,
)
from worker.formats.answers import Body
from worker.jobs.kind import Fetched
from worker.ledger.job import Job
from worker.records import Commit
from worker.sources.answers import NOT_A_COMMIT
from worker.sources.remote import Remote
from worker.targets import is_id

CORRUPT_AFTER = 3  # spaced answers of 500
_HEAD_BYTES = 16 * 1024


def shows_offsets(body: Body) -> bool:
    return formats.shows_offsets(body.head(_HEAD_BYTES))


def blame(remote: Remote, error: HostError) -> IngestError:
    """Splitting a page finds a corrupt commit, but would only hammer a host that is ill."""
    return error if remote.is_well() else PassingError(str(error))


def fetch(job: Job[Any], remote: Remote, revision: str) -> Fetched:
    try:
        body = remote.commit(revision)
    except HostError:
        job.retries.server_errors += 1
        if job.retries.server_errors < CORRUPT_AFTER:
            raise
        raw = remote.raw_commit(revision)
        job.note = (
            f"The host cannot show commit {revision}, so it is stored from its raw object, "
            "without its files. Ingest it again to try to complete it."
        )
        return Fetched(raws=[raw])
    if not shows_offsets(body):
        sha = formats.commit(body.read()).sha
        try:
            return Fetched(body, [remote.raw_commit(sha)])
        except PermanentError as error:
            job.note = f"The times of commit {sha} are not exact. {error}"
    return Fetched(body)


def read(fetched: Fetched, revision: str) -> Commit:
    raws = [formats.raw_commit(raw.read()) for raw in fetched.raws]
    if fetched.main is None:
        if is_id(revision) and not raws[0].sha.startswith(revision):
            raise GarbledError(
                f"The raw commit does not hash to {revision}: it is cut off. Try again."
            )
        return raws[0]
    commit = formats.commit(fetched.main.read())
    for raw in raws:
        commit = formats.with_exact_times(commit, raw)
    return commit


def resolve(remote: Remote, revision: str) -> str:
    """A log peels tags of tags, which a commit's own URL does not."""
    with suppress(DeniedError, HostError):
        for node in formats.walk(remote.log(revision, 1).read()).nodes:
            return node.sha
    try:
        return formats.commit(remote.commit(revision).read()).sha
    except HostError:
        return formats.raw_commit(remote.raw_commit(revision).read()).sha


def locate(remote: Remote, text: str) -> tuple[str, str]:
    """The revision that this text starts with, and its commit. Any rest is a path.

    The log of a path does not say that it is one, but a path's own URL is no commit.
    """
    if "/" not in text:
        return text, resolve(remote, text)
    try:
        return text, formats.commit(remote.commit(text).read()).sha
    except HostError:
        return text, resolve(remote, text)
    except (NotFoundError, WrongDocumentError) as error:
        if isinstance(error, NotFoundError) and error.reason == NOT_A_COMMIT:  # a tag of a tag
            return text, resolve(remote, text)
        if (shorter := text.rpartition("/")[0]) in ("refs", "refs/heads", "refs/tags"):
            raise
    return locate(remote, shorter)

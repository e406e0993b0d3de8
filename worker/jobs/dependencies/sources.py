"""One request for a job that reads pins: a tree, a version of a file, or a pinned revision."""

from typing import Literal

from worker import limits
from worker.db.pins import Files, Pins
from worker.errors import (
    ContentTooLargeError,
    CrashError,
    GarbledError,
    IngestError,
    NotFoundError,
    PassingError,
)
from worker.formats import pins
from worker.formats.bodies import from_base64
from worker.formats.pins import Layout, PinFile, Version
from worker.formats.values import blob_id
from worker.jobs import revisions
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger.job import ATTEMPTS, ATTEMPTS_AT_A_TERMINAL, MISSES, Job
from worker.sources.answers import UNKNOWN_REPOSITORY
from worker.text import brief


class SourceState(State):
    what: Literal["revision", "top", "tree", "file"] = "revision"  # "top" lists one folder
    path: str = ""
    version: Version | None = None
    optional: bool = False  # one answer of 404 is enough
    cause: str | None = None  # why it could not be had. Its parent reports that.


class ParsedSource(Parsed):
    layout: Layout | None = None
    file: PinFile | None = None


Source = Job[SourceState]


class PinSourceKind(Kind[SourceState, Fetched, ParsedSource]):
    name, state, parsed = "pin source", SourceState, ParsedSource
    reports_refusals = True

    def fetch(self, job: Source, fetching: Fetching) -> Fetched | None:
        asked, remote = job.progress, fetching.remote
        if asked.what == "revision":
            return revisions.fetch(job, remote, job.revision)
        if asked.what != "file":
            return Fetched(remote.tree(job.revision, recursive=asked.what == "tree"))
        with fetching.database.statements() as tx:
            if asked.version and Files(tx).get(asked.version):  # another job has brought it
                job.finish()
                return None
        return Fetched(remote.file(job.revision, asked.path, 2 * limits.PIN_FILE_BYTES))

    def parse(self, job: Source, fetched: Fetched) -> ParsedSource:
        asked = job.progress
        if asked.what == "revision":
            return ParsedSource([revisions.read(fetched, job.revision)])
        assert fetched.main is not None
        if asked.version is None:
            layout = pins.tree(fetched.main.read(), recursive=asked.what == "tree")
            return ParsedSource(layout=layout)
        content = from_base64(fetched.main.read())
        if blob_id(content) != asked.version.blob:
            raise GarbledError(f"{asked.path} does not hash to its ID: it is cut off. Try again.")
        return ParsedSource(file=pins.pin_file(asked.version.syntax, content))

    def store(self, job: Source, parsed: ParsedSource, batch: Batch) -> None:
        asked, own = job.progress, Pins(batch.tx, job.repository_id)
        if asked.version:
            own.add_file(asked.version, parsed.file or pins.TOO_LARGE)
        elif parsed.layout:
            own.add_tree(job.revision, parsed.layout, recursive=asked.what == "tree")
        elif job.repository and parsed.commits[0].sha != job.revision:
            own.add_pinned(job.revision, parsed.commits[0].sha)
        job.commits = len(parsed.commits)
        job.finish()

    def recover(self, job: Source, error: IngestError) -> bool:
        """What cannot be had is a problem of one dependency, not a failure to replay."""
        asked = job.progress
        if asked.version and isinstance(error, ContentTooLargeError):
            job.go_to("store")
            return True
        allowed = 1
        if isinstance(error, NotFoundError):
            allowed = 1 if asked.optional else MISSES
        elif isinstance(error, PassingError):
            allowed = ATTEMPTS if job.background else ATTEMPTS_AT_A_TERMINAL
        if isinstance(error, CrashError) or job.tries_with(error) < allowed:
            return False
        asked.cause = brief(_cause(job, error))
        job.finish()
        return True


def _cause(job: Source, error: IngestError) -> str:
    what, revision = job.progress.what, job.revision
    if what != "revision":
        return f"{job.progress.path or 'the tree'} of {job.url} at {revision[:10]}: {error}"
    if not isinstance(error, NotFoundError):
        return str(error)
    if error.reason in UNKNOWN_REPOSITORY:
        return f"{job.url}: {error}"
    return (
        f"{job.url} did not give {revision}, which perhaps only a fork has; ingest it from there, "
        f"or name that fork as a mirror. {error}"
    )

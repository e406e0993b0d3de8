"""What a job that reads pins asks of a host: a tree, versions of files, or a pinned revision."""

import posixpath
from typing import Literal

from msgspec import Struct

from worker import formats, limits
from worker.db.pins import Files, Pins
from worker.errors import (
    CrashError,
    GarbledError,
    IngestError,
    NotFoundError,
    PassingError,
)
from worker.formats import pins, trees
from worker.formats.answers import Body
from worker.formats.bodies import from_base64
from worker.formats.pins import Layout, PinFile, Version, layouts
from worker.formats.pins.layouts import Watch
from worker.formats.pins.spelling import is_id
from worker.formats.values import blob_id
from worker.jobs import revisions
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger.job import ATTEMPTS, ATTEMPTS_AT_A_TERMINAL, MISSES, Job
from worker.sources.answers import UNKNOWN_REPOSITORY
from worker.sources.remote import Remote
from worker.text import brief


class Wanted(Struct, array_like=True):
    """A blob, where it can be found, and the syntaxes to read it in."""

    commit: str
    path: str
    blob: str
    syntaxes: list[str]


class SourceState(State):
    what: Literal["revision", "top", "tree", "file"] = "revision"
    files: list[Wanted] = []
    watch: Watch = Watch()
    folders: list[str] = []  # that "top" lists in full, besides the top folder's own entries
    optional: bool = False  # one answer of 404 is enough
    is_branch: bool = False
    cause: str | None = None  # why it could not be had. Its parent reports that.


class FetchedSource(Fetched):
    listings: dict[str, Body] = {}  # by folder
    blobs: dict[str, Body | None] = {}  # None if it is too large


class ParsedSource(Parsed):
    listed: Layout | None = None
    files: list[tuple[Version, PinFile]] = []


Source = Job[SourceState]


class PinSourceKind(Kind[SourceState, FetchedSource, ParsedSource]):
    name, state, fetched, parsed = "pin source", SourceState, FetchedSource, ParsedSource
    reports_refusals = True
    counts = "pins"

    def fetch(self, job: Source, fetching: Fetching) -> FetchedSource | None:
        asked, remote = job.progress, fetching.remote
        if asked.what == "revision":
            return _revision(job, remote)
        if asked.what != "file":
            return FetchedSource(listings=_listings(job, remote))
        with fetching.database.statements() as tx:
            stored = Files(tx).get  # another job may have brought some
            left = [
                w for w in asked.files if not all(stored(Version(s, w.blob)) for s in w.syntaxes)
            ]
        if not left:
            job.finish()
            return None
        bodies = remote.files([(w.commit, w.path, w.blob) for w in left], 2 * limits.PIN_FILE_BYTES)
        return FetchedSource(blobs={w.blob: body for w, body in zip(left, bodies, strict=True)})

    def parse(self, job: Source, fetched: FetchedSource) -> ParsedSource:
        asked, parsed = job.progress, ParsedSource()
        if asked.what == "revision":
            return ParsedSource([revisions.read(fetched, job.revision)])
        if fetched.listings:
            bodies = {folder: body.read() for folder, body in fetched.listings.items()}
            listed = None if asked.what == "tree" else asked.folders
            parsed.listed = layouts.from_listings(asked.watch, bodies, listed)
        for wanted in (wanted for wanted in asked.files if wanted.blob in fetched.blobs):
            content = _content(wanted, fetched.blobs[wanted.blob])
            for syntax in wanted.syntaxes:
                if file := pins.TOO_LARGE if content is None else pins.pin_file(syntax, content):
                    parsed.files.append((Version(syntax, wanted.blob), file))
        return parsed

    def store(self, job: Source, parsed: ParsedSource, batch: Batch) -> None:
        own = Pins(batch.tx, job.repository_id)
        for version, file in sorted(parsed.files, key=lambda pair: pair[0]):  # against deadlocks
            own.add_file(version, file)
        if parsed.listed:
            own.add_tree(job.revision, parsed.listed)
        sha = next((commit.sha for commit in parsed.commits), None)
        if job.repository and (job.progress.is_branch or sha not in (None, job.revision)):
            own.add_pinned(job.revision, sha)
        job.commits = len(parsed.commits)
        job.finish()

    def recover(self, job: Source, error: IngestError) -> bool:
        """What cannot be had is a problem of one dependency, not a failure to replay."""
        asked = job.progress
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


def _revision(job: Source, remote: Remote) -> FetchedSource | None:
    """A bare name is a tag's before it is a branch's, as in Git."""
    name = job.revision
    is_bare = not (is_id(name) or name.startswith("refs/"))
    try:
        fetched = revisions.fetch(job, remote, f"refs/tags/{name}" if is_bare else name)
    except NotFoundError as error:
        branch = f"refs/heads/{name}"
        if not is_bare or error.reason in UNKNOWN_REPOSITORY:
            raise
        if branch not in formats.refs(remote.refs(branch).read(), branch):
            raise
        job.progress.is_branch = True
        job.progress.cause = f"it follows the branch {name}, which pins no commit"
        job.go_to("store")
        return None
    return FetchedSource(fetched.main, fetched.raws)


def _listings(job: Source, remote: Remote) -> dict[str, Body]:
    """A folder is asked for only once its parent has shown it, since a 404 is never final."""
    asked = job.progress
    listings = {"": remote.tree(job.revision, recursive=asked.what == "tree")}

    def list_(folder: str) -> bool:
        above, name = posixpath.split(folder)
        if folder not in listings and list_(above):
            entries = trees.entries(listings[above].read())
            if any((entry.name, entry.mode) == (name, layouts.FOLDER) for entry in entries):
                whole = folder in asked.folders
                listings[folder] = remote.tree(job.revision, recursive=whole, folder=folder)
        return folder in listings

    for folder in sorted(asked.folders):
        list_(folder)
    return listings


def _content(wanted: Wanted, body: Body | None) -> bytes | None:
    content = from_base64(body.read()) if body else None
    if content is not None and blob_id(content) != wanted.blob:
        raise GarbledError(f"{wanted.path} does not hash to its ID: it is cut off. Try again.")
    return content


def _cause(job: Source, error: IngestError) -> str:
    asked, revision = job.progress, job.revision
    if asked.what != "revision":
        path = asked.files[0].path if asked.files else "the tree"
        return f"{path} of {job.url} at {revision[:10]}: {error}"
    if not isinstance(error, NotFoundError):
        return str(error)
    if error.reason in UNKNOWN_REPOSITORY:
        return f"{job.url}: {error}"
    return (
        f"{job.url} did not give {revision}, which perhaps only a fork has; ingest it from there, "
        f"or name that fork as a mirror. {error}"
    )

"""What a kind of job declares: its traits, its state, its payloads, and its steps."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from worker.db.connection import Database, Transaction
from worker.db.lookup import Scope
from worker.errors import IngestError, PermanentError
from worker.formats.answers import Body
from worker.jobs.batch import Batch
from worker.ledger import changes
from worker.ledger.job import Job, NewJob, Priority
from worker.records import Commit
from worker.settings import Settings
from worker.sources.remote import Remote


# These three are stored by their fields' names, so a new field needs a default.
class State(Struct, omit_defaults=True):
    """What a job remembers between stages and attempts, as its `progress`."""


class Fetched(Struct):
    """From fetch to parse."""

    main: Body | None = None
    raws: list[Body] = []


class Parsed(Struct):
    """From parse to store, which writes the commits before it asks the kind."""

    commits: list[Commit] = []


@dataclass(frozen=True)
class Fetching:
    settings: Settings
    database: Database
    remote: Remote


S = TypeVar("S", bound=State)
F = TypeVar("F", bound=Fetched)
P = TypeVar("P", bound=Parsed)


class Kind(Generic[S, F, P]):
    name: ClassVar[str]
    state: ClassVar[type[State]] = State
    fetched: ClassVar[type[Fetched]] = Fetched
    parsed: ClassVar[type[Parsed]] = Parsed

    targets: ClassVar[tuple[type, ...]] = ()  # what people can ask of it
    priority = Priority.CRAWL
    batched = False  # parsed and stored together with other jobs
    one_commit = False  # its revision is one commit: it is small, and there may be millions
    refetchable = True
    lists_failures = True  # else only whoever waits for it hears of one
    reports_refusals = False  # it records why its repository is not served, and does not fail
    waits_for_replicas = False  # a 404 at its first step may be a replica's lag
    # What it adds to a summary. A walk's own commits are those that needed no request.
    counts: ClassVar[Literal["commits", "walked", "patches", "files", "pins"]] = "commits"
    refreshes_repository = False

    def submit(self, tx: Transaction, jobs: Mapping[Any, NewJob]) -> list[int]:
        """Completes the job of each target and adds it. Returns their IDs, in order."""
        raise NotImplementedError

    def follow(self, job: NewJob) -> bool:
        """Whether a job of this kind is due once that target has ended."""
        return False

    def fetch(self, job: Job[S], fetching: Fetching) -> F | None:
        """What to parse; or None, having told the job where to go instead."""
        job.go_to("store")
        return None

    def parse(self, job: Job[S], fetched: F) -> P:
        """Pure: it reads neither the host nor the database."""
        raise NotImplementedError

    def store(self, job: Job[S], parsed: P, batch: Batch) -> None:
        """Tells the job where to go next."""
        job.finish()

    def recover(self, job: Job[S], error: IngestError) -> bool:
        """True if it has sent the job on by a way around this error. Its body is then dropped."""
        return False

    def is_starting(self, job: Job[S]) -> bool:
        """Whether the host has yet to confirm that the job's target exists."""
        return True

    def scope(self, tx: Transaction, job: Job[S]) -> Scope:
        """The commits that a target other than a crawl stood for, to the jobs that follow it."""
        return Scope.of([])

    def restart(self, tx: Transaction, job: Job[S]) -> None:
        """Readies a failure for `retry`. A body that it has kept is replayed, with no request."""
        job.stage = job.stage if job.size else "fetch"

    def covers(self, later: Job[S], failure: Job[S]) -> bool:
        """Whether a job that has just ended has taken the place of an old failure."""
        return (later.revision, later.target) == (failure.revision, failure.target)

    def is_mended(self, tx: Transaction, failure: Job[S]) -> bool:
        """Whether other jobs have stored all that it was after."""
        return False

    def on_stored(
        self, tx: Transaction, repository_id: int, shas: Collection[str], new: Collection[str]
    ) -> None:
        """Hears of the commits that any job stores, so that its own need not ask for them."""

    def on_crawled(self, job: Job[Any], default_tip: str, batch: Batch) -> None:
        """Hears of a crawl's end, with the default branch's commit, whether or not that moved."""

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        view = "/+/" if self.one_commit else "/+log/"
        return target or f"{repository}{view * bool(revision)}{revision}"


# By name. The package fills it.
KINDS: dict[str, Kind[Any, Any, Any]] = {}


def typed(jobs: list[Job[Any]]) -> list[Job[Any]]:
    """Reads each job's progress as its kind's state."""
    for job in jobs:
        job.progress = msgspec.convert(job.progress, KINDS[job.kind].state)
    return jobs


def add_targets(tx: Transaction, jobs: Sequence[NewJob]) -> list[int]:
    """Adds jobs that someone has asked for, with the jobs that follow them."""
    ids = changes.add(tx, jobs)
    add_follow_ups(tx, dict(zip(ids, jobs, strict=True)))
    return ids


def add_follow_ups(tx: Transaction, targets: Mapping[int, NewJob]) -> None:
    follow_ups = [
        NewJob(
            kind=kind.name,
            repository_id=job.repository_id,
            host=job.host,
            priority=kind.priority,
            revision=job.revision,
            target=job.target,
            options=job.options,
            state="waiting",
            background=job.submission is None,
            root_id=job.root_id or id_,
            parent_id=job.parent_id,
            follows=id_,
            blocked_by=id_,
            submission=job.submission,
        )
        for id_, job in targets.items()
        for kind in KINDS.values()
        if kind.follow(job)
    ]
    changes.add(tx, follow_ups)


def followed(tx: Transaction, job: Job[Any]) -> Job[Any]:
    """The target that this job follows."""
    for target in typed(changes.read(tx, [job.follows or 0])):
        return target
    raise PermanentError("The job that it follows is gone. Ask for the target again.")

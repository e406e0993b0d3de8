"""A job in memory. Its methods choose what happens next; `changes.save` makes that so."""

from enum import IntEnum
from typing import Any, Generic, Literal, TypeVar, get_args
from uuid import UUID

from msgspec import Struct, convert, field
from msgspec.structs import replace

from worker.errors import IngestError, NotFoundError
from worker.records import Via
from worker.text import brief

Stage = Literal["fetch", "parse", "store"]
OpenState = Literal["queued", "running", "delayed", "waiting"]
# A failure is `replaced` when it is forgotten, or a later one takes its place.
State = OpenState | Literal["done", "failed", "replaced", "cancelled"]

Progress = TypeVar("Progress")

STAGES: tuple[Stage, ...] = get_args(Stage)
OPEN_STATES: tuple[OpenState, ...] = get_args(OpenState)
NO_REPOSITORY = 0
ATTEMPTS = 10  # at one step, before the job fails
ATTEMPTS_AT_A_TERMINAL = 4  # where someone waits
MISSES = 3  # answers of 404 before a thing counts as gone, since a replica may lag

# In SQL. The planner inlines the function, and so finds the ledger's partial indexes.
OPEN = "ingest.is_open(state)"
# True of every open job. It spares a query the dead index entries of earlier ones: see eras.py.
LIVE = "era = ANY (ARRAY(SELECT ingest.eras()))"
JOB_COLUMNS = """
    j.id, j.kind, j.repository_id, j.host, j.revision, j.target, j.options, j.wanted, j.progress,
    j.stage, j.state, j.priority, j.background, j.attempts, j.retries, j.worker_id, j.claim, j.size,
    j.root_id, j.parent_id, j.follows, j.submission, j.commits, j.added, j.adopted, j.note,
    j.error, j.era, j.size > 0 AS had_body,
    (SELECT url FROM ingest.repositories r WHERE r.id = j.repository_id) AS repository,
    (SELECT via FROM ingest.repositories r WHERE r.id = j.repository_id) AS via,
    (SELECT via_forced FROM ingest.repositories r WHERE r.id = j.repository_id) AS via_forced
"""


class Priority(IntEnum):
    URGENT = 0  # a few commits, or a push that an event announced
    CRAWL = 1
    PAGE = 2
    BULK = 3  # IDs from a long list
    PATCH = 4


class Options(Struct, frozen=True, omit_defaults=True):
    """What was asked for. A job's children inherit it."""

    refs: tuple[str, ...] = ()
    since: int | None = None
    patches: bool = False
    deps: bool = False
    exclude: tuple[str, ...] = ()  # of an index's repositories
    via: Via | None = None  # which is then kept with the repository

    def for_repositories(self) -> "Options":
        """Without those that only an index has to pass on."""
        return replace(self, exclude=(), via=None)

    def for_commits(self) -> "Options":
        """Without those that only limit crawls."""
        return Options(patches=self.patches, deps=self.deps)


class Retries(Struct, omit_defaults=True):
    """How the present step has gone wrong, besides the count of attempts."""

    throttles: int = 0
    server_errors: int = 0
    misses: int = 0  # earlier answers of 404; other setbacks are no evidence that a thing is gone
    missed_for: float = 0  # seconds


class NewJob(Struct, kw_only=True):
    kind: str
    repository_id: int
    host: str
    priority: int
    revision: str = ""
    target: str | None = None
    options: Options = Options()
    wanted: list[str] | None = None
    progress: Any = field(default_factory=dict)  # whatever its kind keeps between steps
    stage: Stage = "fetch"
    state: State = "queued"
    background: bool = True
    size: int = 0
    root_id: int | None = None
    parent_id: int | None = None
    follows: int | None = None
    blocked_by: int | None = None
    submission: UUID | None = None
    commits: int = 0


class Job(NewJob, Generic[Progress], kw_only=True):
    id: int
    progress: Progress
    repository: str | None = None
    via: Via | None = None
    via_forced: bool | None = None
    worker_id: UUID | None = None
    claim: int | None = None
    attempts: int = 0
    retries: Retries = field(default_factory=Retries)
    added: int = 0
    adopted: int = 0
    note: str | None = None
    error: str | None = None
    outcome: State | None = None
    delay: float = 0
    era: int = 0
    had_body: bool = True  # when it was read

    @property
    def url(self) -> str:
        url = self.repository or self.target
        assert url is not None
        return url

    @property
    def has_ended(self) -> bool:
        return (self.outcome or self.state) in ("done", "failed")

    def go_to(self, stage: Stage, *, delay: float = 0) -> None:
        self.stage, self.delay = stage, delay
        self.state = "delayed" if delay else "queued"

    def hand_to(self, stage: Stage, body: bytes) -> bytes:
        self.size = len(body)
        self.go_to(stage)
        return body

    def tries_with(self, error: IngestError) -> int:
        """Those that count towards giving up on the error in hand, this one included."""
        return self.retries.misses + 1 if isinstance(error, NotFoundError) else self.attempts

    def made_progress(self) -> None:
        """Attempts count against one step of a job, not against all of a long crawl."""
        self.attempts, self.error, self.retries = 0, None, Retries()

    def wait(self, stage: Stage, *, blocked_by: int | None = None) -> None:
        """Until its children have ended, and `blocked_by`."""
        self.stage, self.state, self.blocked_by = stage, "waiting", blocked_by

    def finish(self) -> None:
        self.state, self.error = "done", None

    def fail(self, cause: str) -> None:
        self.state, self.error = "failed", brief(cause)
        self.attempts = max(self.attempts, 1)

    def child(self, kind: str, **fields: Any) -> NewJob:
        """This job will not end before it, unless it is given `parent_id=None`."""
        inherited: dict[str, Any] = {
            "repository_id": self.repository_id,
            "host": self.host,
            "priority": self.priority,
            "options": self.options,
            "background": self.background,
            "root_id": self.root_id or self.id,
            "parent_id": self.id,
            "submission": self.submission,
        }
        return NewJob(kind=kind, **inherited | fields)


def as_jobs(rows: list[dict[str, Any]]) -> list[Job[Any]]:
    """In the order of their IDs. `progress` is plain JSON until its kind has read it."""
    return sorted(convert(rows, list[Job[Any]]), key=lambda job: job.id)

"""A job in memory. Its methods choose what happens next; `changes.save` makes that so."""

from enum import IntEnum
from typing import Any, Literal, get_args
from uuid import UUID

from msgspec import Struct, field

from worker.text import brief

Stage = Literal["fetch", "parse", "store"]
State = Literal["queued", "running", "delayed", "waiting", "done", "failed", "replaced"]
KindName = Literal["commit", "document", "page", "crawl", "range", "index", "patches", "patch"]

STAGES: tuple[Stage, ...] = get_args(Stage)
NO_REPOSITORY = 0
ATTEMPTS = 10  # at one step, before the job fails

# In SQL. The partial indexes on the ledger are defined by the same words.
OPEN = "state IN ('queued', 'running', 'delayed', 'waiting')"
TARGET = """coalesce(j.target, (
    SELECT r.url || CASE WHEN j.revision = '' THEN ''
                         WHEN j.kind IN ('commit', 'patch') THEN '/+/' || j.revision
                         ELSE '/+log/' || j.revision END
    FROM ingest.repositories r WHERE r.id = j.repository_id))"""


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


class Progress(Struct, omit_defaults=True):
    """What a job remembers between stages and attempts."""

    throttles: int = 0
    server_errors: int = 0
    misses: int = 0  # answers of 404
    missed_for: float = 0  # seconds
    hints: int = 0  # events that asked for this crawl
    alone: bool = False  # a commit that has had its chance to share a request
    stored: list[str] = []
    paths: int = 0  # that a whole patch names
    follows: int | None = None  # the job that had to end first

    # The next log request: +log/BASE..REVISION?s=START&n=SIZE
    revision: str | None = None
    base: str | None = None
    start: str | None = None
    size: int = 0
    shared: bool = False  # a page for enqueued IDs, which wait on it
    log_refused: bool = False

    # A crawl or range
    step: Literal["start", "walk", "single", "advance"] = "start"
    sha: str | None = None  # the commit that this step is after
    origin: str | None = None
    tag: str | None = None
    suspects: int = 0  # a corrupt commit is among the next so many
    pending: list[str] = []
    old: str | None = None
    tip: str | None = None
    default_branch: str | None = None
    walked: bool = False
    restarted: bool = False
    doubtful: bool = False  # a range's listing may hold too much
    sifting: bool = False


class NewJob(Struct, kw_only=True):
    kind: KindName
    repository_id: int
    host: str
    priority: int
    revision: str = ""
    target: str | None = None
    options: Options = Options()
    wanted: list[str] | None = None
    progress: Progress = field(default_factory=Progress)
    stage: Stage = "fetch"
    state: State = "queued"
    patient: bool = True
    size: int = 0
    parent_id: int | None = None
    blocked_by: int | None = None
    submission: UUID | None = None
    commits: int = 0


class Job(NewJob, kw_only=True):
    id: int
    repository: str | None
    worker_id: UUID
    claim: int
    attempts: int
    added: int
    note: str | None
    error: str | None
    delay: float = 0

    @property
    def url(self) -> str:
        url = self.repository or self.target
        assert url is not None
        return url

    def go_to(self, stage: Stage, *, delay: float = 0) -> None:
        self.stage, self.delay = stage, delay
        self.state = "delayed" if delay else "queued"

    def made_progress(self) -> None:
        """Attempts count against one step of a job, not against all of a long crawl."""
        self.attempts, self.error = 0, None
        progress = self.progress
        progress.throttles = progress.server_errors = progress.misses = 0

    def wait(self, stage: Stage, *, blocked_by: int | None = None) -> None:
        """Until its children have ended, and `blocked_by` with its children."""
        self.stage, self.state, self.blocked_by = stage, "waiting", blocked_by

    def finish(self) -> None:
        self.state, self.error = "done", None

    def fail(self, cause: str) -> None:
        self.state, self.error = "failed", brief(cause)
        self.attempts = max(self.attempts, 1)

    def child(self, kind: KindName, **fields: Any) -> NewJob:
        inherited: dict[str, Any] = {
            "repository_id": self.repository_id,
            "host": self.host,
            "priority": self.priority,
            "options": self.options,
            "patient": self.patient,
            "parent_id": self.id,
            "submission": self.submission,
        }
        return NewJob(kind=kind, **inherited | fields)

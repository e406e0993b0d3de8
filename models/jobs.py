"""The ledger: every piece of work, and who holds it."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import (
    CheckConstraint,
    ForeignKey,
    Identity,
    Index,
    Sequence,
    SmallInteger,
    func,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Big, Bytewise

OPEN = "state IN ('queued', 'running', 'delayed', 'waiting')"

# worker/ledger/eras.py explains these. A writer takes its transaction ID before it reads the era.
ERA = Sequence("era", metadata=Base.metadata)
_THIS_ERA = text(
    "CASE WHEN pg_current_xact_id() IS NOT NULL"
    " THEN coalesce(pg_sequence_last_value('ingest.era'), 0) END"
)


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(f"jobs_{name}", *columns, postgresql_where=text(where))


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        CheckConstraint("stage IN ('fetch', 'parse', 'store')", name="stage"),
        CheckConstraint(
            f"{OPEN} OR state IN ('done', 'failed', 'replaced', 'cancelled')", name="state"
        ),
        CheckConstraint("(state = 'running') = (worker_id IS NOT NULL)", name="held"),
        CheckConstraint(f"({OPEN}) = (finished_at IS NULL)", name="finished"),
        CheckConstraint("state <> 'failed' OR error IS NOT NULL", name="cause"),
        CheckConstraint("state <> 'delayed' OR run_at IS NOT NULL", name="due"),
        CheckConstraint(
            "outcome IS NULL OR state = 'waiting' AND outcome IN ('done', 'failed')", name="outcome"
        ),
        _partial(
            "to_fetch",
            *("era", "host", "priority", "repository_id", "id"),
            where="state = 'queued' AND stage = 'fetch'",
        ),
        _partial(
            "to_fetch_for_command",
            *("submission", "era", "host", "priority", "repository_id", "id"),
            where="state = 'queued' AND stage = 'fetch' AND submission IS NOT NULL",
        ),
        _partial(
            "staged",
            *("era", "stage", "priority", "id"),
            where="state = 'queued' AND stage <> 'fetch'",
        ),
        _partial("running", "era", "stage", "host", where="state = 'running'"),
        _partial("delayed", "era", "run_at", where="state = 'delayed'"),
        _partial("blocked", "blocked_by", where="state = 'waiting'"),
        _partial("children", "parent_id", "state", where="parent_id IS NOT NULL"),
        _partial("descendants", "root_id", "state", where="root_id IS NOT NULL"),
        _partial("followers", "follows", where="follows IS NOT NULL"),
        _partial("in_trouble", "host", where="error IS NOT NULL AND finished_at IS NULL"),
        _partial("failed_at", "finished_at", where="state = 'failed'"),
        _partial("submitted", "submission", "state", where="submission IS NOT NULL"),
        _partial("open", "repository_id", "kind", "revision", "era", where=OPEN),
        # Its odd condition keeps the planner from using it for any other query.
        _partial("of_era", "era", where="finished_at IS NULL AND era >= 0"),
        _partial("failed", "repository_id", "kind", "revision", where="state = 'failed'"),
        _partial("prunable", "finished_at", where="state IN ('done', 'replaced', 'cancelled')"),
    )

    id: Mapped[Big] = mapped_column(Identity(), primary_key=True)
    kind: Mapped[str]
    repository_id: Mapped[int]  # 0 for none, so that the indexes above can order it
    host: Mapped[str]
    revision: Mapped[Bytewise]
    target: Mapped[str | None]  # where the repository and revision do not say it
    options: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    wanted: Mapped[list[str] | None]
    progress: Mapped[dict[str, Any]] = mapped_column(server_default="{}")  # its kind's own
    retries: Mapped[dict[str, Any]] = mapped_column(server_default="{}")

    stage: Mapped[str] = mapped_column(server_default="fetch")
    state: Mapped[str] = mapped_column(server_default="queued")
    priority: Mapped[int] = mapped_column(SmallInteger)
    background: Mapped[bool] = mapped_column(server_default="true")  # no one waits at a terminal
    attempts: Mapped[int] = mapped_column(server_default="0")
    run_at: Mapped[datetime | None]
    worker_id: Mapped[UUID | None]
    claim: Mapped[Big | None]  # counts up in each worker
    size: Mapped[int] = mapped_column(server_default="0")  # of its staged body

    root_id: Mapped[Big | None]  # what someone asked for; NULL on that job itself
    parent_id: Mapped[Big | None]  # which does not end before it
    follows: Mapped[Big | None]  # the job that had to end first
    outcome: Mapped[str | None]  # the state that it takes once its children have ended
    blocked_by: Mapped[Big | None]
    submission: Mapped[UUID | None]  # the command that waits for it

    commits: Mapped[Big] = mapped_column(server_default="0")
    added: Mapped[Big] = mapped_column(server_default="0")
    adopted: Mapped[Big] = mapped_column(server_default="0")  # of those added: stored already
    note: Mapped[str | None]
    error: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(server_default=func.now())
    finished_at: Mapped[datetime | None]
    era: Mapped[Big] = mapped_column(server_default=_THIS_ERA)


class FirstEra(Base):
    """No open job or wakeup is of an earlier era. The highest row counts, and none means 0."""

    __tablename__ = "first_era"

    era: Mapped[Big] = mapped_column(primary_key=True, autoincrement=False)
    transaction_id: Mapped[Big]  # that added the row


class StagedBody(Base):
    """What one stage left for the next. A failed job keeps it, to be replayed."""

    __tablename__ = "staging"

    job_id: Mapped[Big] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    data: Mapped[bytes]


class Wakeup(Base):
    """A job has changed, so whatever waits on it must be looked at after the commit."""

    __tablename__ = "wakeups"

    era: Mapped[Big] = mapped_column(server_default=_THIS_ERA, primary_key=True)
    id: Mapped[Big] = mapped_column(Identity(), primary_key=True)
    job_id: Mapped[Big]


class Process(Base):
    """A live worker or scheduler. A worker's jobs are its own until this row expires."""

    __tablename__ = "processes"

    id: Mapped[UUID] = mapped_column(primary_key=True)
    name: Mapped[str]
    roles: Mapped[list[str]]
    expires_at: Mapped[datetime]
    machine: Mapped[str | None]
    submission: Mapped[UUID | None]  # the only command that it fetches for


class Sharing(Base):
    """How well a repository's enqueued IDs have shared requests of late."""

    __tablename__ = "sharing"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), primary_key=True)
    job_id: Mapped[Big | None]  # the job whose listing is under way
    size: Mapped[int]
    misses: Mapped[int]
    rest: Mapped[int]  # IDs to fetch alone before the next try


class TimeMark(Base):
    """One a minute. The ID is the row's own `xmin`, which no backup carries to another server."""

    __tablename__ = "time_marks"

    at: Mapped[datetime] = mapped_column(primary_key=True)

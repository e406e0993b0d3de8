"""What crawls remember, and when they run."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    ForeignKey,
    Identity,
    Index,
    SmallInteger,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Big, Bytewise, Key, RepositoryKey


class CrawlState(Base):
    """One row for each repository, whose key changes with it; see worker/db/crawl_states.py."""

    __tablename__ = "crawl_states"

    repository_id: Mapped[Key]
    version: Mapped[Big] = mapped_column(primary_key=True, server_default="0")
    job_id: Mapped[Big | None]  # the crawl whose turn it is, or last was
    crawled_with: Mapped[dict[str, Any] | None]  # the options of that crawl, if it has succeeded
    last_crawled_at: Mapped[datetime | None]
    asked_with: Mapped[dict[str, Any] | None]  # the options of the last crawl of any refs
    began_at: Mapped[datetime | None]  # when the crawl whose turn it is asked for the refs
    listed: Mapped[dict[str, Any]] = mapped_column(server_default="{}")  # that time, by glob


class Name(Base):
    """What the host last said of one revision, outside a crawl. NULL: no ref has that name."""

    __tablename__ = "names"

    repository_id: Mapped[RepositoryKey]
    name: Mapped[Bytewise] = mapped_column(primary_key=True)
    sha: Mapped[Bytewise | None]
    confirmed_at: Mapped[datetime] = mapped_column(server_default=func.now())


class Walked(Base):
    """Every parent of a walked commit is itself walked, or in the frontier."""

    __tablename__ = "walked"

    repository_id: Mapped[Key]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)


class Frontier(Base):
    __tablename__ = "frontier"
    __table_args__ = (Index(None, "crawl_job_id", "parked", "rank", "sha"),)

    repository_id: Mapped[RepositoryKey]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)
    crawl_job_id: Mapped[Big | None]  # the crawl that is after it
    parked: Mapped[bool] = mapped_column(server_default="false")  # that crawl could not get it
    rank: Mapped[int] = mapped_column(SmallInteger)
    origin: Mapped[Bytewise | None]  # a tip that reaches it
    base: Mapped[Bytewise | None]  # a walked commit, to bound its walk
    tag: Mapped[str | None]  # the tag that it is the tip of, since that may be no commit
    time: Mapped[Big | None]  # its committer time, if --since stopped at it


class AwaitedCommits(Base):
    """The rest of the frontier: commits that are walked but not yet stored, a row for each page.

    It outlives its job, so no way of ending or deleting jobs can hide a gap.
    """

    __tablename__ = "awaited_commits"

    job_id: Mapped[Big] = mapped_column(primary_key=True, autoincrement=False)
    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), index=True)
    origin: Mapped[Bytewise | None]  # a tip that reaches them
    shas: Mapped[list[str]]
    samples: Mapped[list[str]] = mapped_column(server_default="{}")  # for a fork to compare


class Shortcut(Base):
    """A commit's distant ancestor, which was a gap or a root. It only spares a walk."""

    __tablename__ = "shortcuts"

    repository_id: Mapped[Key]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)
    ancestor: Mapped[Bytewise]


class PatchPlan(Base):
    """What a repository's last crawl with --patches covered; see worker/db/patch_plans.py."""

    __tablename__ = "patch_plans"

    repository_id: Mapped[RepositoryKey]
    scope: Mapped[str]
    commits: Mapped[Big]  # how many are planned
    job_ids: Mapped[list[int]] = mapped_column(ARRAY(BigInteger))  # whose patches are not all in


class PlannedCommit(Base):
    __tablename__ = "planned_commits"
    __table_args__ = (
        Index("planned_commits_unsettled", "repository_id", postgresql_where=text("NOT settled")),
    )

    repository_id: Mapped[Key]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)
    settled: Mapped[bool]  # it needs no patch, or a job of the plan's is after that


class Peeled(Base):
    """What a tag's listed ID turned out to be: a tag of this commit, or no commit at all."""

    __tablename__ = "peeled"

    repository_id: Mapped[RepositoryKey]
    object: Mapped[Bytewise] = mapped_column(primary_key=True)
    sha: Mapped[Bytewise | None]
    expires_at: Mapped[datetime | None]  # where the host did not say that it is no commit


class PendingRef(Base):
    """A change that the running crawl has seen, and publishes once its history is stored."""

    __tablename__ = "pending_refs"

    repository_id: Mapped[RepositoryKey]
    name: Mapped[Bytewise] = mapped_column(primary_key=True)
    sha: Mapped[Bytewise | None]  # NULL: deleted


class LogSize(Base):
    """The longest log that a host has answered of late, once a longer one has failed."""

    __tablename__ = "log_sizes"

    host: Mapped[str] = mapped_column(primary_key=True)
    with_files: Mapped[bool] = mapped_column(primary_key=True)
    size: Mapped[int]


class ZoneWitness(Base):
    """A commit whose time a host printed in UTC. One for January and one for July settle it."""

    __tablename__ = "zone_witnesses"

    repository_id: Mapped[int] = mapped_column(
        ForeignKey("repositories.id", ondelete="CASCADE"), primary_key=True
    )
    month: Mapped[Key]
    sha: Mapped[Bytewise]
    seconds: Mapped[Big]
    checked_at: Mapped[datetime] = mapped_column(server_default=func.now())


class Watch(Base):
    __tablename__ = "watches"
    __table_args__ = (CheckConstraint("(every IS NULL) <> (cron IS NULL)", name="one_schedule"),)

    id: Mapped[int] = mapped_column(Identity(), primary_key=True)
    url: Mapped[str] = mapped_column(unique=True)
    all_repos: Mapped[bool]
    options: Mapped[dict[str, Any]]
    every: Mapped[timedelta | None]
    cron: Mapped[str | None]
    next_run_at: Mapped[datetime] = mapped_column(server_default=func.now(), index=True)
    job_id: Mapped[Big | None]  # the run under way
    last_success_at: Mapped[datetime | None]
    last_error: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(server_default=func.now())


class RemovedRepository(Base):
    """A URL that someone has removed or renamed, which a crawl of its whole host leaves out."""

    __tablename__ = "removed_repositories"

    url: Mapped[str] = mapped_column(primary_key=True)

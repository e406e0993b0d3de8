"""What Git has: repositories, commits, their files, and refs."""

from datetime import datetime

from sqlalchemy import (
    CheckConstraint,
    Enum,
    ForeignKey,
    Identity,
    Index,
    Sequence,
    SmallInteger,
    func,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Big, Bytewise, CommitKey, Key, RepositoryKey, radix_index

CHANGE = Enum("add", "modify", "delete", "rename", "copy", name="change", metadata=Base.metadata)
PATH_DELETIONS = Sequence("path_deletions", metadata=Base.metadata)  # see worker/db/paths.py


class Repository(Base):
    __tablename__ = "repositories"
    __table_args__ = (
        CheckConstraint("via IN ('gitiles', 'git')", name="via"),
        Index(None, "cached_on", postgresql_where=text("cached_on IS NOT NULL")),
    )

    id: Mapped[int] = mapped_column(Identity(), primary_key=True)
    url: Mapped[str] = mapped_column(unique=True)
    host: Mapped[str]
    name: Mapped[str] = mapped_column(index=True)
    default_branch: Mapped[str | None]
    via: Mapped[str | None]  # its source, once one has answered
    via_forced: Mapped[bool] = mapped_column(server_default="false")
    has_gitiles: Mapped[bool] = mapped_column(server_default="true")  # pages to link to
    cached_on: Mapped[str | None]  # the machine that has its clone


class Commit(Base):
    __tablename__ = "commits"
    __table_args__ = (
        CheckConstraint("octet_length(sha) = 40", name="full_id"),
        CheckConstraint("NOT (files_known AND cardinality(parents) > 1)", name="merge_files"),
        CheckConstraint("patch IN ('stored', 'refused')", name="patch"),
        radix_index("author_email"),
        Index("commits_first_parent", text("(parents[1])")),
        Index("commits_refused_patches", "id", postgresql_where=text("patch = 'refused'")),
        Index("commits_subject_start", text('"left"(subject COLLATE "C", 40)')),
        Index(
            "commits_without_files",
            "id",
            postgresql_where=text("NOT files_known AND cardinality(parents) < 2"),
        ),
    )

    id: Mapped[Big] = mapped_column(Identity(), primary_key=True)
    authored_at: Mapped[datetime | None] = mapped_column(index=True)
    committed_at: Mapped[datetime | None] = mapped_column(index=True)
    ingested_at: Mapped[datetime] = mapped_column(server_default=func.now())
    author_utc_offset: Mapped[int | None] = mapped_column(SmallInteger)
    committer_utc_offset: Mapped[int | None] = mapped_column(SmallInteger)
    files_known: Mapped[bool]
    times_exact: Mapped[bool]
    sha: Mapped[Bytewise] = mapped_column(unique=True)
    tree: Mapped[Bytewise]
    parents: Mapped[list[str]]
    patch: Mapped[str | None]
    patch_refusals: Mapped[int | None] = mapped_column(SmallInteger)
    patch_due_at: Mapped[datetime | None]  # when a watch may ask for a refused patch again
    author_name: Mapped[str | None]
    author_email: Mapped[str | None]
    committer_name: Mapped[str | None]
    committer_email: Mapped[str | None]
    subject: Mapped[str]
    message: Mapped[str]


class MergeParent(Base):
    """A merge's parents after the first, a row each, so that children can be looked up."""

    __tablename__ = "merge_parents"

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    parent: Mapped[Bytewise] = mapped_column(index=True)  # may arrive later, or never


class RepositoryCommit(Base):
    __tablename__ = "repository_commits"
    __table_args__ = (Index(None, "repository_id", "commit_id"),)

    commit_id: Mapped[CommitKey]
    repository_id: Mapped[Key]


class Path(Base):
    """Few beside their changes, so that the index on their text stays small."""

    __tablename__ = "paths"
    # Writers look up whole paths, which a hash finds six times as fast as the radix tree.
    __table_args__ = (radix_index("path"), Index("paths_whole", "path", postgresql_using="hash"))

    id: Mapped[Big] = mapped_column(Identity(), primary_key=True)
    path: Mapped[str]  # not unique, or writers would wait for each other


class FileChange(Base):
    __tablename__ = "file_changes"
    __table_args__ = (
        CheckConstraint(
            "(source_path IS NOT NULL) = (change IN ('rename', 'copy'))", name="source_path"
        ),
        radix_index("source_path", postgresql_where=text("source_path IS NOT NULL")),
        Index(
            "file_changes_submodules",
            "commit_id",
            postgresql_where=text("old_mode = 57344 OR new_mode = 57344"),
        ),
    )

    commit_id: Mapped[CommitKey]
    path_id: Mapped[Big] = mapped_column(index=True)
    position: Mapped[Key]  # a path is not unique within a commit
    change: Mapped[str] = mapped_column(CHANGE)
    old_mode: Mapped[int | None]
    new_mode: Mapped[int | None]
    similarity: Mapped[int | None]
    lines_added: Mapped[int | None]
    lines_deleted: Mapped[int | None]
    old_id: Mapped[bytes | None]
    new_id: Mapped[bytes | None]
    source_path: Mapped[str | None]


class MergeChange(Base):
    __tablename__ = "merge_changes"
    __table_args__ = (radix_index("path"),)

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    change: Mapped[str] = mapped_column(CHANGE)
    lines_added: Mapped[int | None]
    lines_deleted: Mapped[int | None]
    path: Mapped[str]
    source_path: Mapped[str | None]


class Ref(Base):
    __tablename__ = "refs"
    __table_args__ = (
        Index("refs_incomplete", "repository_id", postgresql_where=text("NOT history_complete")),
    )

    repository_id: Mapped[RepositoryKey]
    name: Mapped[Bytewise] = mapped_column(primary_key=True)
    sha: Mapped[Bytewise] = mapped_column(index=True)
    history_complete: Mapped[bool]


class RefUpdate(Base):
    __tablename__ = "ref_updates"
    __table_args__ = (
        CheckConstraint("kind IN ('create', 'fast-forward', 'force', 'delete')", name="kind"),
        CheckConstraint("old_sha IS DISTINCT FROM new_sha", name="moved"),
        Index(None, "repository_id", "name"),
    )

    id: Mapped[Big] = mapped_column(Identity(), primary_key=True)
    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"))
    name: Mapped[Bytewise]
    old_sha: Mapped[Bytewise | None]
    new_sha: Mapped[Bytewise | None]
    kind: Mapped[str | None]  # unknown where the history between the two is not stored
    seen_at: Mapped[datetime] = mapped_column(server_default=func.now())


class Range(Base):
    """An ingested OLD..NEW, under the names that it was asked by."""

    __tablename__ = "ranges"
    __table_args__ = (Index(None, "repository_id", "new_name"), Index(None, "new_sha"))

    job_id: Mapped[Big] = mapped_column(primary_key=True, autoincrement=False)
    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"))
    old_name: Mapped[str]
    new_name: Mapped[str]
    old_sha: Mapped[Bytewise]
    new_sha: Mapped[Bytewise]
    resolved_at: Mapped[datetime] = mapped_column(server_default=func.now())
    listed: Mapped[bool] = mapped_column(server_default="false")  # all its members are known


class RangeCommit(Base):
    __tablename__ = "range_commits"

    job_id: Mapped[Big] = mapped_column(
        ForeignKey("ranges.job_id", ondelete="CASCADE"), primary_key=True
    )
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)


class Mainline(Base):
    """The default branch's history in landing order. It only spares the graph functions a walk.

    The nth commit on the first-parent line has place n << 32, and what it merged lies just
    below, parents first. So the ancestors of a commit on that line are exactly the rows with a
    lower place, and no commit has an ancestor with a higher one.
    """

    __tablename__ = "mainline"
    __table_args__ = (Index(None, "repository_id", "place"),)

    commit_id: Mapped[CommitKey]
    repository_id: Mapped[Key]
    place: Mapped[Big]
    clock: Mapped[Big]  # the latest committer time among it and its ancestors

"""What commits pin, and what became of following those pins."""

from datetime import datetime
from typing import Annotated, Any

from sqlalchemy import ForeignKey, func
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Bytewise, Key

Owner = Annotated[
    int, mapped_column(ForeignKey("repositories.id", ondelete="CASCADE"), primary_key=True)
]


class PinReader(Base):
    """The formats and rules by which a worker last read a repository's pins."""

    __tablename__ = "pin_readers"

    repository_id: Mapped[Owner]
    name: Mapped[str]
    watched: Mapped[str]  # a pattern for the paths of the files that may hold pins
    learnt: Mapped[dict[str, Any]]


class PinFile(Base):
    """A version of a file of pins, as parsed. Any repository may use it."""

    __tablename__ = "pin_files"

    repository_id: Mapped[Owner]  # that it was fetched from, and goes with
    blob: Mapped[Bytewise] = mapped_column(primary_key=True, index=True)
    syntax: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[dict[str, Any]]


class PinTree(Base):
    """The gitlinks and pin files in a listing of a commit's tree."""

    __tablename__ = "pin_trees"

    repository_id: Mapped[Owner]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)
    layout: Mapped[dict[str, Any]]


class PinSet(Base):
    """All the pins of the commits that have one layout."""

    __tablename__ = "pin_sets"

    repository_id: Mapped[Owner]
    digest: Mapped[bytes] = mapped_column(primary_key=True)  # of the layout and the reader
    layout: Mapped[dict[str, Any]]
    content: Mapped[dict[str, Any]]


class CommitPins(Base):
    __tablename__ = "commit_pins"

    repository_id: Mapped[Owner]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)
    digest: Mapped[bytes]
    opened: Mapped[bool] = mapped_column(server_default="false")  # by a crawl with --deps
    reader: Mapped[str]
    compared_by: Mapped[str | None]  # the reader of its moves, once they are written


class PinMove(Base):
    """A difference from the first parent's pins.

    A revision is NULL where the dependency is absent, and empty where it pins no commit.
    """

    __tablename__ = "pin_moves"

    repository_id: Mapped[Owner]
    sha: Mapped[Bytewise] = mapped_column(primary_key=True)
    position: Mapped[Key]
    path: Mapped[str]
    old_path: Mapped[str]
    url: Mapped[str | None]
    old_revision: Mapped[str | None]
    new_revision: Mapped[str | None]
    source: Mapped[str]
    file: Mapped[str | None]  # set if it counts only for a parent that names this file


class PinnedRevision(Base):
    """The commit that a name, a short ID or a tag's ID in a pin turned out to be."""

    __tablename__ = "pinned_revisions"

    repository_id: Mapped[Owner]
    key: Mapped[bytes] = mapped_column(primary_key=True)  # ingest.pin_key(revision)
    sha: Mapped[Bytewise | None]  # NULL: the name is a branch's


class DependencyUrl(Base):
    """Where the workers' settings last led a URL, since SQL cannot read those settings."""

    __tablename__ = "dependency_urls"

    repository_id: Mapped[Owner]  # the parent
    key: Mapped[bytes] = mapped_column(primary_key=True)  # ingest.pin_key(url)
    followed: Mapped[str | None]
    problem: Mapped[str | None]
    seen_at: Mapped[datetime] = mapped_column(server_default=func.now())


class DependencyProblem(Base):
    """Why a pin, or the range between two, could not be opened at the last attempt."""

    __tablename__ = "dependency_problems"

    repository_id: Mapped[Owner]  # the parent
    key: Mapped[bytes] = mapped_column(primary_key=True)  # ingest.pin_key(url, revision, ...)
    problem: Mapped[str]
    seen_at: Mapped[datetime] = mapped_column(server_default=func.now())

"""The patches and files that questions have read."""

from datetime import datetime

from sqlalchemy import CheckConstraint, Index, func, text
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Bytewise, RepositoryKey


class Content(Base):
    """As Git has it, so that mended rules read it again with no request."""

    __tablename__ = "contents"
    __table_args__ = (
        CheckConstraint("problem IN ('absent', 'binary', 'too large', 'refused')", name="problem"),
    )

    key: Mapped[Bytewise] = mapped_column(primary_key=True)  # see worker/db/contents.py
    repository_id: Mapped[RepositoryKey] = mapped_column(index=True)
    blob: Mapped[Bytewise | None]  # a file that was asked for by its place has its body under this
    body: Mapped[bytes | None]  # compressed with zstd
    problem: Mapped[str | None]
    fetched_at: Mapped[datetime] = mapped_column(server_default=func.now())


class Verdict(Base):
    """What the files of one commit say of a change. It holds while history's `basis` does."""

    __tablename__ = "verdicts"
    __table_args__ = (
        CheckConstraint("status IN ('has', 'partial', 'reverted', 'lacks')", name="status"),
        Index("verdicts_ports", "repository_id", "tip", postgresql_where=text("status = 'has'")),
    )

    repository_id: Mapped[RepositoryKey]
    change: Mapped[Bytewise] = mapped_column(primary_key=True)
    tip: Mapped[Bytewise] = mapped_column(primary_key=True)
    basis: Mapped[Bytewise | None]  # the commit that decides by history
    confirmed: Mapped[bool | None]  # NULL where `log --net` has only ruled out a port
    status: Mapped[str | None]  # NULL where history stands
    sha: Mapped[Bytewise | None]
    paths: Mapped[list[str]]  # that a partial change is missing from

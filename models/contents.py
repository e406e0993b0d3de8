"""The patches and files that questions have read."""

from datetime import datetime

from sqlalchemy import CheckConstraint, func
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

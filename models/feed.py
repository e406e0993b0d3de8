"""The feed, and the tallies that move with it."""

from datetime import datetime

from sqlalchemy import CheckConstraint
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Big, Key


class FeedCounter(Base):
    """Writers hold this one row until they commit, so cursors become visible in order."""

    __tablename__ = "feed_counter"
    __table_args__ = (CheckConstraint("id = 1", name="one_row"),)

    id: Mapped[Key]
    cursor: Mapped[Big]
    commits: Mapped[Big]


class FeedEntry(Base):
    __tablename__ = "feed"

    cursor: Mapped[Big] = mapped_column(primary_key=True, autoincrement=False)
    commit_id: Mapped[Big]
    repository_id: Mapped[int]


class FeedConsumer(Base):
    __tablename__ = "feed_consumers"

    name: Mapped[str] = mapped_column(primary_key=True)
    cursor: Mapped[Big]
    # 0 for the whole feed. A narrowed reader passes entries by, so its place is no other's.
    repository_id: Mapped[Key] = mapped_column(server_default="0")


class RepositoryTally(Base):
    __tablename__ = "repository_tallies"

    repository_id: Mapped[Key]
    commits: Mapped[Big]


class MinuteTally(Base):
    __tablename__ = "minute_tallies"

    minute: Mapped[datetime] = mapped_column(primary_key=True)
    commits: Mapped[Big]

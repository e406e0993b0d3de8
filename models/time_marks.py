"""When transaction IDs were given out, which Postgres does not record."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base


class TimeMark(Base):
    """One a minute. The ID is the row's own `xmin`, which no backup carries to another server."""

    __tablename__ = "time_marks"

    at: Mapped[datetime] = mapped_column(primary_key=True)

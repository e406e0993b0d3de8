"""Who is who: mailmaps, and which people are bots."""

from sqlalchemy import ForeignKey, Identity, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Big, Bytewise


class MailmapEntry(Base):
    """What a mailmap says of one old address, or of one old address and name."""

    __tablename__ = "mailmap_entries"
    __table_args__ = (
        Index(
            "mailmap_entries_person",
            "old_email",
            text("COALESCE(md5(old_name), ''::text)"),  # a name may be too long for a B-tree
            text("COALESCE(repository_id, 0)"),
        ),
    )

    id: Mapped[Big] = mapped_column(Identity(), primary_key=True)
    repository_id: Mapped[int | None] = mapped_column(  # none in the user's own mailmap
        ForeignKey("repositories.id", ondelete="CASCADE"), index=True
    )
    old_email: Mapped[Bytewise]  # with A to Z in lower case
    old_name: Mapped[Bytewise | None]  # likewise
    name: Mapped[str | None]
    email: Mapped[str | None]


class BotPattern(Base):
    """The user's additions and exceptions to the rule for bots."""

    __tablename__ = "bot_patterns"

    pattern: Mapped[Bytewise] = mapped_column(primary_key=True)  # `*` is its only wildcard
    is_bot: Mapped[bool]


class Mailmap(Base):
    """Which `.mailmap` a repository's entries come from."""

    __tablename__ = "mailmaps"

    repository_id: Mapped[int] = mapped_column(
        ForeignKey("repositories.id", ondelete="CASCADE"), primary_key=True
    )
    tip: Mapped[Bytewise | None]  # of the default branch; none if the next crawl must look again
    blob_id: Mapped[Bytewise | None]  # none if there is no such file
    problem: Mapped[str | None]  # why the entries are not those of `tip`

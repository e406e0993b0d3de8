"""What commit messages say. `db rederive` works all of it out again."""

from sqlalchemy import CheckConstraint, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from models.base import Base, Big, Bytewise, CommitKey, Key, radix_index


class Trailer(Base):
    __tablename__ = "trailers"
    # A few keys repeat millions of times, which slows a radix tree and makes it ten times a
    # B-tree's size. So it takes only those that are too long for one.
    __table_args__ = (
        Index(
            None,
            "key",
            postgresql_ops={"key": "text_pattern_ops"},
            postgresql_where=text("octet_length(key) <= 1000"),
        ),
        radix_index(
            "key", name="trailers_long_key", postgresql_where=text("octet_length(key) > 1000")
        ),
        radix_index("value"),
    )

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    key: Mapped[str]
    value: Mapped[str]


class CommitLink(Base):
    __tablename__ = "commit_links"
    __table_args__ = (CheckConstraint("kind IN ('revert', 'reland', 'cherry-pick')", name="kind"),)

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    kind: Mapped[str]
    target_sha: Mapped[Bytewise] = mapped_column(index=True)


class CommitName(Base):
    """A commit's own names, such as `review:579337`, and its targets that are not full IDs."""

    __tablename__ = "commit_names"
    __table_args__ = (
        CheckConstraint("kind IN ('own', 'revert', 'reland', 'cherry-pick')", name="kind"),
    )

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    kind: Mapped[str]
    name: Mapped[Bytewise] = mapped_column(index=True)


class RevertChecksum(Base):
    """Lets a commit find the `Revert "…"` commits whose changes are the inverse of its own."""

    __tablename__ = "revert_checksums"

    commit_id: Mapped[CommitKey]
    checksum: Mapped[Big] = mapped_column(index=True)  # ingest.checksum()


class OutdatedMessage(Base):
    """A message that older rules read. The scheduler, or a question, reads it again."""

    __tablename__ = "outdated_messages"

    commit_id: Mapped[CommitKey]


class CommitBug(Base):
    __tablename__ = "commit_bugs"
    __table_args__ = (
        radix_index("bug"),
        Index(
            "commit_bugs_number",  # for git.bug_mentions
            text(r""""substring"(bug, '([0-9]{1,11})(?\:#c[a-z]*[0-9]+)?[^0-9]*$')"""),
        ),
    )

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    bug: Mapped[str]
    fixes: Mapped[bool]


class CommitPosition(Base):
    __tablename__ = "commit_positions"

    commit_id: Mapped[CommitKey]
    position: Mapped[Key]
    ref: Mapped[str]
    number: Mapped[Big] = mapped_column(index=True)

"""The declarative base, and column types that several tables share."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import BigInteger, DateTime, ForeignKey, Index, MetaData, Text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import DeclarativeBase, mapped_column

# Byte order lets a B-tree serve prefixes, and sorts IDs as Python does.
BYTEWISE = Text(collation="C")

Bytewise = Annotated[str, mapped_column(BYTEWISE)]
Big = Annotated[int, mapped_column(BigInteger)]
RepositoryKey = Annotated[int, mapped_column(ForeignKey("repositories.id"), primary_key=True)]

# Tables that are loaded in bulk have no foreign keys: checking each row would cost more than
# writing it, and the one transaction that writes a commit also writes all that belongs to it.
CommitKey = Annotated[int, mapped_column(BigInteger, primary_key=True, autoincrement=False)]
Key = Annotated[int, mapped_column(primary_key=True, autoincrement=False)]


class Base(DeclarativeBase):
    metadata = MetaData(
        schema="ingest",
        naming_convention={
            "pk": "%(table_name)s_pkey",
            "uq": "%(table_name)s_%(column_0_N_name)s_key",
            "fk": "%(table_name)s_%(column_0_name)s_fkey",
            "ix": "%(table_name)s_%(column_0_N_name)s",
            "ck": "%(table_name)s_%(constraint_name)s",
        },
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        datetime: DateTime(timezone=True),
        list[str]: ARRAY(BYTEWISE),
        dict[str, Any]: JSONB,
    }


def radix_index(column: str, name: str | None = None, **options: Any) -> Index:
    """Serves equality and prefixes, and unlike a B-tree takes values of any length."""
    return Index(name, column, postgresql_using="spgist", **options)

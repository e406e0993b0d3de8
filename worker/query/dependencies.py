"""The dependencies that a range moved. Their commits are in the log."""

from collections.abc import Sequence
from dataclasses import dataclass

from worker.db.connection import Transaction

_FROM = """
FROM ingest.repository_id(%(repository)s) here,
    ingest.range_dependencies(here, %(old)s, %(new)s, %(paths)s::text[]) d
"""
_MOVED = f"""
SELECT path, url, nullif(old_revision, ''), nullif(new_revision, ''), old_sha, new_sha, rolls,
       added IS NOT NULL, problem, failed
{_FROM}
"""
_UNSETTLED = f"SELECT true {_FROM} WHERE NOT settled LIMIT 1"
_ENDS_ARE_READ = """
SELECT ingest.pins_at(here, %(old)s) IS NOT NULL AND ingest.pins_at(here, %(new)s) IS NOT NULL
FROM ingest.repository_id(%(repository)s) here
"""
_MOVES_ARE_READ = """
SELECT NOT EXISTS (
    SELECT FROM ingest.commits c
    WHERE c.id = ANY ((ingest.between(here, %(old)s, %(new)s)).ids)
      AND NOT ingest.moves_known(here, c, has_manifest))
FROM ingest.repository_id(%(repository)s) here, ingest.has_manifest(here, %(new)s) has_manifest
"""


@dataclass(frozen=True)
class Dependency:
    """Its pins as written and as IDs. One that was added or dropped has not `failed`."""

    path: str
    url: str | None
    old: str | None
    new: str | None
    old_sha: str | None
    new_sha: str | None
    rolls: int
    opened: bool
    problem: str | None
    failed: bool


@dataclass(frozen=True)
class Span:
    """A stored range, by its repository's URL and its two IDs."""

    repository: str
    old: str
    new: str
    paths: Sequence[str] | None = None


def moved(tx: Transaction, span: Span) -> list[Dependency]:
    return [Dependency(*row) for row in tx.rows(_MOVED, **vars(span))]


def ends_are_read(tx: Transaction, span: Span) -> bool:
    """Whether the pins of both are stored."""
    return bool(tx.value(_ENDS_ARE_READ, **vars(span)))


def moves_are_read(tx: Transaction, span: Span) -> bool:
    """Whether it is known what each commit between the ends has moved."""
    return bool(tx.value(_MOVES_ARE_READ, **vars(span)))


def are_settled(tx: Transaction, span: Span) -> bool:
    """Whether no fetch could add to the answer."""
    is_read = ends_are_read(tx, span) and moves_are_read(tx, span)
    return is_read and not tx.value(_UNSETTLED, **vars(span))

"""The kinds of target. A repository is always a canonical URL."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class CommitTarget:
    repository: str
    revision: str


@dataclass(frozen=True, slots=True)
class RangeTarget:
    repository: str
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class HistoryTarget:
    repository: str
    revision: str


@dataclass(frozen=True, slots=True)
class RepositoryTarget:
    repository: str


@dataclass(frozen=True, slots=True)
class IndexTarget:
    """A host, or a prefix on one, with no final slash."""

    url: str


@dataclass(frozen=True, slots=True)
class DocumentTarget:
    path: Path
    repository: str | None


Target = (
    CommitTarget | RangeTarget | HistoryTarget | RepositoryTarget | IndexTarget | DocumentTarget
)


@dataclass(frozen=True, slots=True)
class BadLine:
    """A line of a list that is no target. Numbers start at 1."""

    number: int
    reason: str

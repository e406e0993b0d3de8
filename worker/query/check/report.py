"""What a check found. None means that it could not be found out."""

from dataclasses import dataclass, field
from typing import Literal

from worker.records import Via


@dataclass(frozen=True)
class Page:
    """A log with files."""

    commits: int
    seconds: float


@dataclass(frozen=True)
class RefCost:
    """In requests, for a first crawl and apart from the pages of the commits themselves."""

    likely: int
    at_most: int


@dataclass
class Report:
    url: str
    credentials: list[str] = field(default_factory=list)  # where they came from
    repositories: int | None = None  # in the index, if the URL is one
    repository: str | None = None  # the one that was tried
    failure: str | None = None  # why nothing can be ingested
    answers: bool = False
    via: Via = "gitiles"  # the source that a crawl would choose
    serves_git: bool | None = None
    filters: bool = False  # by Git, commits can come without their files' contents
    branches: int | None = None
    tags: int | None = None
    default_branch: str | None = None
    logs: bool | None = None
    pages_with_files: bool | None = None
    pages: list[Page] = field(default_factory=list)
    times: Literal["offsets", "utc", "other zone", "unknown zone"] | None = None
    ref_cost: RefCost | None = None
    problems: list[str] = field(default_factory=list)
    requests: int = 0
    throttled: int = 0

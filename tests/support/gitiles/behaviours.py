"""Lasting ways in which large hosts are reported to behave. Each serves as `Gitiles.before`."""

from dataclasses import dataclass, field

from .faults import Fault, Status
from .messages import Request
from .repository import GitRepository
from .source import Refs


def log_size(request: Request, *, with_files: bool) -> int:
    is_wanted = "/+log/" in request.path and ("name-status" in request.query) == with_files
    return int(request.query["n"]) if is_wanted else 0


@dataclass
class TimeLimit:
    """A proxy that gives up on a page above so many commits, or a listing above so many."""

    page: int
    listing: int
    fault: Fault

    def __call__(self, request: Request) -> Fault | None:
        too_long = log_size(request, with_files=True) > self.page
        return (
            self.fault if too_long or log_size(request, with_files=False) > self.listing else None
        )


@dataclass
class Quota:
    """After each large page, the next few requests get 429."""

    large: int
    refusals: int
    _owed: int = field(default=0, init=False)

    def __call__(self, request: Request) -> Fault | None:
        if self._owed > 0:
            self._owed -= 1
            return Status(429)
        if log_size(request, with_files=True) >= self.large:
            self._owed = self.refusals
        return None


class Replicated(GitRepository):
    """A repository with a replica, which answers from the refs that it last copied."""

    def __init__(self, path) -> None:
        super().__init__(path)
        self.replica_answers = False
        self.replicate()

    def replicate(self) -> None:
        self._copied = super().refs()

    def refs(self) -> Refs:
        return self._copied if self.replica_answers else super().refs()

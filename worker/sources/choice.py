"""Which source reads a repository: Gitiles wherever it answers, and else Git's own protocol."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property
from typing import TypeVar

from worker.errors import (
    DeniedError,
    GarbledError,
    IngestError,
    NotFoundError,
    PassingError,
    PermanentError,
    RedirectLoopError,
    TooLargeError,
)
from worker.formats.answers import Body
from worker.records import Via
from worker.sources.answers import UNKNOWN_REPOSITORY
from worker.sources.client import Client
from worker.sources.git.api import GitRemote, Work
from worker.sources.gitiles.api import GitilesRemote
from worker.sources.remote import Remote
from worker.targets import pages

T = TypeVar("T")


class _GitIsBetter(Exception):
    """Not an IngestError, so that it passes through whatever the step does about those."""


class Choice:
    """`via` starts as what is known of the repository, and ends as what has been learnt."""

    def __init__(
        self,
        client: Client,
        url: str,
        via: Via | None,
        *,
        is_forced: bool = False,
        work: Work | None = None,
        kept: Mapping[str, Body] = {},
    ) -> None:
        self.via: Via | None = via
        self.has_gitiles: bool | None = None  # known only once Git has been chosen over it
        self._url, self._is_forced = url, is_forced
        self.git = GitRemote(client, url, work)
        self.gitiles = GitilesRemote(client, url, kept, None if is_forced else self._consider_git)

    def run(self, step: Callable[[Remote], T]) -> T:
        """The step starts again if the source changes under it."""
        with closing(self.git):
            if not (self.via == "git" or (self.via is None and pages.is_forge(self._url))):
                try:
                    return step(self.gitiles)
                except _GitIsBetter:
                    pass
                finally:
                    self.via = "gitiles" if self.gitiles.has_answered else self.via
            self.via = "git"
            try:
                return step(self.git)
            except (DeniedError, NotFoundError) as error:
                is_lost = isinstance(error, DeniedError) or error.reason in UNKNOWN_REPOSITORY
                self.via = None if is_lost and not self._is_forced else "git"
                raise

    @cached_property
    def refusal_of_git(self) -> IngestError | None:
        try:
            self.git.connection.greet(wait=True)
        except (PassingError, PermanentError) as refusal:
            return refusal
        return None

    def _consider_git(self, error: IngestError, view: str) -> None:
        refuses_logs = isinstance(error, DeniedError) and view == "+log"
        is_known = self.via == "gitiles" or self.gitiles.has_answered
        if is_known and not (isinstance(error, DeniedError) and view in ("+log", "+refs")):
            return
        if not _may_be_no_gitiles(error):
            return
        if refusal := self.refusal_of_git:
            # Where no Gitiles is, what Git was told is the cause: it may want credentials.
            if isinstance(refusal, PermanentError) and isinstance(error, NotFoundError):
                raise refusal from None
            cause, _, step = str(error).partition(". ")
            error.args = (f"{cause}. Git's own protocol was tried too, and refused. {step}",)
            return
        if refuses_logs or not self._gitiles_answers():
            self.has_gitiles = is_known or refuses_logs
            raise _GitIsBetter

    def _gitiles_answers(self) -> bool:
        """A first 404 may be a replica's, or be about one revision only."""
        try:
            self.gitiles.probe()
        except IngestError as error:
            if _may_be_no_gitiles(error):
                return False
            raise
        return True


def _may_be_no_gitiles(error: IngestError) -> bool:
    if isinstance(error, NotFoundError):
        return not error.reason
    is_refusal = isinstance(error, GarbledError | RedirectLoopError | PermanentError)
    return is_refusal and not isinstance(error, TooLargeError)

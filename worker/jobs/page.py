"""A set of wanted commits, and one log request that should bring them with their files."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from worker import formats
from worker.db import lookup
from worker.db.connection import Transaction
from worker.errors import (
    CrashError,
    DeniedError,
    HostError,
    IngestError,
    NotFoundError,
    PermanentError,
    TooSlowError,
)
from worker.jobs import revisions
from worker.jobs.batch import Batch
from worker.jobs.crawl import frontier
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger import changes
from worker.ledger.job import Job, NewJob, Priority
from worker.records import Node

PAGE_COMMITS = 1000
SMALL_PAGE = 100
_WIDEST_GAP = 25  # unwanted commits in a row that are cheaper to receive than another request


class PageState(State):
    """The request +log/BASE..REVISION?s=START&n=SIZE"""

    revision: str | None = None
    base: str | None = None
    start: str | None = None
    size: int = 0
    shared: bool = False  # a page for enqueued IDs, which wait on it
    log_refused: bool = False


class PageKind(Kind[PageState, Fetched, Parsed]):
    name, state = "page", PageState
    batched = True

    def fetch(self, job: Job[PageState], fetching: Fetching) -> Fetched:
        remote, page = fetching.remote, job.progress
        assert page.revision is not None
        try:
            body = remote.log(
                page.revision, page.size, base=page.base, start=page.start, files=True
            )
        except HostError as error:
            raise revisions.blame(remote, error) from None
        if revisions.shows_offsets(body):
            return Fetched(body)
        probes = formats.zone_probes(formats.commits(body.read()).commits)
        return Fetched(body, [remote.raw_commit(sha) for sha in probes])

    def parse(self, job: Job[PageState], fetched: Fetched) -> Parsed:
        assert fetched.main is not None
        commits = formats.commits(fetched.main.read()).commits
        if fetched.raws:
            commits = formats.settle_zone(
                commits, [formats.raw_commit(r.read()) for r in fetched.raws]
            )
        wanted = set(job.wanted or ())
        return Parsed([commit for commit in commits if commit.sha in wanted])

    def store(self, job: Job[PageState], parsed: Parsed, batch: Batch) -> None:
        brought = {commit.sha for commit in parsed.commits}
        missing = [sha for sha in job.wanted or () if sha not in brought]
        inexact = [commit.sha for commit in parsed.commits if not commit.times_exact]
        singles = [job.child("commit", revision=sha) for sha in inexact]
        halves = []
        if job.progress.log_refused or len(job.wanted or ()) == 1:
            singles += [job.child("commit", revision=sha, commits=1) for sha in missing]
        else:
            middle = (len(missing) + 1) // 2
            halves = [_part(job, half) for half in (missing[:middle], missing[middle:]) if half]
        # Enqueued IDs have jobs of their own, which go on alone once the page has ended.
        changes.add(batch.tx, halves if job.progress.shared else halves + singles)
        if not missing:
            frontier.page_delivered(batch.tx, job)
        job.commits = min(job.commits, len(brought))
        job.finish()

    def recover(self, job: Job[PageState], error: IngestError) -> bool:
        """Goes to be stored with nothing, which splits it."""
        if isinstance(error, DeniedError):
            job.progress.log_refused = True
        elif isinstance(error, NotFoundError) and job.attempts > 1:
            job.progress.revision = None
        elif isinstance(error, CrashError):
            if job.attempts < 3 or (job.stage == "store" and not job.size):
                return False
        elif not isinstance(error, HostError | TooSlowError | PermanentError):
            return False
        job.go_to("store")
        return True

    def is_starting(self, job: Job[PageState]) -> bool:
        return False

    def covers(self, later: Job[PageState], failure: Job[PageState]) -> bool:
        return False

    def is_mended(self, tx: Transaction, failure: Job[PageState]) -> bool:
        return lookup.holds_all(tx, failure.repository_id, lookup.Scope.of(failure.wanted or ()))


def plan(
    job: Job[Any], nodes: Sequence[Node], wanted: Container[str], listing: PageState
) -> list[NewJob]:
    """Pages that bring the wanted commits of a listing, by the request that listed them."""
    order = [node.sha for node in nodes]
    runs = list(_runs([place for place, sha in enumerate(order) if sha in wanted]))
    small = sum(map(len, runs)) <= SMALL_PAGE
    return [
        job.child(
            "page",
            wanted=[order[place] for place in run],
            commits=0 if listing.shared else len(run),
            priority=min(job.priority, Priority.PAGE) if small else Priority.PAGE,
            progress=replace(listing, start=order[run[0]], size=run[-1] - run[0] + 1),
        )
        for run in runs
    ]


def _runs(places: Sequence[int]) -> Iterator[list[int]]:
    run: list[int] = []
    for place in places:
        if run and (place - run[-1] > _WIDEST_GAP + 1 or place - run[0] >= PAGE_COMMITS):
            yield run
            run = []
        run.append(place)
    if run:
        yield run


def _part(job: Job[PageState], wanted: list[str]) -> NewJob:
    page = job.progress
    request = PageState(revision=wanted[0], size=len(wanted), shared=page.shared)
    if page.revision:  # else it has vanished, as after a force-push
        request = replace(request, revision=page.revision, base=page.base, start=wanted[0])
    return job.child(
        "page", wanted=wanted, progress=request, commits=0 if page.shared else len(wanted)
    )

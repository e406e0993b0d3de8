"""A set of wanted commits, and one log request that should bring them with their files."""

import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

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
from worker.jobs import log_requests, zones
from worker.jobs.batch import Batch
from worker.jobs.crawl import frontier
from worker.jobs.kind import Fetching, Kind, Parsed
from worker.jobs.log_requests import LogRequest
from worker.jobs.zones import FetchedLog
from worker.ledger import changes
from worker.ledger.job import Job, NewJob, Priority
from worker.records import Node

SMALL_PAGE = 100
_WIDEST_GAP = 25  # unwanted commits in a row that are cheaper to receive than another request


class LogPageState(LogRequest):
    span: int = 0  # the size that would bring all that is wanted
    direct: bool = False  # the log of `start` is the same, and spares the host the walk down to it
    shared: bool = False  # a page for enqueued IDs, which wait on it
    log_refused: bool = False


LogPage = Job[LogPageState]


class LogPageKind(Kind[LogPageState, FetchedLog, Parsed]):
    name, state, fetched = "page", LogPageState, FetchedLog
    batched = True

    def fetch(self, job: LogPage, fetching: Fetching) -> FetchedLog | None:
        if left_to_others(job, fetching):
            return None
        revision = job.progress.start if job.progress.direct else None
        body = log_requests.ask(
            job, fetching, files=True, revision=revision, wanted=job.wanted or ()
        )
        return zones.with_evidence(job, fetching, body)

    def parse(self, job: LogPage, fetched: FetchedLog) -> Parsed:
        wanted = set(job.wanted or ())
        return Parsed([commit for commit in zones.read(fetched) if commit.sha in wanted])

    def store(self, job: LogPage, parsed: Parsed, batch: Batch) -> None:
        page, wanted = job.progress, job.wanted or []
        brought = {commit.sha for commit in parsed.commits}
        others = lookup.stored(batch.tx, job.repository_id, set(wanted) - brought)
        batch.adopt(job, others)
        missing = [sha for sha in wanted if sha not in brought and sha not in others]
        partial = [commit.sha for commit in parsed.commits if not commit.times_exact]
        partial += sorted(sha for sha in others if not others[sha].whole)
        singles, parts = [job.child("commit", revision=sha) for sha in partial], []
        if page.log_refused or len(wanted) == 1:
            singles += [job.child("commit", revision=sha, commits=1) for sha in missing]
        elif missing:
            most = log_requests.most(batch.tx, batch.settings, job.host, files=True)
            parts = _parts(job, missing, most, halve=len(missing) == len(wanted))
        # Enqueued IDs have jobs of their own, which go on alone once the page has ended.
        changes.add(batch.tx, parts if page.shared else parts + singles)
        if not missing:
            frontier.page_delivered(batch.tx, job)
        job.commits = min(job.commits, len(wanted) - len(missing))
        job.finish()

    def recover(self, job: LogPage, error: IngestError) -> bool:
        """Goes to be stored with nothing, which splits it."""
        page = job.progress
        if isinstance(error, NotFoundError) and page.direct:  # some hosts refuse old IDs
            page.direct = False
            job.made_progress()
            job.go_to("fetch")
            return True
        if isinstance(error, DeniedError):
            page.log_refused = True
        elif isinstance(error, NotFoundError) and job.retries.misses:
            page.revision = None
        elif isinstance(error, CrashError):
            if job.attempts < 3 or (job.stage == "store" and not job.size):
                return False
        elif not isinstance(error, HostError | TooSlowError | PermanentError):
            return False
        job.go_to("store")
        return True

    def is_starting(self, job: LogPage) -> bool:
        return False

    def covers(self, later: LogPage, failure: LogPage) -> bool:
        return False

    def is_mended(self, tx: Transaction, failure: LogPage) -> bool:
        return lookup.holds_all(tx, failure.repository_id, lookup.Scope.of(failure.wanted or ()))


def left_to_others(job: Job[Any], fetching: Fetching) -> bool:
    """True if it has sent the job on, since a fork has brought many of its commits, or will."""
    wanted = job.wanted or []
    with fetching.database.statements() as tx:
        if fork_page := frontier.earlier_page_of_a_fork(tx, job):
            job.wait("fetch", blocked_by=fork_page)
            return True
        # Most often there are none, which a sample shows.
        if len(wanted) > SMALL_PAGE and not lookup.stored(tx, job.repository_id, wanted[::10]):
            return False
        stored = lookup.stored(tx, job.repository_id, wanted)
    if 10 * sum(row.whole for row in stored.values()) <= len(wanted):
        return False
    job.go_to("store")
    return True


def plan(
    job: Job[Any], nodes: Sequence[Node], wanted: Container[str], listing: LogPageState, most: int
) -> list[NewJob]:
    """Pages that bring the wanted commits of a listing, by the request that listed them."""
    runs = list(_runs([place for place, node in enumerate(nodes) if node.sha in wanted], most))
    small = sum(map(len, runs)) <= SMALL_PAGE
    pages = []
    for run in runs:
        span = nodes[run[0] : run[-1] + 1]
        request = replace(listing, start=span[0].sha, size=len(span), span=len(span))
        request.direct = run[0] > 0 and _all_below_the_first(span)
        new = job.child("page", wanted=[nodes[place].sha for place in run], progress=request)
        new.commits = 0 if listing.shared else len(run)
        new.priority = min(job.priority, Priority.PAGE) if small else Priority.PAGE
        pages.append(new)
    return pages


def _runs(places: Sequence[int], most: int) -> Iterator[list[int]]:
    run: list[int] = []
    for place in places:
        if run and (place - run[-1] > _WIDEST_GAP + 1 or place - run[0] >= most):
            yield run
            run = []
        run.append(place)
    if run:
        yield run


def _all_below_the_first(nodes: Sequence[Node]) -> bool:
    reached = {nodes[0].sha}
    for node in nodes:
        if node.sha not in reached:
            return False
        reached.update(node.parents)
    return True


def _parts(job: LogPage, missing: list[str], most: int, *, halve: bool) -> list[NewJob]:
    page = job.progress
    spread = max((page.span or page.size) / len(job.wanted or ()), 1)  # listed for each one wanted
    each = max(min(int(most / spread), (len(missing) + halve) // (1 + halve)), 1)
    parts = []
    for start in range(0, len(missing), each):
        wanted = missing[start : start + each]
        size = math.ceil((len(wanted) - 1) * spread) + 1
        request = LogPageState(wanted[0], size=size, span=size, shared=page.shared)
        if page.revision:  # else it has vanished, as after a force-push
            request.revision, request.base, request.start = page.revision, page.base, wanted[0]
        commits = 0 if page.shared else len(wanted)
        parts.append(job.child("page", wanted=wanted, progress=request, commits=commits))
    return parts

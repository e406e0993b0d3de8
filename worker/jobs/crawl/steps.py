"""A crawl: take the refs, walk until the frontier is empty, await the pages, publish the refs."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from worker.db.connection import Transaction
from worker.db.lookup import Scope
from worker.errors import IngestError, NotFoundError, TooLargeError, WrongDocumentError
from worker.gitiles.answers import NOT_A_COMMIT
from worker.gitiles.api import Remote
from worker.jobs import revisions, walking
from worker.jobs.batch import Batch
from worker.jobs.crawl import listings, refs, requests
from worker.jobs.crawl.frontier import Edge, Frontier, Rank
from worker.jobs.crawl.state import Crawl, CrawlState, FetchedRefs, ParsedCrawl
from worker.jobs.kind import KINDS, Fetching, Kind
from worker.ledger import changes
from worker.ledger.job import NewJob
from worker.records import Walk
from worker.targets import HistoryTarget, RepositoryTarget
from worker.text import count

_LOCAL_STEPS = 200  # in one transaction
_NOT_A_REF_NAME = re.compile(r"HEAD|[0-9a-f]{7,40}|.*[~^*?\[].*")
_OTHER_REFS = re.compile("refs/(?!heads/|tags/)")


class CrawlKind(Kind[CrawlState, FetchedRefs, ParsedCrawl]):
    name, state, fetched, parsed = "crawl", CrawlState, FetchedRefs, ParsedCrawl
    targets = (RepositoryTarget, HistoryTarget)
    counts, refreshes_repository = "walked", True

    def submit(
        self, tx: Transaction, jobs: Mapping[RepositoryTarget | HistoryTarget, NewJob]
    ) -> list[int]:
        for target, job in jobs.items():
            if isinstance(target, HistoryTarget):
                names = () if _NOT_A_REF_NAME.fullmatch(target.revision) else (target.revision,)
                job.revision, job.options = target.revision, replace(job.options, refs=names)
        return [requests.request(tx, job) for job in jobs.values()]

    def fetch(self, job: Crawl, fetching: Fetching) -> FetchedRefs | None:
        if job.progress.step == "start":
            return _fetch_refs(job, fetching)
        try:
            fetched = walking.fetch(job, fetching.remote, job.options.since)
        except NotFoundError:
            if job.progress.step == "single" and _tags_no_commit(job, fetching.remote):
                return FetchedRefs()
            raise
        return FetchedRefs(fetched.main, fetched.raws)

    def parse(self, job: Crawl, fetched: FetchedRefs) -> ParsedCrawl:
        if job.progress.step == "start":
            return ParsedCrawl(refs=listings.read(fetched), head=listings.read_head(fetched))
        if not (fetched.main or fetched.raws):
            return ParsedCrawl(walk=Walk([], None))
        found = walking.read(job, fetched)
        return ParsedCrawl(found.commits, found.walk)

    def store(self, job: Crawl, parsed: ParsedCrawl, batch: Batch) -> None:
        frontier, progress = Frontier(batch.tx, job), job.progress
        job.made_progress()
        if progress.step == "start":
            _begin(job, parsed, frontier, batch)
        elif progress.step != "advance":
            assert progress.sha is not None
            if parsed.walk is None:
                frontier.park(progress.sha)
            elif parsed.walk.nodes:
                _absorb(job, parsed.walk, frontier, batch)
            elif progress.step == "single":
                refs.peel(batch.tx, job, progress.sha, None)
                frontier.remove([progress.sha])
            else:
                return _ask_another_way(job)
        return _advance(job, frontier, batch)

    def recover(self, job: Crawl, error: IngestError) -> bool:
        progress = job.progress
        if progress.step == "walk" and isinstance(error, NotFoundError):
            if not (progress.base or job.attempts > 1):
                return False
            job.made_progress()
            _ask_another_way(job)
            return True
        lost = isinstance(error, NotFoundError | TooLargeError | WrongDocumentError)
        if progress.step == "single" and lost and job.attempts > 1:
            job.go_to("store")  # with nothing, which parks the commit
            return True
        return walking.recover(job, error)

    def is_starting(self, job: Crawl) -> bool:
        return job.progress.step == "start"

    def scope(self, tx: Transaction, job: Crawl) -> Scope:
        return refs.scope(tx, job)

    def restart(self, tx: Transaction, job: Crawl) -> None:
        """It starts over, which is cheap, since what it walked stays walked."""
        job.stage, job.size, job.progress = "fetch", 0, CrawlState()
        job.commits = requests.commits_held(tx, job.repository_id)

    def covers(self, later: Crawl, failure: Crawl) -> bool:
        """A full crawl that succeeds also covers those of some of its branches and tags."""
        new, old = ((job.options.refs, job.options.since) for job in (later, failure))
        is_full = new == ((), None) and later.error is None
        wider = is_full and not any(map(_OTHER_REFS.match, failure.options.refs))
        return later.revision == failure.revision and (new == old or wider)


def _fetch_refs(job: Crawl, fetching: Fetching) -> FetchedRefs | None:
    with fetching.database.transaction(durable=False) as tx:
        if holder := requests.take_turn(tx, job):
            job.follows = holder
            job.note = f"An earlier crawl of {job.url} had not ended, so that goes first."
            job.wait("fetch", blocked_by=holder)
            return None
        known = refs.known(tx, job.repository_id)
    if job.revision:
        job.progress.tip = revisions.resolve(fetching.remote, job.revision)
    covered = refs.coverage(job)
    return listings.fetch(fetching.remote, covered, known) if covered else FetchedRefs()


def _tags_no_commit(job: Crawl, remote: Remote) -> bool:
    """Only a tag's name, not its ID, makes the host say that it leads to a blob or tree."""
    try:
        if job.progress.tag:
            remote.commit(job.progress.tag)
    except NotFoundError as error:
        return error.reason == NOT_A_COMMIT
    return False


def _ask_another_way(job: Crawl) -> None:
    """Without a base, which may be gone; from a tip, as some hosts refuse old IDs; or alone."""
    walk = job.progress
    if walk.base:
        walk.base, walk.size = None, min(walk.size, walking.SHORT)
    elif walk.origin not in (None, walk.revision):
        walk.revision, walk.start = walk.origin, walk.sha
    else:
        walk.step = "single"
    job.go_to("fetch")


def _begin(job: Crawl, parsed: ParsedCrawl, frontier: Frontier, batch: Batch) -> None:
    frontier.settle_pages()
    frontier.reset()
    tips = refs.snapshot(batch.tx, job, parsed.refs, parsed.head)
    if tip := job.progress.tip:
        tips.append(Edge(tip, Rank.TAG, origin=tip))
    frontier.add(tips)
    covered = refs.coverage(job) or ()
    if job.options.refs and not tip and not any(name in covered for name in parsed.refs):
        job.note = f"No ref of {job.url} matches {', '.join(job.options.refs)}. Check --ref."
        job.commits = 0


def _absorb(job: Crawl, walk: Walk, frontier: Frontier, batch: Batch) -> None:
    progress = job.progress
    assert progress.sha is not None
    if (first := walk.nodes[0].sha) != progress.sha:  # the ID was an annotated tag's
        refs.peel(batch.tx, job, progress.sha, first)
        frontier.remove([progress.sha])
        frontier.add([Edge(first, Rank.TAG)])
    onward = Edge(walk.next, Rank.ONWARD, progress.origin, progress.base) if walk.next else None
    found = frontier.advance(walk.nodes, onward, progress.origin)
    frontier.await_pages(walking.request_files(job, walk, found, batch)[1], progress.origin)
    progress.walked = True


def _advance(job: Crawl, frontier: Frontier, batch: Batch) -> None:
    """Walks what is stored, up to a bound, until the host must be asked or nothing is left."""
    progress = job.progress
    progress.step, walked = "advance", 0
    for _ in range(_LOCAL_STEPS):
        if (following := frontier.next()) is None:
            return _settle(job, frontier, batch)
        edge, stored = following
        if not stored:
            return _aim(job, edge)
        if walked >= walking.LONG:
            break
        walk = Walk(frontier.stored_below(edge.sha, walking.LONG), None)
        found = frontier.advance(walk.nodes, None, edge.origin)
        walking.request_files(job, walk, found, batch)
        progress.walked, walked = True, walked + len(found)
    return job.go_to("store")


def _aim(job: Crawl, edge: Edge) -> None:
    """Starts small and grows, so that a short branch costs little and a long one few requests."""
    progress = job.progress
    # With --since, a base would hide the very times that end the walk.
    base = edge.base if job.options.since is None and edge.base != edge.sha else None
    size = walking.MEDIUM if base or edge.rank == Rank.DEFAULT else walking.SHORT
    if edge.rank == Rank.ONWARD:
        size = min(max(progress.size * 10, walking.SHORT), walking.LONG)
    progress.origin, progress.tag = edge.origin, edge.tag
    walking.aim(job, edge.sha, size, base)


def _settle(job: Crawl, frontier: Frontier, batch: Batch) -> None:
    tx, progress = batch.tx, job.progress
    if changes.with_open_children(tx, [job.id]):
        return job.wait("store")
    if page := frontier.settle_pages():  # an earlier crawl's, which `retry` has brought back
        return job.wait("store", blocked_by=page)
    if frontier.take_gaps_below(refs.open_tips(tx, job)):
        return job.go_to("store")
    parked = frontier.parked()
    if parked and not progress.restarted:
        # Most often a force-push took those commits away, and a new look at the refs shows it.
        job.progress = CrawlState(restarted=True, walked=True)
        return job.go_to("fetch")
    refs.publish(tx, job, good=not parked)
    if default_tip := refs.default_tip(tx, job.repository_id):
        for kind in KINDS.values():
            kind.on_crawled(job, default_tip, batch)
    if parked:
        return job.fail(
            f"The host did not give {count(len(parked), 'commit')}, such as {parked[0]}. The rest "
            "is stored, and refs above them have history_complete false. Crawl again later."
        )
    return job.finish()

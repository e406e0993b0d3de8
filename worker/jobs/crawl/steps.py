"""Takes the refs, walks the default branch and then the other tips, and publishes each ref."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from worker import formats
from worker.db.connection import Transaction
from worker.errors import (
    IngestError,
    NotFoundError,
    PermanentError,
    TooLargeError,
    WrongDocumentError,
)
from worker.jobs import revisions, walking
from worker.jobs.batch import Batch
from worker.jobs.crawl import listings, refs, requests, tips
from worker.jobs.crawl.frontier import Edge, Frontier, Rank
from worker.jobs.crawl.state import Crawl, CrawlState, FetchedRefs, ParsedCrawl
from worker.jobs.kind import KINDS, Fetching, Kind, typed
from worker.ledger import changes
from worker.ledger.job import NewJob
from worker.records import Walk
from worker.sources.answers import NOT_A_COMMIT
from worker.sources.remote import Remote
from worker.targets import HistoryTarget, RepositoryTarget
from worker.text import count

_LOCAL_STEPS = 200  # in one transaction
_BETWEEN_LOOKS = 2  # in units of the first retry's delay
_FEWEST_TIPS, _MOST_TIPS = 8, 256  # side by side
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
            fetched = walking.fetch(job, fetching, job.options.since)
        except NotFoundError:
            if job.progress.step == "single" and (verdict := _tags_no_commit(job, fetching.remote)):
                return verdict
            raise
        return FetchedRefs(fetched.main, fetched.raws)

    def parse(self, job: Crawl, fetched: FetchedRefs) -> ParsedCrawl:
        if job.progress.step == "start":
            return ParsedCrawl(refs=listings.read(fetched), head=listings.read_head(fetched))
        if not (fetched.main or fetched.raws):
            return ParsedCrawl(walk=Walk([], None), unsure=fetched.unsure)
        found = walking.read(job, fetched)
        return ParsedCrawl(found.commits, found.walk)

    def store(self, job: Crawl, parsed: ParsedCrawl, batch: Batch) -> None:
        frontier, progress = Frontier(batch.tx, job), job.progress
        job.made_progress()
        if progress.step == "start":
            if not _begin(job, parsed, frontier, batch):
                return job.go_to("fetch", delay=_BETWEEN_LOOKS * batch.settings.retry_seconds)
        elif progress.step != "advance":
            assert progress.sha is not None
            if parsed.walk is None:
                frontier.park(progress.sha)
            elif parsed.walk.nodes:
                _absorb(job, parsed.walk, frontier, batch)
            elif progress.step == "single":
                refs.peel(batch.tx, job, progress.sha, None, sure=not parsed.unsure)
                frontier.remove([progress.sha])
            else:
                return _ask_another_way(job)
        return _advance(job, frontier, batch)

    def recover(self, job: Crawl, error: IngestError) -> bool:
        progress = job.progress
        if progress.step == "walk" and isinstance(error, NotFoundError):
            if not (progress.base or job.retries.misses):
                return False
            job.made_progress()
            _ask_another_way(job)
            return True
        gone = isinstance(error, NotFoundError) and job.retries.misses
        unreadable = isinstance(error, TooLargeError | WrongDocumentError) and job.attempts > 1
        if progress.step == "single" and (gone or unreadable):
            job.go_to("store")  # with nothing, which parks the commit
            return True
        return walking.recover(job, error)

    def is_starting(self, job: Crawl) -> bool:
        return job.progress.step == "start"

    def restart(self, tx: Transaction, job: Crawl) -> None:
        """It starts over, which is cheap, since what it walked stays walked."""
        job.stage, job.size, job.progress = "fetch", 0, CrawlState()
        job.commits = requests.commits_held(tx, job.repository_id)

    def covers(self, later: Crawl, failure: Crawl) -> bool:
        """A full crawl that succeeds also covers those of some of its branches and tags."""
        if pushed := set(later.progress.pushed):
            if not (failure.progress.pushed and pushed.issuperset(failure.progress.pushed)):
                return False
            return later.options == failure.options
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
        default, is_first = refs.default_branch(tx, job), not refs.any_known(tx, job)
    if fetched := _fetch_pushed(job, fetching.remote, default):
        return fetched
    if job.revision:
        name, job.progress.tip = revisions.locate(fetching.remote, job.revision)
        if name != job.revision:
            raise PermanentError(
                f"{job.revision} is no ref, and the log of a path leaves commits out. "
                f"Give the whole log: {job.url}/+log/{name}"
            )
    covered = refs.coverage(job)
    return listings.fetch(fetching.remote, covered, is_first=is_first) if covered else FetchedRefs()


def _fetch_pushed(job: Crawl, remote: Remote, default: str | None) -> FetchedRefs | None:
    """Only the refs that events named, unless the default branch has to be found anew."""
    pushed = job.progress.pushed
    if default or not any(name.startswith(f"{listings.HEADS}/") for name in pushed):
        fetched = listings.fetch_named(remote, pushed)
        if pushed and (default not in pushed or default in listings.read(fetched)):
            return fetched
    job.progress.pushed = []
    return None


def _tags_no_commit(job: Crawl, remote: Remote) -> FetchedRefs | None:
    """Only a tag's name, not its ID, makes the host say that it leads to a blob or tree."""
    if (tag := job.progress.tag) is None:
        return None
    try:
        remote.commit(tag)
    except NotFoundError as error:
        if error.reason == NOT_A_COMMIT:
            return FetchedRefs()
        # A host that gives no reasons can only show that it lists a tag which it will not show.
        silent = not error.reason and job.retries.misses > 0
        if silent and formats.refs(remote.refs(tag).read(), tag).get(tag) == job.progress.sha:
            job.note = f"{tag} is left out for a day, since the host shows no commit for it."
            return FetchedRefs(unsure=True)
    return None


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


def _begin(job: Crawl, parsed: ParsedCrawl, frontier: Frontier, batch: Batch) -> bool:
    """False if the refs need another look."""
    if (edges := refs.snapshot(batch.tx, job, parsed.refs, parsed.head)) is None:
        return False
    frontier.settle_pages()
    frontier.reset()
    if tip := job.progress.tip:
        edges.append(Edge(tip, Rank.DEFAULT, origin=tip))
    frontier.add(edges)
    covered = refs.coverage(job) or ()
    by_option = job.options.refs and not (tip or job.progress.pushed)
    if by_option and not any(name in covered for name in parsed.refs):
        job.note = f"No ref of {job.url} matches {', '.join(job.options.refs)}. Check --ref."
        job.commits = 0
    return True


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
    progress.step, walked, settled = "advance", 0, False
    _absorb_tips(job, frontier, batch)
    for _ in range(_LOCAL_STEPS):
        edge, stored = frontier.next() or (None, False)
        if edge is None or (edge.rank > Rank.DEFAULT and not settled):
            # All that the tips so far reach is walked, so their refs need wait for no other.
            if not _settle(job, frontier, batch):
                return None
            if edge is None:
                return _end(job, frontier, batch)
            if not frontier.parked():
                refs.publish_walked(batch.tx, job)
            settled = True
        if not stored:
            by_tips = (
                edge.rank > Rank.DEFAULT and not progress.log_refused and frontier.has_walked()
            )
            return _send_tips(job, edge.rank, frontier, batch) if by_tips else _aim(job, edge)
        if walked >= walking.LONG:
            break
        walk = Walk(frontier.stored_below(edge.sha, walking.LONG), None)
        found = frontier.advance(walk.nodes, None, edge.origin)
        progress.revision, progress.base = edge.sha, None  # for any that are being removed
        frontier.await_pages(walking.request_files(job, walk, found, batch)[1], edge.origin)
        progress.walked, walked = True, walked + len(found)
    return job.go_to("store")


def _aim(job: Crawl, edge: Edge) -> None:
    """Starts small and grows, so that a short branch costs little and a long one few requests."""
    progress = job.progress
    # With --since, a base would hide the very times that end the walk.
    base = edge.base if job.options.since is None and edge.base != edge.sha else None
    size = walking.MEDIUM if base or edge.rank == Rank.DEFAULT else walking.SHORT
    if edge.base and job.options.since is not None:  # a push, whose listing nothing bounds
        size = walking.SHORT
    if edge.rank == Rank.ONWARD:
        size = min(max(progress.size * 10, walking.SHORT), walking.LONG)
    progress.origin, progress.tag = edge.origin, edge.tag
    walking.aim(job, edge.sha, size, base)


def _send_tips(job: Crawl, rank: int, frontier: Frontier, batch: Batch) -> None:
    progress, edges = job.progress, frontier.unstored(rank)
    progress.tip_count = min(max(2 * progress.tip_count, _FEWEST_TIPS), _MOST_TIPS)
    edges = (tips.newest_of_each_line(edges) if rank == Rank.TAG else edges)[: progress.tip_count]
    shas, size = [edge.sha for edge in edges], progress.tip_size or tips.FIRST_SIZE
    jobs = [
        job.child("tip", revision=sha, wanted=[sha], progress=tips.TipState(sha, size=size))
        for sha in shas
    ]
    progress.tips = changes.add(batch.tx, jobs)
    frontier.await_pages({id_: [sha] for id_, sha in zip(progress.tips, shas, strict=True)}, None)
    frontier.rerank(shas, Rank.SIDE)  # so that one which its job does not get is listed next
    job.wait("store")


def _absorb_tips(job: Crawl, frontier: Frontier, batch: Batch) -> None:
    progress = job.progress
    ended = typed(changes.read(batch.tx, progress.tips)) if progress.tips else []
    progress.tips = []
    for tip in ended:
        if tip.progress.nodes:
            progress.sha = progress.revision = progress.origin = tip.revision
            progress.base = None
            _absorb(job, Walk(tip.progress.nodes, None), frontier, batch)
    if ended:
        progress.tip_size = tips.size_after(ended)


def _settle(job: Crawl, frontier: Frontier, batch: Batch) -> bool:
    """True if nothing more can be had of what is walked. Otherwise the job has been sent on."""
    if changes.with_open_children(batch.tx, [job.id]):
        job.wait("store")
    elif page := frontier.settle_pages():  # an earlier crawl's, which `retry` has brought back
        job.wait("store", blocked_by=page)
    elif frontier.take_gaps_below(refs.open_tips(batch.tx, job)):
        job.go_to("store")
    else:
        return True
    return False


def _end(job: Crawl, frontier: Frontier, batch: Batch) -> None:
    parked = frontier.parked()
    if parked and not job.progress.restarted:
        # Most often a force-push took those commits away, and a new look at the refs shows it.
        job.progress = CrawlState(restarted=True, walked=True)
        return job.go_to("fetch")
    refs.publish(batch.tx, job, good=not parked)
    if default_tip := refs.default_tip(batch.tx, job.repository_id):
        for kind in KINDS.values():
            kind.on_crawled(job, default_tip, batch)
    if parked:
        return job.fail(
            f"The host left {count(len(parked), 'gap')}, such as the one at {parked[0]}. "
            "The rest is stored, and refs above a gap have history_complete false. "
            "Crawl again later."
        )
    return job.finish()

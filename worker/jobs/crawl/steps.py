"""A crawl: take the refs, walk until the frontier is empty, await the pages, publish the refs."""

from worker.errors import IngestError, NotFoundError, TooLargeError, WrongDocumentError
from worker.formats.payloads import Fetched, Parsed
from worker.gitiles.answers import NOT_A_COMMIT
from worker.gitiles.api import Remote
from worker.jobs import revisions, walking
from worker.jobs.base import Fetching, Kind
from worker.jobs.batch import Batch
from worker.jobs.crawl import listings, refs, requests
from worker.jobs.crawl.frontier import Edge, Frontier, Rank
from worker.ledger import changes
from worker.ledger.job import Job, Progress
from worker.records import Walk
from worker.text import count

_LOCAL_STEPS = 200  # in one transaction
_NOTHING = Walk([], None)


class CrawlKind(Kind):
    def fetch(self, job: Job, fetching: Fetching) -> Fetched | None:
        if job.progress.step == "start":
            return _fetch_refs(job, fetching)
        try:
            return walking.fetch(job, fetching.remote, job.options.since)
        except NotFoundError:
            if job.progress.step == "single" and _tags_no_commit(job, fetching.remote):
                return Fetched()
            raise

    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        if job.progress.step == "start":
            return Parsed(refs=listings.read(fetched), head=listings.read_head(fetched))
        return walking.read(job, fetched) if fetched.main or fetched.raws else Parsed(walk=_NOTHING)

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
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

    def recover(self, job: Job, error: IngestError) -> bool:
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


def _fetch_refs(job: Job, fetching: Fetching) -> Fetched | None:
    with fetching.database.transaction(durable=False) as tx:
        if holder := requests.take_turn(tx, job):
            job.progress.follows = holder
            job.note = f"An earlier crawl of {job.url} had not ended, so that goes first."
            job.wait("fetch", blocked_by=holder)
            return None
        known = refs.known(tx, job.repository_id)
    if job.revision:
        job.progress.tip = revisions.resolve(fetching.remote, job.revision)
    covered = refs.coverage(job)
    return listings.fetch(fetching.remote, covered, known) if covered else Fetched()


def _tags_no_commit(job: Job, remote: Remote) -> bool:
    """Only a tag's name, not its ID, makes the host say that it leads to a blob or tree."""
    try:
        if job.progress.tag:
            remote.commit(job.progress.tag)
    except NotFoundError as error:
        return error.reason == NOT_A_COMMIT
    return False


def _ask_another_way(job: Job) -> None:
    """Without a base, which may be gone; from a tip, as some hosts refuse old IDs; or alone."""
    walk = job.progress
    if walk.base:
        walk.base, walk.size = None, min(walk.size, walking.SHORT)
    elif walk.origin not in (None, walk.revision):
        walk.revision, walk.start = walk.origin, walk.sha
    else:
        walk.step = "single"
    job.go_to("fetch")


def _begin(job: Job, parsed: Parsed, frontier: Frontier, batch: Batch) -> None:
    frontier.reset()
    changes.replace_failed_children(batch.tx, job)
    tips = refs.snapshot(batch.tx, job, parsed.refs, parsed.head)
    if tip := job.progress.tip:
        tips.append(Edge(tip, Rank.TAG, origin=tip))
    frontier.add(tips)
    covered = refs.coverage(job) or ()
    if job.options.refs and not tip and not any(name in covered for name in parsed.refs):
        job.note = f"No ref of {job.url} matches {', '.join(job.options.refs)}. Check --ref."
        job.commits = 0


def _absorb(job: Job, walk: Walk, frontier: Frontier, batch: Batch) -> None:
    progress = job.progress
    assert progress.sha is not None
    if (first := walk.nodes[0].sha) != progress.sha:  # the ID was an annotated tag's
        refs.peel(batch.tx, job, progress.sha, first)
        frontier.remove([progress.sha])
        frontier.add([Edge(first, Rank.TAG)])
    onward = Edge(walk.next, Rank.ONWARD, progress.origin, progress.base) if walk.next else None
    found = frontier.advance(walk.nodes, onward, progress.origin)
    walking.request_files(job, walk, found, batch)
    progress.walked = True


def _advance(job: Job, frontier: Frontier, batch: Batch) -> None:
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


def _aim(job: Job, edge: Edge) -> None:
    """Starts small and grows, so that a short branch costs little and a long one few requests."""
    progress = job.progress
    # With --since, a base would hide the very times that end the walk.
    base = edge.base if job.options.since is None and edge.base != edge.sha else None
    size = walking.MEDIUM if base or edge.rank == Rank.DEFAULT else walking.SHORT
    if edge.rank == Rank.ONWARD:
        size = min(max(progress.size * 10, walking.SHORT), walking.LONG)
    progress.origin, progress.tag = edge.origin, edge.tag
    walking.aim(job, edge.sha, size, base)


def _settle(job: Job, frontier: Frontier, batch: Batch) -> None:
    tx, progress = batch.tx, job.progress
    if changes.has_open_children(tx, job):
        return job.wait("store")
    if progress.walked:
        frontier.reclaim_failures()
    if frontier.has_dormant_gaps() and frontier.take_gaps_below(refs.open_tips(tx, job)):
        return job.go_to("store")
    parked = frontier.parked()
    if parked and not progress.restarted:
        # Most often a force-push took those commits away, and a new look at the refs shows it.
        job.progress = Progress(restarted=True, walked=True, follows=progress.follows)
        return job.go_to("fetch")
    refs.publish(tx, job, good=not parked)
    if parked:
        return job.fail(
            f"The host did not give {count(len(parked), 'commit')}, such as {parked[0]}. The rest "
            "is stored, and refs above them have history_complete false. Crawl again later."
        )
    return job.finish()

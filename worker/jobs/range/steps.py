"""OLD..NEW: the commits that the host lists for it, and OLD."""

from worker.errors import IngestError
from worker.formats.payloads import Fetched, Parsed
from worker.jobs import revisions, walking
from worker.jobs.base import Fetching, Kind
from worker.jobs.batch import Batch
from worker.jobs.range import members
from worker.ledger import changes
from worker.ledger.job import Job
from worker.records import Walk


class RangeKind(Kind):
    def fetch(self, job: Job, fetching: Fetching) -> Fetched | None:
        if job.progress.step != "start":
            return walking.fetch(job, fetching.remote)
        # Pinned to IDs, so that a ref which moves meanwhile changes nothing.
        old, new = (revisions.resolve(fetching.remote, name) for name in members.names(job))
        job.progress.old, job.progress.tip = old, new
        job.go_to("store")
        return None

    def parse(self, job: Job, fetched: Fetched) -> Parsed:
        return walking.read(job, fetched)

    def store(self, job: Job, parsed: Parsed, batch: Batch) -> None:
        tx, progress = batch.tx, job.progress
        old, new = progress.old, progress.tip
        assert old is not None and new is not None
        job.made_progress()
        if progress.step == "start":
            members.begin(tx, job, old, new)
            changes.replace_failed_children(tx, job)
            changes.add(tx, [job.child("commit", revision=old, commits=1)])
            progress.pending = [new]
        elif parsed.walk and progress.sifting:
            members.remove(tx, job, [node.sha for node in parsed.walk.nodes])
        elif parsed.walk and progress.log_refused:
            _follow_parents(job, old, new, batch)
        elif parsed.walk:
            _absorb(job, parsed.walk, batch)

        if progress.pending:
            size = walking.MEDIUM if progress.step == "start" else walking.LONG
            return walking.aim(job, progress.pending[0], size, old)
        if progress.doubtful and not progress.sifting:
            # With skewed clocks a host lists commits that OLD reaches. OLD's own log shows them.
            progress.sifting = True
            return walking.aim(job, old, walking.MEDIUM, None)
        progress.step = "advance"
        if changes.has_open_children(tx, job):
            return job.wait("store")
        members.end(tx, job)
        if changes.has_failed_children(tx, job):
            return job.fail("Some of its commits failed; the rest are stored. Retry it later.")
        return job.finish()

    def recover(self, job: Job, error: IngestError) -> bool:
        return walking.recover(job, error)


def _absorb(job: Job, walk: Walk, batch: Batch) -> None:
    """Each listing starts afresh from a parent that the last one did not reach."""
    if not walk.nodes and job.progress.sha == job.progress.tip:
        job.note = f"The range {job.revision} is empty. The older end goes first."
    found = members.add(batch.tx, job, [node.sha for node in walk.nodes])
    held = walking.request_files(job, walk, found, batch)
    job.commits += held
    pending = job.progress.pending[1:]
    listed = {node.sha for node in walk.nodes}
    parents = [p for node in walk.nodes for p in node.parents if p not in listed]
    if walk.next:  # else every parent that is not listed is outside the range
        pending = [walk.next, *parents, *pending]
    # If every line of history ends at OLD, it can reach none of them.
    if set(parents) - {job.progress.old} or not all(node.parents for node in walk.nodes):
        job.progress.doubtful = True
    known = members.among(batch.tx, job, pending)
    job.progress.pending = [sha for sha in dict.fromkeys(pending) if sha not in known]


def _follow_parents(job: Job, old: str, new: str, batch: Batch) -> None:
    missing, found = members.by_graph(batch.tx, old, new)
    job.progress.pending = [missing] if missing else []
    job.commits += 1
    if not missing:
        counted = job.commits
        walking.request_files(job, Walk([], None), members.add(batch.tx, job, found), batch)
        job.commits = max(counted, len(found))

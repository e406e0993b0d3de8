"""OLD..NEW: the commits that the host lists for it, and OLD. `git.commits_between` reads them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from worker.db import lookup
from worker.db.connection import Transaction, as_array
from worker.db.lookup import Scope
from worker.errors import IngestError, NotFoundError
from worker.jobs import names, walking
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Kind, add_targets
from worker.jobs.walking import ParsedWalk, WalkState
from worker.ledger import changes
from worker.ledger.job import Job, NewJob
from worker.records import Walk
from worker.sources.answers import UNKNOWN_REPOSITORY
from worker.targets import RangeTarget

_FORGET = "DELETE FROM ingest.ranges WHERE job_id = %(job)s"

_BEGIN = """
INSERT INTO ingest.ranges (job_id, repository_id, old_name, new_name, old_sha, new_sha)
VALUES (%(job)s, %(repository)s, split_part(%(names)s, '..', 1),
        coalesce(%(new_name)s, split_part(%(names)s, '..', 2)),
        %(old)s, %(new)s)
"""

_ADD = """
INSERT INTO ingest.range_commits SELECT %(job)s, unnest(%(shas)s::text[])
ON CONFLICT DO NOTHING RETURNING sha
"""

_REMOVE = "DELETE FROM ingest.range_commits WHERE job_id = %(job)s AND sha = ANY (%(shas)s::text[])"

_MEMBERS = """
SELECT sha FROM ingest.range_commits WHERE job_id = %(job)s AND sha = ANY (%(shas)s::text[])
"""

# An earlier listing of the same range goes, unless a job that follows it has yet to read it.
_END = """
WITH ended AS (UPDATE ingest.ranges SET listed = true WHERE job_id = %(job)s RETURNING *)
DELETE FROM ingest.ranges r USING ended e
WHERE r.repository_id = e.repository_id AND r.job_id < e.job_id AND r.listed
  AND (r.old_name, r.new_name) = (e.old_name, e.new_name)
  AND (r.old_sha, r.new_sha) = (e.old_sha, e.new_sha)
  AND (SELECT true FROM ingest.jobs
       WHERE follows = r.job_id AND state NOT IN ('done', 'replaced', 'cancelled') LIMIT 1) IS NULL
"""

_IS_LISTED = "SELECT listed FROM ingest.ranges WHERE job_id = %(job)s"
_ALL = """
SELECT sha FROM ingest.range_commits WHERE job_id = %(range)s
UNION SELECT old_sha FROM ingest.ranges WHERE job_id = %(range)s
"""
_BY_GRAPH = "SELECT * FROM ingest.range_by_graph(%(old)s, %(new)s)"


class Members:
    """As one range's job sees them, in one transaction."""

    def __init__(self, tx: Transaction, job: Job[Any]) -> None:
        self._tx = tx
        self._job = {"job": job.id, "repository": job.repository_id, "names": job.revision}
        self.scope = Scope(_ALL, {"range": job.id})

    def begin(self, old: str, new: str, new_name: str | None) -> None:
        self._tx.run(_FORGET, **self._job)
        self._tx.run(_BEGIN, **self._job, old=old, new=new, new_name=new_name)

    def add(self, shas: Collection[str]) -> list[str]:
        """Returns those that were not members yet."""
        return self._tx.column(_ADD, **self._job, shas=as_array(shas))

    def remove(self, shas: Collection[str]) -> None:
        self._tx.run(_REMOVE, **self._job, shas=as_array(shas))

    def among(self, shas: Collection[str]) -> set[str]:
        return set(self._tx.column(_MEMBERS, **self._job, shas=as_array(shas)))

    def end(self) -> None:
        self._tx.run(_END, **self._job)

    def is_listed(self) -> bool:
        return bool(self._tx.value(_IS_LISTED, **self._job))


class RangeState(WalkState):
    old: str | None = None
    new_name: str | None = None  # without any path that followed it
    ends: list[names.Found] = []
    pending: list[str] = []  # commits to list from
    may_hold_extra: bool = False  # commits that OLD reaches
    sifting: bool = False


class RangeKind(Kind[RangeState, Fetched, ParsedWalk]):
    name, state, parsed, targets = "range", RangeState, ParsedWalk, (RangeTarget,)
    waits_for_replicas, counts = True, "walked"

    def submit(self, tx: Transaction, jobs: Mapping[RangeTarget, NewJob]) -> list[int]:
        for target, job in jobs.items():
            job.revision, job.options = f"{target.old}..{target.new}", job.options.for_commits()
        return add_targets(tx, list(jobs.values()))

    def fetch(self, job: Job[RangeState], fetching: Fetching) -> Fetched | None:
        if job.progress.step != "start":
            return walking.fetch(job, fetching)
        # Pinned to IDs, so that a ref which moves meanwhile changes nothing.
        ends = []
        for which, text in zip(("older", "newer"), job.revision.split(".."), strict=True):
            with _named_if_unknown(f"{which} end, {text}"):
                ends.append(names.look_up(fetching.remote, text, names.prefixes_of(text)))
        state = job.progress
        state.old, state.tip, state.ends = ends[0].sha, ends[1].sha, ends
        state.new_name = ends[1].revision
        job.go_to("store")
        return None

    def parse(self, job: Job[RangeState], fetched: Fetched) -> ParsedWalk:
        return walking.read(job, fetched)

    def store(self, job: Job[RangeState], parsed: ParsedWalk, batch: Batch) -> None:
        tx, progress = batch.tx, job.progress
        old, new = progress.old, progress.tip
        assert old is not None and new is not None
        members = Members(tx, job)
        job.made_progress()
        if progress.step == "start":
            members.begin(old, new, progress.new_name)
            names.record(tx, job.repository_id, progress.ends)
            changes.add(tx, [job.child("commit", revision=old, commits=1)])
            progress.pending = [new]
        elif parsed.walk and progress.sifting:
            members.remove([node.sha for node in parsed.walk.nodes])
        elif parsed.walk and progress.log_refused:
            _follow_parents(job, old, new, batch)
        elif parsed.walk:
            _absorb(job, parsed.walk, batch)

        if progress.pending:
            size = walking.MEDIUM if progress.step == "start" else walking.LONG
            return walking.aim(job, progress.pending[0], size, old)
        if progress.may_hold_extra and not progress.sifting:
            # With skewed clocks a host lists commits that OLD reaches. OLD's own log shows them.
            progress.sifting = True
            return walking.aim(job, old, walking.MEDIUM, None)
        progress.step = "advance"
        if batch.has_commits_to_link(job) or changes.with_open_children(tx, [job.id]):
            return job.wait("store")
        members.end()
        if not self.is_mended(tx, job):
            return job.fail("Some of its commits failed; the rest are stored. Retry it later.")
        return job.finish()

    def recover(self, job: Job[RangeState], error: IngestError) -> bool:
        return walking.recover(job, error)

    def is_starting(self, job: Job[RangeState]) -> bool:
        state = job.progress  # one that is given both IDs first asks the host for a listing
        return state.step == "start" or (not state.ends and state.pending == [state.tip])

    def scope(self, tx: Transaction, job: Job[RangeState]) -> lookup.Scope:
        return Members(tx, job).scope

    def restart(self, tx: Transaction, job: Job[RangeState]) -> None:
        job.stage, job.size, job.commits, job.progress = "fetch", 0, 0, RangeState()

    def is_mended(self, tx: Transaction, failure: Job[RangeState]) -> bool:
        members = Members(tx, failure)
        return members.is_listed() and lookup.holds_all(tx, failure.repository_id, members.scope)


@contextmanager
def _named_if_unknown(end: str) -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        if error.reason not in UNKNOWN_REPOSITORY:
            error.args = (f"The range's {end}, is unknown. {error}",)
        raise


def _absorb(job: Job[RangeState], walk: Walk, batch: Batch) -> None:
    """Each listing starts afresh from a parent that the last one did not reach."""
    if not walk.nodes and job.progress.sha == job.progress.tip and not job.root_id:
        job.note = f"The range {job.revision} is empty. The older end goes first."
    found = Members(batch.tx, job).add([node.sha for node in walk.nodes])
    held, _ = walking.request_files(job, walk, found, batch)
    job.commits += held
    pending = job.progress.pending[1:]
    listed = {node.sha for node in walk.nodes}
    parents = [p for node in walk.nodes for p in node.parents if p not in listed]
    if walk.next:  # else every parent that is not listed is outside the range
        pending = [walk.next, *parents, *pending]
    # If every line of history ends at OLD, it can reach none of them.
    # A line that goes on at `next` is judged by that listing.
    ends_elsewhere = set(parents) - {job.progress.old, walk.next}
    is_behind = not walk.nodes and job.progress.sha not in (job.progress.tip, job.progress.old)
    if ends_elsewhere or is_behind or not all(node.parents for node in walk.nodes):
        job.progress.may_hold_extra = True
    known = Members(batch.tx, job).among(pending)
    job.progress.pending = [sha for sha in dict.fromkeys(pending) if sha not in known]


def _follow_parents(job: Job[RangeState], old: str, new: str, batch: Batch) -> None:
    ((missing, found),) = batch.tx.rows(_BY_GRAPH, old=old, new=new)
    job.progress.pending = [missing] if missing else []
    job.commits += 1
    if not missing:
        counted = job.commits
        walking.request_files(job, Walk([], None), Members(batch.tx, job).add(found), batch)
        job.commits = max(counted, len(found))

"""Reading the pins that some commits moved, and opening those dependencies' ranges.

A question, such as `log --deps`, adds this job with its `spans`. For `ingest --deps` it follows the
target's job, and takes its spans from that.
"""

from itertools import pairwise

from worker import limits
from worker.db.connection import Transaction, as_array
from worker.db.pins import Pins, set_problem
from worker.jobs.batch import Batch
from worker.jobs.crawl import refs
from worker.jobs.dependencies.children import (
    ChildJobs,
    Pending,
    Planner,
    PlanningState,
    Unavailable,
)
from worker.jobs.dependencies.levels import Level, dependency_jobs, follow_urls, roll_jobs
from worker.jobs.dependencies.reading import current_reader, read_moves, read_pins
from worker.jobs.dependencies.sources import SourceState
from worker.jobs.kind import KINDS, Fetched, Kind, Parsed, typed
from worker.ledger import changes
from worker.ledger.job import LIVE, NO_REPOSITORY, OPEN, Job, NewJob
from worker.text import count

_COMMITS = 50_000  # on a branch, in one run
_ROLLS_AT_ONCE = 25

# First parents from the tip down, until one that an earlier run has opened.
_LINE = f"""
WITH RECURSIVE line (sha, parent, rolls, ends) AS (
    SELECT NULL::text COLLATE "C", %(tip)s::text COLLATE "C", 0, false
    UNION ALL
    SELECT c.sha, c.parents[1], line.rolls + c.may_roll::int,
           c.old OR (SELECT opened FROM ingest.commit_pins
                     WHERE repository_id = %(repository)s AND sha = c.sha
                       AND reader = %(reader)s) IS TRUE
    FROM line, LATERAL (
        SELECT sha, parents, ingest.may_roll(c, %(watched)s),
               (extract(epoch FROM committed_at) < %(since)s) IS TRUE AS old
        FROM ingest.commits c WHERE sha = line.parent OFFSET 0) c  -- one probe, not a join
    WHERE NOT line.ends AND line.rolls <= %(most)s
)
SELECT sha, parent, rolls FROM line WHERE sha IS NOT NULL AND NOT ends LIMIT {_COMMITS + 1}
"""
_FIRST_PARENTS = """
WITH RECURSIVE line (sha) AS (
    SELECT %(top)s::text COLLATE "C"
    UNION ALL
    SELECT (SELECT parents[1] FROM ingest.commits WHERE sha = line.sha) FROM line
)
SELECT sha FROM line LIMIT %(size)s
"""
_AGAINST_PARENT = """
SELECT parents[1], sha FROM ingest.commits WHERE sha = (SELECT sha FROM ({}) scope LIMIT 1)
"""
_ENDS = "SELECT old_sha, new_sha FROM ingest.ranges WHERE job_id = %(job)s AND listed"
_DEFAULT_TIP = """
SELECT NULL, sha FROM ingest.refs WHERE repository_id = %(repository)s
  AND name = (SELECT default_branch FROM ingest.repositories WHERE id = %(repository)s)
"""
_EARLIER = f"""
SELECT max(id) FROM ingest.jobs
WHERE {OPEN} AND repository_id = %(repository)s AND kind = %(kind)s AND revision = ''
  AND {LIVE} AND id < %(id)s
"""
_IS_HELD = """
SELECT ingest.holds(%(repository)s, id) FROM ingest.commits WHERE sha = %(tip)s
"""
_IS_OPENED = """
SELECT opened FROM ingest.commit_pins WHERE repository_id = %(repository)s AND sha = %(sha)s
"""
_PIN_PATHS = "SELECT ingest.pin_paths(%(repository)s)"
_NAMES = """
SELECT DISTINCT url, revision, followed FROM ingest.pin_rows(%(repository)s, %(sha)s)
WHERE sha IS NULL AND revision IS NOT NULL AND url IS NOT NULL AND NOT is_branch
"""
_MOVED = """
SELECT DISTINCT sha FROM ingest.pin_moves
WHERE repository_id = %(repository)s AND sha = ANY (%(shas)s::text[])
"""

Ends = tuple[str | None, str]  # the two ends of a range, or None and the tip of a branch
Chunk = tuple[str, int]  # so many first parents, from this commit down


class RollsState(PlanningState):
    spans: list[Ends] | None = None  # what is left to open
    paths: list[str] | None = None
    chunks: list[Chunk] = []  # what is left of the first branch, once its pins are read
    commit: str | None = None  # one whose own pins are wanted


Rolls = Job[RollsState]


class RollsKind(Kind[RollsState, Fetched, Parsed]):
    name, state = "rolls", RollsState

    def follow(self, job: NewJob) -> bool:
        return job.options.deps and job.repository_id != NO_REPOSITORY

    def store(self, job: Rolls, parsed: Parsed, batch: Batch) -> None:
        planner, state = Planner(job, batch), job.progress
        if state.spans is None:
            # While a watch's first run goes on, each later one would ask for the same again.
            given = {"repository": job.repository_id, "kind": self.name, "id": job.id}
            if (
                job.background
                and not job.revision
                and (earlier := batch.tx.value(_EARLIER, **given))
            ):
                return job.wait("store", blocked_by=earlier)
            state.spans = _followed_spans(batch.tx, job)
        with planner.step():
            try:
                if state.commit:
                    _read_commit(planner, state.commit)
                while state.spans:
                    old, new = state.spans[0]
                    if old:
                        _open_range(
                            planner, old, new, Level([job.repository_id], paths=state.paths)
                        )
                    else:
                        _open_branch(planner, state, new)
                    state.spans = state.spans[1:]
                job.finish()
            except Unavailable as cause:
                job.fail(f"Its pins could not all be read: {cause}")
        return None

    def restart(self, tx: Transaction, job: Rolls) -> None:
        job.stage, job.progress.asked = "store", {}

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"the dependencies of {super().describe(repository, revision, target)}"


def _followed_spans(tx: Transaction, job: Rolls) -> list[Ends]:
    """What the target that it follows stood for. If that came to nothing, it says why itself."""
    for target in typed(changes.read(tx, [job.follows or 0])):
        kind = KINDS[target.kind]
        if kind.one_commit:
            scope = kind.scope(tx, target)
            return tx.rows(_AGAINST_PARENT.format(scope.query), **scope.parameters)
        if not kind.refreshes_repository:
            return tx.rows(_ENDS, job=target.id)
        if not (target.revision or target.options.refs):
            return tx.rows(_DEFAULT_TIP, repository=job.repository_id)
        covered, known = refs.coverage(target) or (), refs.known(tx, job.repository_id)
        branches = (name for name in known if name.startswith("refs/heads/") and name in covered)
        tips = [target.progress.tip, *(known[name].sha for name in branches)]
        return [(None, tip) for tip in tips if tip]
    return []


def _read_commit(planner: Planner, sha: str) -> None:
    """Its pins, and the commit of each tag or short ID among them."""
    url, own = planner.job.url, {"repository": planner.job.repository_id, "sha": sha}
    read_pins(planner, url, [sha], [])
    follow_urls(planner, url, planner.tx.column(_NAMES, **own))
    names = {
        (written, revision): planner.source(followed, revision, SourceState(optional=True))
        for written, revision, followed in planner.tx.rows(_NAMES, **own)
        if followed
    }
    children: ChildJobs = {key: job for request in names.values() for key, job in request.items()}
    planner.send(children)
    for parts, (key,) in sorted(names.items()):
        set_problem(planner.tx, planner.job.repository_id, [*parts], planner.cause(key))


def _open_range(planner: Planner, old: str, new: str, level: Level) -> None:
    url = planner.job.url
    members = planner.range(url, old, new)
    read_pins(planner, url, [old, new], members + (planner.stored_range(url, new, old) or []))
    try:
        read_moves(planner, url, members)
    except Unavailable:  # the ends are enough to open the dependencies
        planner.send(dependency_jobs(planner, level, old, new, members))
        raise
    planner.send(dependency_jobs(planner, level, old, new, members))


def _open_branch(planner: Planner, state: RollsState, tip: str) -> None:
    """Oldest first, so that what is marked as opened has nothing unopened just below it."""
    if not state.chunks:
        if not (line := _unopened(planner, tip)):
            return
        _read_branch(planner, line, tip)
        state.chunks = _in_chunks(planner, line)
        state.asked.clear()  # a single roll has the same range, and needs more of it
    top, size = state.chunks[0]
    shas = planner.tx.column(_FIRST_PARENTS, top=top, size=size)
    planner.send(roll_jobs(planner, Level([planner.job.repository_id], all_pins=True), shas))
    Pins(planner.tx, planner.job.repository_id).mark_opened(shas)
    state.asked.clear()
    state.chunks = state.chunks[1:]
    if state.chunks:
        raise Pending


def _read_branch(planner: Planner, line: list[tuple[str, str]], tip: str) -> None:
    """Returns once its pins and moves are stored, and its dependencies' commits."""
    url, bottom = planner.job.url, line[0][1] or line[0][0]
    members = list({*(sha for sha, _ in line), *(planner.stored_range(url, bottom, tip) or ())})
    read_pins(planner, url, [bottom, tip], members)
    read_moves(planner, url, members)
    # One range for each dependency brings what its many rolls would each have asked for.
    planner.send(dependency_jobs(planner, Level([planner.job.repository_id]), bottom, tip, []))


def _in_chunks(planner: Planner, line: list[tuple[str, str]]) -> list[Chunk]:
    shas = [sha for sha, _ in line]
    moved = set(
        planner.tx.column(_MOVED, repository=planner.job.repository_id, shas=as_array(shas))
    )
    rolls = [place for place, (sha, parent) in enumerate(line) if parent and sha in moved]
    bounds = [0, *rolls[_ROLLS_AT_ONCE::_ROLLS_AT_ONCE], len(line)]
    return [(shas[end - 1], end - start) for start, end in pairwise(bounds)]


def _unopened(planner: Planner, tip: str) -> list[tuple[str, str]]:
    """Each commit with its parent, oldest first."""
    job, own = planner.job, {"repository": planner.job.repository_id, "tip": tip}
    if not planner.tx.value(_IS_HELD, **own):
        return []
    since = job.options.since
    most = limits.FIRST_ROLLS if since is None else _COMMITS
    reader = current_reader(planner, job.url).name
    given = own | {"since": since, "most": most, "reader": reader}
    line = _line(planner.tx, **given, watched=planner.tx.value(_PIN_PATHS, **own))
    if line:
        read_pins(planner, job.url, [tip], [sha for sha, _, _ in line])
    if line and (line[-1][2] > most or len(line) > _COMMITS):
        line.pop()
    if line and line[-1][1] and not planner.tx.value(_IS_OPENED, **own, sha=line[-1][1]):
        job.note = (
            f"The rolls of {job.url} are opened back to {line[-1][0][:10]}, which is "
            f"{count(line[-1][2], 'roll')} and {count(len(line), 'commit')}. "
            "`log --deps` opens any older range."
        )
    return [(sha, parent) for sha, parent, _ in reversed(line)]


def _line(tx: Transaction, **given: object) -> list[tuple[str, str, int]]:
    with tx.generic_plans():
        return tx.rows(_LINE, **given)

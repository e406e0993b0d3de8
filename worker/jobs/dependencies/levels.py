"""Opening the dependencies that moved between two commits: a job for each, which does the same."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from worker.db import lookup, pins
from worker.db.connection import Transaction, as_array, as_json
from worker.errors import TargetError
from worker.jobs.batch import Batch
from worker.jobs.dependencies.children import ChildJobs, Planner, PlanningState, Unavailable
from worker.jobs.dependencies.reading import current_reader, read_moves, read_pins
from worker.jobs.kind import Fetched, Kind, Parsed
from worker.ledger.job import Job
from worker.targets.following import followed
from worker.text import brief

_UNPLACED_PINS = 10  # pins in mid-range, outside the dependency's own range, that are worth opening

_WATCHED = "SELECT url FROM ingest.watches"
_URLS = """
SELECT coalesce(new_pin, old_pin) ->> 'url' FROM ingest.pin_differences(
    ingest.pins_via(%(here)s, %(old)s, %(scope)s, %(prefix)s, %(handed)s::jsonb -> 'old'),
    ingest.pins_via(%(here)s, %(new)s, %(scope)s, %(prefix)s, %(handed)s::jsonb -> 'new'))
"""
_MOVED = """
SELECT * FROM ingest.moved_dependencies(
    %(above)s::int[], %(old)s, %(new)s, %(members)s::text[], %(scope)s, %(prefix)s, %(breadth)s,
    %(paths)s::text[], %(handed)s::jsonb)
WHERE outcome IN ('moved', 'refused')
"""
_OPENED = """
SELECT added, removed, unplaced
FROM ingest.opened_dependency(%(repository)s, %(old)s, %(new)s, %(history)s::jsonb)
"""
_PINS_ANY = """
SELECT true FROM unnest(%(shas)s::text[]) sha
WHERE ingest.pins_via(%(here)s, sha, %(scope)s, '', %(handed)s::jsonb -> 'new') -> 'pins' <> '{}'
LIMIT 1
"""
# A roll starts from its parent. One that brings a dependency back also starts from where that was
# last seen, since a range may span the time that it was away.
_ROLLS = """
SELECT DISTINCT c.parents[1], m.sha FROM ingest.pin_moves m, LATERAL (
    SELECT m.sha
    UNION ALL
    (SELECT dropped.sha FROM ingest.pin_moves dropped JOIN ingest.commits USING (sha)
     WHERE m.old_revision IS NULL AND dropped.new_revision IS NULL AND dropped.url = m.url
       AND dropped.repository_id = m.repository_id
       AND committed_at <= (SELECT committed_at FROM ingest.commits WHERE sha = m.sha)
     ORDER BY committed_at DESC LIMIT 1)) start, ingest.commits c
WHERE m.repository_id = %(here)s AND m.sha = ANY (%(shas)s::text[])
  AND c.sha = start.sha AND c.parents <> '{}'
ORDER BY 1, 2
"""
_MAY_MOVE = "SELECT ingest.may_move_gitlinks(%(shas)s::text[])"


class Level(Struct, omit_defaults=True):
    """Where a repository lies in the checkout, as ingest.moved_dependencies takes it."""

    above: list[int]  # the repositories on the way down, this one last
    scope: str = "all"  # which of its pins count: all at the top, and below it the pin's `nested`
    prefix: str = ""  # its path and a slash
    breadth: int = 1  # the product of how many moved at each level above, which is limited
    paths: list[str] | None = None  # only what lies in these, or holds one
    all_pins: bool = False  # any two of its pins may later be asked about
    handed: dict[str, Any] = {}  # the variables and file that its parent names, at each end

    def parameters(self) -> dict[str, Any]:
        return asdict(self) | {"here": self.above[-1], "handed": as_json(self.handed)}


def follow_urls(planner: Planner, parent: str, urls: Collection[str | None]) -> None:
    """Records where the settings lead each URL in a repository's pins."""
    watched, rows = planner.tx.column(_WATCHED), []
    for url in filter(None, set(urls)):
        try:
            rows.append(
                {"url": url, "followed": followed(url, parent, planner.batch.settings, watched)}
            )
        except TargetError as refusal:
            rows.append({"url": url, "problem": brief(str(refusal))})
    pins.Pins(planner.tx, planner.repository_id(parent)).set_urls(rows)


def moved_urls(planner: Planner, level: Level, old: str, new: str) -> list[str | None]:
    return planner.tx.column(_URLS, **level.parameters(), old=old, new=new)


def dependency_jobs(
    planner: Planner, level: Level, old: str, new: str, members: Collection[str]
) -> ChildJobs:
    """For the job's own repository, once the pins of both ends are read."""
    follow_urls(planner, planner.job.url, moved_urls(planner, level, old, new))
    where, jobs = level.parameters(), {}
    for move in planner.tx.records(_MOVED, **where, old=old, new=new, members=as_array(members)):
        ends = move["old_revision"], move["new_revision"]
        if move["problem"]:
            _note(planner.job, move["path"], move["problem"])
        elif (
            level.all_pins
            and ends[0] == ends[1]
            and pins.has_recent_problem(planner.tx, level.above[-1], [move["url"], *ends])
        ):
            continue  # or each roll would ask a closed host about the same name
        elif url := move["followed"]:
            above, prefix = [*level.above, planner.repository_id(url)], f"{move['path']}/"
            below = Level(
                above, move["nested"], prefix, move["fan_out"], level.paths, level.all_pins
            )
            below.handed = move["below"] or {}
            state = DependencyState(
                url=move["url"], ends=ends, history=move["history"], level=below
            )
            child = planner.child(
                DependencyKind.name, url, revision="..".join(ends), stage="store", progress=state
            )
            child.options = planner.job.options
            jobs[f"dependency {move['path']} {child.revision}"] = child
    return jobs


def roll_jobs(planner: Planner, level: Level, shas: Collection[str]) -> ChildJobs:
    """For each of these commits by itself, once their moves are stored."""
    jobs: ChildJobs = {}
    for start, roll in planner.tx.rows(_ROLLS, here=level.above[-1], shas=as_array(shas)):
        jobs |= dependency_jobs(planner, level, start, roll, [roll])
    return jobs


def _note(job: Job[Any], path: str, problem: str) -> None:
    """For a target with --deps. `log` lists every problem itself."""
    if job.options.deps and not job.note:
        job.note = brief(f"Not expanded: {path} ({problem}). `log --deps` lists any others.")


class DependencyState(PlanningState):
    url: str = ""  # as its parent has it
    ends: tuple[str, str] = ("", "")
    history: dict[str, Any] | None = None  # its entry in ingest.rolls_by_path
    level: Level | None = None


class DependencyKind(Kind[DependencyState, Fetched, Parsed]):
    """One dependency's range. If that cannot be had, the job records why, and is done."""

    name, state, counts = "dependency range", DependencyState, "walked"
    reports_refusals = True

    def store(self, job: Job[DependencyState], parsed: Parsed, batch: Batch) -> None:
        planner, state, problem = Planner(job, batch), job.progress, None
        assert state.level is not None
        with planner.step():
            try:
                _Dependency(planner, state, state.level).open()
            except Unavailable as cause:
                problem = brief(str(cause))
                _note(job, state.level.prefix[:-1], problem)
            pins.set_problem(batch.tx, state.level.above[-2], [state.url, *state.ends], problem)
            job.finish()

    def restart(self, tx: Transaction, job: Job[DependencyState]) -> None:
        job.stage, job.progress.asked = "store", {}


class _Dependency:
    def __init__(self, planner: Planner, state: DependencyState, level: Level) -> None:
        self._planner, self._state, self._level = planner, state, level
        self._tx, self._url = planner.tx, planner.job.url

    def open(self) -> None:
        old, new = self._planner.resolve(self._url, self._state.ends)
        added, removed, unplaced = self._opened()
        if added is None:
            self._fetch(old, new)
            added, removed, unplaced = self._opened()  # another job has just stored them
        self._adopt(added + removed)
        if unplaced:
            self._place(old, unplaced)
        if self._level.scope != "none" and (old != new or self._level.handed.get("differs")):
            self._descend(old, new, added, removed)

    def _opened(self) -> Any:
        state, here = self._state, self._planner.job.repository_id
        history = state.history and as_json(state.history)
        old, new = state.ends
        return self._tx.rows(_OPENED, repository=here, old=old, new=new, history=history)[0]

    def _fetch(self, old: str, new: str) -> None:
        """Raises `Pending` or `Unavailable` until both ranges are stored."""
        self._planner.range(self._url, old, new)
        self._planner.range(self._url, new, old)

    def _adopt(self, shas: list[str]) -> None:
        job = self._planner.job
        stored = lookup.stored(self._tx, job.repository_id, shas)
        others = {sha: row for sha, row in stored.items() if not row.held}
        self._planner.batch.adopt(job, others)
        job.commits += len(others)

    def _place(self, old: str, unplaced: str) -> None:
        """Without it, only the credit for some commits is lost."""
        parent, parts = self._level.above[-2], [self._state.url, unplaced]
        if pins.has_recent_problem(self._tx, parent, parts):
            return
        try:
            if len(self._state.asked) > 3 * _UNPLACED_PINS:
                raise Unavailable("too many pins in mid-range lie outside the range")
            (sha,) = self._planner.resolve(self._url, [unplaced], optional=True)
            self._planner.commit(self._url, sha, optional=True)
            self._fetch(old, sha)
        except Unavailable as cause:
            pins.set_problem(self._tx, parent, parts, brief(str(cause)))

    def _descend(self, old: str, new: str, added: list[str], removed: list[str]) -> None:
        planner, level = self._planner, self._level
        only_gitlinks = level.scope == "gitlinks" and not level.all_pins
        if only_gitlinks and not self._tx.value(_MAY_MOVE, shas=as_array(added + removed)):
            return
        files = (level.handed.get(end, {}).get("file") for end in ("old", "new"))
        current_reader(planner, self._url, instead=dict.fromkeys(filter(None, files), level.scope))
        read_pins(planner, self._url, [old, new], added + removed)
        ends = level.parameters() | {"shas": as_array([old, new])}
        every_roll = level.all_pins and self._tx.value(_PINS_ANY, **ends)
        if every_roll or moved_urls(planner, level, old, new):
            with suppress(Unavailable):  # which costs only the credit for some commits
                read_moves(planner, self._url, added)
        planner.send(dependency_jobs(planner, level, old, new, added))
        if every_roll:
            planner.send(roll_jobs(planner, level, added))

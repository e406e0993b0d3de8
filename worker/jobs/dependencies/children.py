"""Jobs that work from what is stored, and start over each time that their children bring more."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from worker.db import lookup, repositories
from worker.db.connection import Transaction
from worker.db.pins import Pins
from worker.jobs.batch import Batch
from worker.jobs.dependencies.sources import PinSourceKind, SourceState
from worker.jobs.kind import State
from worker.jobs.range import RangeKind, RangeState
from worker.ledger import changes
from worker.ledger.job import Job, NewJob, Options
from worker.targets import host_of

_RANGE = "SELECT ingest.pin_range(%(repository)s, %(old)s, %(new)s)"


class PlanningState(State):
    asked: dict[str, int] = {}  # the child that was sent for each thing
    rereads: dict[str, int] = {}  # by URL, how often it found the pins read by another reader


class Pending(Exception):
    """The step ends here, and keeps what it wrote. It is run again once its children have ended."""


class Unavailable(Exception):
    """It was asked for, and is still not stored. The message says why."""


ChildJobs = dict[str, NewJob]


class Planner:
    """One store step of such a job."""

    def __init__(self, job: Job[Any], batch: Batch) -> None:
        self.job, self.batch = job, batch
        self.tx: Transaction = batch.tx
        self._asked: dict[str, int] = job.progress.asked

    @contextmanager
    def step(self) -> Iterator[None]:
        self.job.made_progress()
        try:
            yield
        except Pending:
            if changes.with_open_children(self.tx, [self.job.id]):
                self.job.wait("store")
            else:
                self.job.go_to("store")

    def send(self, children: ChildJobs) -> None:
        """Returns once all have ended. None is sent twice. One job may stand for several."""
        if new := {key: job for key, job in children.items() if key not in self._asked}:
            jobs = {id(job): job for job in new.values()}
            ids = dict(zip(jobs, changes.add(self.tx, list(jobs.values())), strict=True))
            self._asked.update({key: ids[id(job)] for key, job in new.items()})
            raise Pending

    def has_sent(self, key: str) -> bool:
        return key in self._asked

    def need(self, children: ChildJobs) -> None:
        """For things that are not stored, so it returns only if there are none."""
        self.send(children)
        if children:
            causes = filter(None, map(self.cause, children))
            raise Unavailable(next(causes, "the host's answers do not add up; ask again"))

    def cause(self, key: str) -> str | None:
        """Why the child that was sent for it came to nothing, if it did."""
        for child in changes.read(self.tx, [self._asked[key]]):
            return child.error or child.progress.get("cause")
        return None

    def child(self, kind: str, url: str, **fields: Any) -> NewJob:
        if "repository_id" not in fields:
            fields["repository_id"] = self.repository_id(url)
        return self.job.child(kind, host=host_of(url), options=Options(), **fields)

    def repository_id(self, url: str) -> int:
        if url == self.job.repository:
            return self.job.repository_id
        return repositories.ensure(self.tx, [url])[url]

    def source(self, url: str, revision: str, state: SourceState) -> ChildJobs:
        key = f"{url} {revision}"
        if state.what != "revision":
            key += f" {zlib.crc32(repr((state.watch, state.folders)).encode())}"
        child = self.child(PinSourceKind.name, url, revision=revision, progress=state)
        return {f"{state.what} {key}": child}

    def resolve(self, url: str, revisions: Sequence[str], *, optional: bool = False) -> list[str]:
        """The commits that pins' revisions mean."""
        own = Pins(self.tx, self.repository_id(url))
        children: ChildJobs = {}
        shas = [own.pinned(revision) or "" for revision in revisions]
        for revision, sha in zip(revisions, shas, strict=True):
            if not sha:
                children |= self.source(url, revision, SourceState(optional=optional))
        self.need(children)
        return shas

    def commit(self, url: str, sha: str, *, optional: bool = False) -> None:
        if not lookup.stored(self.tx, 0, [sha]):
            self.need(self.source(url, sha, SourceState(optional=optional)))

    def stored_range(self, url: str, old: str, new: str) -> list[str] | None:
        ends = {"repository": self.repository_id(url), "old": old, "new": new}
        members: list[str] | None = self.tx.value(_RANGE, **ends)
        return members

    def range(self, url: str, old: str, new: str) -> list[str]:
        """OLD..NEW. Its older end comes first, which finds a closed host with one job."""
        if (members := self.stored_range(url, old, new)) is None:
            self.commit(url, old)
            child = self.child(
                RangeKind.name,
                url,
                revision=f"{old}..{new}",
                stage="store",
                progress=RangeState(old=old, tip=new),
            )
            try:
                self.need({f"range {url} {child.revision}": child})
            except Unavailable:
                self.commit(url, new, optional=True)  # which may tell the cause better
                raise
        return members or []

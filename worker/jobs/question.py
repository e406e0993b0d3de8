"""The loop that fetches what a question lacks, as a job, so that every surface runs the same one.

A question gives its needs in rounds. This job adds the jobs of the first round that has anything
new, waits for them, and starts over, until nothing is left to ask for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from itertools import compress
from typing import Any, Protocol

import msgspec

from worker.db import repositories
from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.jobs.batch import Batch
from worker.jobs.kind import KINDS, Fetched, Kind, Parsed, State, add_targets
from worker.ledger import changes
from worker.ledger.job import NO_REPOSITORY, OPEN_STATES, Job, Options
from worker.targets import host_of


@dataclass(frozen=True)
class Need:
    """A job that a question needs. It is asked for once, however often the question names it."""

    kind: str
    repository: str
    revision: str = ""
    fields: dict[str, Any] = field(default_factory=dict)  # any others of the job
    detail: str = ""  # tells apart two needs with the same target
    optional: bool = False  # its failure is only a note
    confirmed_at: datetime | None = None  # it is not needed if the question is older than this

    @property
    def target(self) -> str:
        return KINDS[self.kind].describe(self.repository, self.revision, None)

    @property
    def key(self) -> str:
        return f"{self.kind} {self.target} {self.detail}"


class HasNeeds(Protocol):
    def rounds(self, tx: Transaction) -> Iterator[list[Need]]: ...


class QuestionState(State):
    name: str  # of its module in worker.questions
    fields: dict[str, Any]
    began: datetime
    asked: list[str] = []
    pending: list[int] = []  # the jobs of this round
    optional: list[int] = []  # those of them whose failure is only a note
    problem: str | None = None


def load(name: str, fields: dict[str, Any]) -> Any:
    """By name, so that jobs need not know the questions, which are built on them."""
    try:
        return msgspec.convert(fields, import_module(f"worker.questions.{name}").Question)
    except (ImportError, AttributeError, msgspec.ValidationError):
        raise UsageError("This version knows no such question. Ask it again.") from None


class QuestionKind(Kind[QuestionState, Fetched, Parsed]):
    name, state = "question", QuestionState
    lists_failures = False

    def store(self, job: Job[QuestionState], parsed: Parsed, batch: Batch) -> None:
        tx, state = batch.tx, job.progress
        job.made_progress()
        for need in reversed(changes.read(tx, state.pending)):  # the last one tends to end last
            if need.state == "cancelled":
                return job.fail(need.error or "")
            if need.state in OPEN_STATES:
                return job.wait("store", blocked_by=need.id)
            if need.id in state.optional:
                job.note = need.error or job.note
            else:
                state.problem = need.error or state.problem
        if not job.repository and repositories.find(tx, job.url):
            changes.assign(tx, job, repositories.ensure(tx, [job.url])[job.url])
        try:
            # The job's own URL, since a rename moves that along.
            question: HasNeeds = load(state.name, state.fields | {"repository": job.url})
        except UsageError as error:
            return job.fail(str(error))
        for needs in question.rounds(tx):
            if new := _new(needs, state):
                state.asked += [need.key for need in new]
                state.pending = _add(tx, job, new)
                state.optional = list(compress(state.pending, (need.optional for need in new)))
                return job.wait("store", blocked_by=state.pending[-1])
        if state.problem:
            return job.fail(state.problem)
        state.fields = {}  # they may hold a whole pasted log
        return job.finish()

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"`{revision}` in {repository or target}"


def _new(needs: list[Need], state: QuestionState) -> list[Need]:
    asked = set(state.asked)
    due = (n for n in needs if n.confirmed_at is None or n.confirmed_at < state.began)
    return list({need.key: need for need in due if need.key not in asked}.values())


def _add(tx: Transaction, job: Job[QuestionState], needs: list[Need]) -> list[int]:
    """Not as children, so that each is tried and reported as if someone had asked for it alone."""
    ids = {url: repositories.find(tx, url) for url in {need.repository for need in needs}}
    repositories.ensure(tx, [url for url in ids if ids[url]])  # holds off their removal
    jobs = [
        job.child(
            need.kind,
            repository_id=ids[need.repository] or NO_REPOSITORY,
            target=None if ids[need.repository] else need.repository,
            host=host_of(need.repository),
            revision=need.revision,
            parent_id=None,
            **{"priority": KINDS[need.kind].priority, "options": Options()} | need.fields,
        )
        for need in needs
    ]
    return add_targets(tx, jobs)

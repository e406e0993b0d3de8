"""What every question has, and asking one: from what is stored, or after fetching what it lacks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import UUID

import msgspec
from msgspec import Struct

from worker.db import messages, repositories
from worker.db.connection import Database, Transaction
from worker.errors import NotStoredError, UsageError
from worker.jobs.question import Need, QuestionKind, QuestionState
from worker.ledger import changes
from worker.ledger.job import NO_REPOSITORY, NewJob, Priority
from worker.query.reading import attempt, reading
from worker.questions import resolve
from worker.targets import canonical_repository, host_of

Answer = TypeVar("Answer")
# Works on the job that its argument queues, under a mark. Returns why that failed, if it did.
Runner = Callable[[Callable[[Transaction, UUID], int]], str | None]


class Question(Struct, Generic[Answer], frozen=True):
    """A module's subclass has this same name. Its fields wait in the ledger, as JSON."""

    repository: str | None  # a URL, or a stored repository's name

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        """What to fetch, in rounds. A round may rely on those before it, and raise if it cannot."""
        raise NotImplementedError

    def answer(self, tx: Transaction) -> Answer:
        """From what is stored. Raises NotStoredError if that gives none."""
        raise NotImplementedError

    def rounds(self, tx: Transaction) -> Iterator[list[Need]]:
        """Those of `missing` that can be told so far. `answer` will name the cause for the rest."""
        rounds = self.missing(tx)
        with suppress(StopIteration, NotStoredError, UsageError):
            while True:
                with attempt(tx):
                    needs = next(rounds)
                yield needs

    def lacks_anything(self, tx: Transaction) -> bool:
        return any(self.rounds(tx))

    def urls(self, tx: Transaction) -> list[str]:
        """The repositories that it names itself, the one that it is about first."""
        return [resolve.repository(tx, self.repository)] if self.repository else []

    @property
    def messages_of(self) -> str | None:
        """The repository whose messages it rests on; None for any."""
        return self.repository

    @property
    def name(self) -> str:
        return type(self).__module__.split(".")[2]


@dataclass(frozen=True)
class Asked(Generic[Answer]):
    answer: Answer
    problem: str | None  # why it could not be confirmed, or completed
    notes: list[str]


def stored(question: Question[Answer], tx: Transaction) -> Answer:
    """The answer with no request. If there is none, the error lists what is missing."""
    try:
        with attempt(tx):
            return question.answer(tx)
    except NotStoredError as error:
        targets = (need.target for needs in question.rounds(tx) for need in needs)
        error.missing = list(dict.fromkeys(targets))
        raise


def ask(database: Database, question: Question[Answer], run: Runner | None) -> Asked[Answer]:
    """With a runner, it first fetches what is missing and confirms each branch with its host."""
    problem = None
    if run:
        with reading(database) as tx:
            is_lacking = question.lacks_anything(tx)
        problem = run(lambda tx, mark: queue(tx, question, mark)) if is_lacking else None
    is_current = catch_up(database, question.messages_of)
    try:
        with reading(database) as tx:
            return Asked(stored(question, tx), problem, [] if is_current else [messages.DUE])
    except NotStoredError as error:
        error.args = (problem or str(error),)
        raise


def catch_up(database: Database, repository: str | None, seconds: float | None = None) -> bool:
    """Reads again the messages that an older release read. False if some are left."""
    with reading(database) as tx:
        if not messages.is_due(tx):
            return True
        id_ = repositories.find(tx, resolve.repository(tx, repository)) if repository else None
    return messages.catch_up(database, id_, seconds)


def queue(tx: Transaction, question: Question[Any], submission: UUID | None = None) -> int:
    """Adds the job that fetches all that a question lacks, and returns its ID."""
    if not (urls := [canonical_repository(url) for url in question.urls(tx)]):
        raise UsageError("The question does not say which repository to ask. Name one.")
    is_stored = repositories.find(tx, urls[0]) is not None
    job = NewJob(
        kind=QuestionKind.name,
        repository_id=repositories.ensure(tx, urls[:1])[urls[0]] if is_stored else NO_REPOSITORY,
        target=None if is_stored else urls[0],
        host=host_of(urls[0]),
        priority=Priority.URGENT,
        revision=question.name,
        progress=QuestionState(
            question.name,
            msgspec.to_builtins(question) | {"repository": None},
            tx.value("SELECT clock_timestamp()"),
        ),
        stage="store",
        background=False,
        submission=submission,
    )
    changes.notify_scheduler(tx)
    return changes.add(tx, [job])[0]

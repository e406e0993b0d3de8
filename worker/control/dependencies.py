"""The jobs that `log --deps` and `carried` wait for."""

from collections.abc import Sequence
from uuid import UUID

from worker.db import repositories
from worker.db.connection import Transaction
from worker.jobs.dependencies.carried import CarriedKind, CarriedState
from worker.jobs.dependencies.rolls import RollsKind, RollsState
from worker.jobs.kind import State
from worker.ledger import changes
from worker.ledger.job import NewJob, Priority
from worker.targets import host_of


def open_range(
    tx: Transaction,
    submission: UUID,
    repository: str,
    old: str,
    new: str,
    paths: Sequence[str] | None,
) -> None:
    """For a stored range, by its IDs. With `paths`, only the dependencies that they touch."""
    state = RollsState(spans=[(old, new)], paths=list(paths) if paths else None)
    _add(tx, submission, RollsKind.name, repository, f"{old}..{new}", state)


def search_rolls(tx: Transaction, submission: UUID, url: str, sha: str) -> None:
    """For a repository whose default branch is stored. The ID may be short, and not stored."""
    _add(tx, submission, CarriedKind.name, url, sha, CarriedState())


def _add(
    tx: Transaction, submission: UUID, kind: str, url: str, revision: str, state: State
) -> None:
    job = NewJob(
        kind=kind,
        repository_id=repositories.ensure(tx, [url])[url],
        host=host_of(url),
        priority=Priority.CRAWL,
        revision=revision,
        progress=state,
        stage="store",
        background=False,
        submission=submission,
    )
    changes.add(tx, [job])
    changes.notify_scheduler(tx)

"""Finds what a question names among what is stored, and fetches it if it is not."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from worker.cli import foreground, options
from worker.cli.output import say
from worker.control import submit
from worker.db.connection import Database, Transaction
from worker.errors import PermanentError, UsageError
from worker.ledger.job import Options
from worker.query import commits
from worker.query.submissions import Outcome
from worker.runtime import services
from worker.targets import CommitTarget, DocumentTarget, Target, canonical_repository, parse_target

_POSITION = re.compile(r"(?:Cr-Commit-Position: *)?(\S+@\{#[0-9]+\}|[#r]?[0-9]+)")
_ID = re.compile(r"[0-9a-fA-F]{4,40}(?:[~^][0-9]*)*")
_NAME = re.compile(r"\w[\w.+/-]*(?:[~^][0-9]*)*")


@dataclass(frozen=True)
class Found:
    database: Database
    repository: str | None
    sha: str


@dataclass(frozen=True)
class _Wanted:
    repository: str | None
    revision: str | None  # to look for among what is stored
    target: Target | None  # to ingest if it is not there


@contextmanager
def commit(text: str, repo: str | None, timeout: float | None) -> Iterator[Found]:
    wanted = _read(text.strip(), options.repository_url(repo))
    with services.connect(create=wanted.target is not None) as running:
        with running.database.transaction() as tx:
            sha = wanted.revision and commits.find(tx, wanted.repository, wanted.revision)
        sha = sha or _fetch_commit(running.database, wanted, timeout)
        yield Found(running.database, wanted.repository, sha)


def fetch(
    database: Database, targets: Sequence[Target], asked: Options, timeout: float | None
) -> list[int]:
    """Ingests them in the foreground, and returns their jobs' IDs. Raises if any does not end."""
    ids: list[int] = []
    outcome = run(
        database, lambda tx, mark: ids.extend(submit.submit(tx, targets, asked, mark)), timeout
    )
    if outcome.failures:
        raise PermanentError(outcome.failures[0][1])
    return ids


def run(
    database: Database, queue: Callable[[Transaction, UUID], object], timeout: float | None
) -> Outcome:
    """Works in the foreground on what `queue` adds. Raises if time runs out."""
    database.close()  # the workers are forked, and must not share its connections
    with services.connect(redis=True) as running:
        outcome = foreground.run(running, queue, timeout)
    for note in outcome.notes:
        say(f"Note: {note}")
    if outcome.cancelled:
        raise PermanentError(outcome.cancelled[0])
    if outcome.open_jobs:
        raise PermanentError(
            f"Timed out; the work stays queued. {outcome.last_error or ''}".strip()
        )
    return outcome


def _read(text: str, repo: str | None) -> _Wanted:
    if _ID.fullmatch(text) and not repo:
        return _Wanted(None, text, None)
    if (position := _POSITION.fullmatch(text)) and text.isprintable() and not _ID.fullmatch(text):
        return _Wanted(canonical_repository(repo) if repo else None, position[1], None)
    try:
        targets = parse_target(text, repo=repo)
    except UsageError:
        if not (repo and _NAME.fullmatch(text)):
            raise
        targets = parse_target(f"{canonical_repository(repo)}/+/{text}")
    match targets:
        case [CommitTarget() as commit]:
            return _Wanted(commit.repository, commit.revision, commit)
        case [DocumentTarget() as document]:
            return _Wanted(document.repository, None, document)
    raise UsageError("This takes one commit, such as REPO/+/ID. For a range, use `log`.")


def _fetch_commit(database: Database, wanted: _Wanted, timeout: float | None) -> str:
    if wanted.target is None:
        raise PermanentError(
            f"{wanted.revision} names no stored commit. To fetch an ID, add --repo URL; "
            "a position is known only once its commit is ingested."
        )
    (job_id,) = fetch(database, [wanted.target], Options(), timeout)
    with database.transaction() as tx:
        shas = commits.stored_by(tx, job_id)
        if wanted.revision and not shas:  # another job brought it
            sha = commits.find(tx, wanted.repository, wanted.revision)
            shas = [sha] if sha else []
    if len(shas) > 1:
        raise UsageError(f"That document's {len(shas):,} commits are stored. Show one by its ID.")
    if not shas:
        raise UsageError("That document lists no commit. Save one from REPO/+/ID?format=JSON.")
    return shas[0]

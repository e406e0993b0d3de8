"""Removes a repository beside running workers. If it is cut short, running it again goes on."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from worker.control import leftovers, watches
from worker.control.cancel import cancel
from worker.db import exclusions, paths, removal, repositories
from worker.db.connection import Database, Transaction, id_array
from worker.ledger import cancelling, failures, upkeep
from worker.ledger.cancelling import Work
from worker.text import command_line

_BATCH_SECONDS = 0.15  # for which a store that wants one of its commits may have to wait
_FIRST_BATCH, _LARGEST_BATCH = 100, 5000
_PAUSE_SECONDS = 0.05

_COMMITS = """
SELECT count(*) FILTER (WHERE NOT shared), count(*) FILTER (WHERE shared) FROM (
    SELECT bool_or(other.repository_id <> ALL (%(ids)s::int[])) AS shared
    FROM ingest.repository_commits own JOIN ingest.repository_commits other USING (commit_id)
    WHERE own.repository_id = ANY (%(ids)s::int[]) GROUP BY commit_id) commits
"""
_DEPENDENCIES = """
SELECT r.id FROM ingest.dependency_urls u JOIN ingest.repositories r ON r.url = u.followed
WHERE u.repository_id = %(id)s
"""
_REFS = "SELECT count(*) FROM ingest.refs WHERE repository_id = ANY (%(ids)s::int[])"


@dataclass(frozen=True)
class Plan:
    """What would go."""

    commits: int
    shared_commits: int  # which stay, for other repositories
    refs: int
    jobs: int
    failures: int
    watched: bool


def how_to_finish(url: str) -> str:
    command = command_line("repo", "remove", url)
    return f"A removal has not ended. If it was cut short, run: {command}"


def plan(tx: Transaction, url: str) -> Plan | None:
    """None if there is nothing of it."""
    ids = [*filter(None, [repositories.find(tx, url)]), *repositories.retired(tx, url)]
    watched = watches.has_own(tx, url)
    if not (ids or watched):
        return None
    ((commits, shared),) = tx.rows(_COMMITS, ids=id_array(ids))
    return Plan(
        commits=commits,
        shared_commits=shared,
        refs=tx.value(_REFS, ids=id_array(ids)),
        jobs=sum(Work.of_repository(id_).count(tx) for id_ in ids),
        failures=sum(len(cancelling.failed_in(tx, id_)) for id_ in ids),
        watched=watched,
    )


def remove(database: Database, url: str, report: Callable[[int], object] = lambda _: None) -> int:
    """Returns how many commits went, and tells `report` so after each batch."""
    cause = f"because {url} was removed."
    with database.transaction() as tx:
        id_ = repositories.find(tx, url)
    if id_:  # while its jobs still have their URL
        cancel(database, Work.of_repository(id_), cause)
    with database.transaction() as tx:
        exclusions.add(tx, url)
        watches.remove_own(tx, url)
        repositories.retire(tx, url)
        retired = repositories.retired(tx, url)
    deleted = 0
    for id_ in retired:
        _end_jobs(database, id_, cause)
        with database.transaction() as tx:
            upkeep.erase(tx, id_, f"Cancelled {cause}")
            leftovers.discard(tx, tx.column(_DEPENDENCIES, id=id_))
        _delete_own_rows(database, id_)
        for number in _delete_commits(database, id_):
            deleted += number
            report(deleted)
        _sweep(database, paths.delete_unused)
        with database.transaction() as tx:
            removal.delete_repository(tx, id_)
    return deleted


def _end_jobs(database: Database, id_: int, cause: str) -> None:
    work, more = Work.of_repository(id_), True
    while more:  # a job may fail just before it is cancelled, and a failure be retried
        cancel(database, work, cause)
        with database.transaction() as tx:
            failed = failures.lock(tx, cancelling.failed_in(tx, id_), wait=True)
            failures.end(tx, [job.id for job in failed], "replaced")
            more = work.count(tx) > 0


def _delete_own_rows(database: Database, id_: int) -> None:
    for table in removal.repository_tables():
        more = True
        while more:
            with database.transaction() as tx:
                more = removal.delete_rows(tx, table, id_)


def _sweep(database: Database, step: Callable[[Transaction, int], int | None]) -> int:
    """Takes steps through a table, each from where the last ended, and returns the last place."""
    place = 0
    while True:
        with database.transaction() as tx:
            if (until := step(tx, place)) is None:
                return place
        place = until


def _delete_commits(database: Database, id_: int) -> Iterator[int]:
    """The feed's entries go first, so that none is ever without its commit."""
    cursor = _sweep(database, lambda tx, after: removal.delete_entries(tx, id_, after))
    after, size = 0, _FIRST_BATCH
    while True:
        began = time.monotonic()
        with database.transaction() as tx:
            ids = removal.held(tx, id_, after, size)
            if not (ids or after):
                return
            deleted, cursor = removal.delete_commits(tx, id_, ids, cursor)
        yield deleted
        if ids:
            in_time = int(size * _BATCH_SECONDS / (time.monotonic() - began))
            after, size = ids[-1], max(10, min(in_time, 2 * size, _LARGEST_BATCH))
        else:  # once more from the start, for those that a store was using
            after = 0
            time.sleep(_PAUSE_SECONDS)

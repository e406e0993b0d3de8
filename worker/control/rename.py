"""Gives a repository that has moved its new URL. Nothing is fetched again."""

from contextlib import suppress

from psycopg.errors import DeadlockDetected, UniqueViolation

from worker.control import watches
from worker.db import crawl_states, exclusions, merging, repositories
from worker.db.connection import Database, Transaction
from worker.errors import NotStoredError, UsageError
from worker.jobs.kind import KINDS, typed
from worker.ledger import cancelling, changes, staging
from worker.targets import host_of

_ATTEMPTS = 5


def rename(database: Database, old: str, new: str) -> bool:
    """In one transaction. True if `new` was stored already, and the two have become one."""
    if old == new:
        raise UsageError("The two URLs name the same repository. Give its new URL second.")
    for _ in range(_ATTEMPTS - 1):
        # A store locks in the other order, and someone may ask for `new` at this very moment.
        with suppress(DeadlockDetected, UniqueViolation), database.transaction() as tx:
            return _rename(tx, old, new)
    with database.transaction() as tx:
        return _rename(tx, old, new)


def _rename(tx: Transaction, old: str, new: str) -> bool:
    tx.lift_time_limits()
    if not (repositories.find(tx, old) or watches.has_own(tx, old)):
        raise NotStoredError(f"{old} is not stored. See: gitiles-ingest repo list")
    host_watch = watches.covering(tx, old)
    exclusions.add(tx, old)
    exclusions.forget(tx, [new])
    cancelling.seize(tx, [id_ for url in (old, new) if (id_ := repositories.find(tx, url))])
    watches.rename(tx, old, new, host_watch)
    ids = repositories.lock(tx, [old, new])
    cancelling.seize(tx, ids.values())  # with any that were added before that lock
    changes.notify_scheduler(tx)
    repositories.redirect_dependents(tx, old, new)
    crawl_states.require_crawl(tx, ids.values())
    if old not in ids:
        return False
    cancelling.move(tx, ids[old], ids.get(new, ids[old]), host_of(new))
    if new not in ids:
        repositories.move(tx, ids[old], new)
        return False
    _restart_crawls(tx, ids[new])
    merging.merge(tx, ids[old], ids[new])
    return True


def _restart_crawls(tx: Transaction, repository_id: int) -> None:
    """Each had a frontier to itself. They take turns from here, and what was walked stays so."""
    kinds = [name for name, kind in KINDS.items() if kind.refreshes_repository]
    crawls = typed(cancelling.open_of_kinds(tx, repository_id, kinds))
    changes.stop(tx, [job.id for job in crawls], "because two repositories became one.")
    for job in crawls:
        KINDS[job.kind].restart(tx, job)
    changes.requeue(tx, crawls)
    staging.update(tx, crawls, {})

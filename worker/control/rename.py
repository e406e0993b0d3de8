"""Gives a repository that has moved its new URL. Nothing is fetched again."""

from contextlib import suppress
from typing import NamedTuple

from psycopg.errors import DeadlockDetected, UniqueViolation

from worker.control import watches
from worker.db import crawl_states, exclusions, merging, repositories
from worker.db.connection import Database, Transaction
from worker.errors import NotStoredError, UsageError
from worker.jobs.kind import KINDS, typed
from worker.ledger import cancelling, changes, staging
from worker.targets import host_of

_ATTEMPTS = 5

_UNRELATED = """
SELECT EXISTS (SELECT FROM ingest.repository_commits WHERE repository_id = %(old)s)
   AND EXISTS (SELECT FROM ingest.repository_commits WHERE repository_id = %(new)s)
   AND NOT EXISTS (SELECT FROM ingest.repository_commits o JOIN ingest.repository_commits n
                   USING (commit_id) WHERE o.repository_id = %(old)s AND n.repository_id = %(new)s)
"""
_DROPPED_REFS = """
SELECT name, o.sha, n.sha FROM ingest.refs o JOIN ingest.refs n USING (name)
WHERE o.repository_id = %(old)s AND n.repository_id = %(new)s AND o.sha <> n.sha ORDER BY name
"""


class Losses(NamedTuple):
    """What the old repository gives up when two become one."""

    refs: list[tuple[str, str, str]]  # a name, where it pointed, and where it will
    watch: bool


def losses(tx: Transaction, old: str, new: str) -> Losses | None:
    """None if nothing is at `new` to merge with. Raises if the rename would be refused."""
    if old == new:
        raise UsageError("The two URLs name the same repository. Give its new URL second.")
    ids = {"old": repositories.find(tx, old), "new": repositories.find(tx, new)}
    if not (ids["old"] or watches.has_own(tx, old)):
        raise NotStoredError(f"{old} is not stored. See: gitiles-ingest repo list")
    watch = watches.has_own(tx, old) and watches.has_own(tx, new)
    if not (all(ids.values()) or watch):
        return None
    if tx.value(_UNRELATED, **ids):
        raise UsageError(
            f"{new} is stored too, and has no commit in common with {old}, so nothing was changed. "
            "Check both URLs. If they are one repository, first ingest one commit under both."
        )
    return Losses(tx.rows(_DROPPED_REFS, **ids), watch)


def rename(database: Database, old: str, new: str, *, merge: bool = False) -> bool:
    """In one transaction. True if two have become one, which needs `merge`."""
    for _ in range(_ATTEMPTS - 1):
        # A store locks in the other order, and someone may ask for `new` at this very moment.
        with suppress(DeadlockDetected, UniqueViolation), database.transaction() as tx:
            return _rename(tx, old, new, merge)
    with database.transaction() as tx:
        return _rename(tx, old, new, merge)


def _rename(tx: Transaction, old: str, new: str, merge: bool) -> bool:
    tx.lift_time_limits()
    losses(tx, old, new)  # for its refusals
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
    if not merge:
        raise UsageError(f"{new} has just been stored, so nothing was changed. Run this again.")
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

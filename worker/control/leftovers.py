"""Lets a repository that never held a commit, such as a mistyped one, go with its last job."""

from collections.abc import Collection

from worker.db import removal
from worker.db.connection import Transaction, id_array
from worker.ledger import cancelling, failures
from worker.ledger.job import OPEN

_NEVER_STORED = """
FROM ingest.repositories r WHERE id = ANY (%(ids)s::int[])
  AND (SELECT last_crawled_at FROM ingest.crawl_state(r.id)) IS NULL
  AND NOT EXISTS (SELECT FROM ingest.repository_commits WHERE repository_id = r.id)
"""
# Whoever is adding a job holds a lock on the repository, and so keeps it.
_LOCK = f"SELECT id {_NEVER_STORED} FOR UPDATE SKIP LOCKED"
_UNUSED = f"""
SELECT id {_NEVER_STORED}
  AND NOT EXISTS (SELECT FROM ingest.jobs WHERE repository_id = r.id AND {OPEN})
  AND NOT EXISTS (SELECT FROM ingest.jobs WHERE repository_id = r.id AND state = 'failed')
  AND NOT EXISTS (SELECT FROM ingest.watches WHERE url = r.url)
"""


def give_up(tx: Transaction, repository_id: int) -> None:
    """For one whose watch has gone: if it never held a commit, its failures go too."""
    if tx.value(f"SELECT true {_NEVER_STORED}", ids=id_array([repository_id])):
        failed = failures.lock(tx, cancelling.failed_in(tx, repository_id), wait=True)
        failures.end(tx, [job.id for job in failed], "replaced")
        discard(tx, [repository_id])


def discard(tx: Transaction, repository_ids: Collection[int]) -> set[int]:
    """Of these, those with no commit, work, failure or watch. Returns any that were locked."""
    # Two statements, so that the second sees every job that was added before the lock.
    unused = tx.column(_UNUSED, ids=id_array(repository_ids))
    locked = tx.column(_LOCK, ids=id_array(unused))
    for id_ in tx.column(_UNUSED, ids=id_array(locked)):
        removal.delete_repository(tx, id_)
    return set(unused) - set(locked)

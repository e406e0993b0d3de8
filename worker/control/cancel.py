"""Stops work. What is stored stays, and a gap stays known to the next crawl."""

import time

from worker.control import leftovers, watches
from worker.db import crawl_states
from worker.db.connection import Database
from worker.ledger import cancelling, changes
from worker.ledger.cancelling import Work

_PAUSES = (0, 0.1, 0.3, 1)  # seconds


def cancel(database: Database, work: Work, cause: str) -> int:
    """Returns how many jobs it has ended. `cause` goes on a sentence that starts "Cancelled"."""
    total, touched, more = 0, set[int](), True
    with database.transaction() as tx:
        watches.postpone(tx, work)
    while more:  # a job that was being stored meanwhile may have started others
        with database.transaction() as tx:
            ended, repository_ids = cancelling.cancel(tx, work, cause)
            crawl_states.require_crawl(tx, repository_ids)
            more = work.count(tx) > 0
            changes.notify_scheduler(tx)
        total, touched = total + ended, touched.union(repository_ids)
    # A cancelled step may still hold its repository. Someone's open transaction may for days.
    for pause in _PAUSES:
        time.sleep(pause)
        with database.transaction() as tx:
            if not (touched := leftovers.discard(tx, touched)):
                break
    return total

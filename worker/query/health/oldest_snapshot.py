"""What has kept Postgres longest from removing dead rows, of which the ledger makes many."""

from dataclasses import dataclass

from worker.db.connection import Transaction

# Every role may see these IDs, but `xact_start` only of its own sessions. Vacuum holds nothing.
# A transaction that has written counts in any database, since each new snapshot reaches back to
# it. For that reason too it goes before the snapshots of its age.
_OLDEST = """
WITH sessions AS (
    SELECT *, concat('session ', pid, ' of ' || usename,
                     ' (' || nullif(application_name, '') || ')') AS name
    FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
), holders (id, has_written, since, name) AS (
    SELECT backend_xid, true, xact_start, name FROM sessions
    UNION ALL
    SELECT backend_xmin, false, xact_start, name FROM sessions WHERE datname = current_database()
    UNION ALL
    SELECT backend_xmin, false, NULL, 'the replica ' || application_name FROM pg_stat_replication
    UNION ALL
    SELECT xmin, false, NULL, 'the replication slot ' || slot_name FROM pg_replication_slots
    UNION ALL
    SELECT transaction, true, prepared, 'the prepared transaction ' || gid FROM pg_prepared_xacts
)
SELECT name, greatest(age(id), 0), extract(epoch FROM now() - since)::float8
FROM holders WHERE id IS NOT NULL ORDER BY age(id) DESC, has_written DESC, since LIMIT 1
"""

# It looks back from now, since the age of a much older mark may have wrapped around.
_SINCE_FIRST_MARK_AFTER = """
SELECT extract(epoch FROM now() - min(at))::float8 FROM ingest.time_marks WHERE at > coalesce(
    (SELECT max(at) FROM ingest.time_marks WHERE age(xmin) > %(transactions)s), '-infinity')
"""


@dataclass(frozen=True)
class OldestSnapshot:
    holder: str | None = None
    transactions: int = 0
    seconds: float = 0  # at least


def read(tx: Transaction) -> OldestSnapshot:
    for holder, transactions, open_seconds in tx.rows(_OLDEST):
        marked_seconds = tx.value(_SINCE_FIRST_MARK_AFTER, transactions=transactions)
        return OldestSnapshot(holder, transactions, max(open_seconds or 0, marked_seconds or 0, 0))
    return OldestSnapshot()

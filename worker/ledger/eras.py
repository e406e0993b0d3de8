"""Keeps the queues' indexes quick while an old snapshot, such as pg_dump's, stops vacuuming.

Each step of a job leaves a dead index entry, which every later look at a queue would step over.
So those indexes are ordered by `era`, and queries read only the live eras. Now and then a
scheduler begins a new era, moves the open jobs into it, and retires the old one with all its dead.

The present era is a sequence, which a writer reads past its own snapshot. The first live era is in
a table, so that a backup has the one that goes with its jobs.
"""

from worker.db.connection import Transaction

# An era lasts for so many transactions, and longer the more jobs there would be to move.
_SHORTEST = 200
_FOR_EACH_JOB = 16
_MOVED_AT_ONCE = 1000

_TAKE_TURN = "SELECT pg_try_advisory_xact_lock(hashtext('eras'), 0)"
# After a restore, transaction IDs may have gone back.
_STATE = """
SELECT coalesce(max(era), 0), coalesce(pg_sequence_last_value('ingest.era'), 0),
       abs(pg_snapshot_xmax(pg_current_snapshot())::text::bigint
           - coalesce(max(transaction_id), 0)),
       pg_snapshot_xmin(pg_current_snapshot())::text::bigint
FROM (SELECT * FROM ingest.first_era ORDER BY era DESC LIMIT 1) first
"""
_OPEN_IN = "FROM ingest.jobs WHERE finished_at IS NULL AND era >= 0 AND era BETWEEN {} AND {}"
_OLD = _OPEN_IN.format("%(first)s", "%(present)s - 1")
_COUNT = f"SELECT count(*) FROM (SELECT {_OPEN_IN.format('%(era)s', '%(era)s')} LIMIT %(most)s) j"
_BEGIN = "SELECT setval('ingest.era', %(era)s)"
_OWN_ID = "SELECT pg_current_xact_id()::text::bigint"
_MOVE = f"""
UPDATE ingest.jobs SET era = %(present)s
WHERE id = ANY (ARRAY(SELECT id {_OLD} LIMIT {_MOVED_AT_ONCE} FOR UPDATE SKIP LOCKED))
"""
_RETIRE = f"""
WITH retired AS (
    INSERT INTO ingest.first_era SELECT %(present)s, ({_OWN_ID})
    WHERE (SELECT true {_OLD} LIMIT 1) IS NULL
      AND (SELECT true FROM ingest.wakeups
           WHERE era >= %(first)s AND era < %(present)s LIMIT 1) IS NULL
    RETURNING true
)
DELETE FROM ingest.first_era WHERE era = %(first)s AND EXISTS (TABLE retired)
"""


class Eras:
    """One scheduler's part. Any number may take turns, and the ledger is right with none."""

    def __init__(self) -> None:
        self._due = (0, _SHORTEST)  # an era, and its age at which to count its jobs again
        self._fence = (0, 0)  # an era, and a transaction after all that may write to earlier ones

    def advance(self, tx: Transaction) -> bool:
        """True if there may be more to do at once."""
        if not tx.value(_TAKE_TURN):
            return False
        ((first, present, age, oldest_writer),) = tx.rows(_STATE)
        if present <= first:
            if self._is_over(tx, first, age):
                # The fence is left to the next transaction, since this one gets its ID too early.
                tx.run(_MOVE, first=first, present=tx.value(_BEGIN, era=first + 1))
                return True
            return False
        if self._fence[0] != present:
            self._fence = present, tx.value(_OWN_ID)
        eras = {"first": first, "present": present}
        if tx.run(_MOVE, **eras) == _MOVED_AT_ONCE:
            return True
        if oldest_writer > self._fence[1]:
            tx.run(_RETIRE, **eras)
        return False

    def _is_over(self, tx: Transaction, era: int, age: int) -> bool:
        if age < (self._due[1] if self._due[0] == era else _SHORTEST):
            return False
        most = (age - _SHORTEST) // _FOR_EACH_JOB + 1
        self._due = era, age + age // 4
        return bool(tx.value(_COUNT, era=era, most=most) < most)

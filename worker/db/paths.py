"""Gives paths their row IDs. Writers never wait for each other here, so a path may get several."""

from worker.db.connection import Transaction, as_json, id_array

# The IDs in the order of the paths, and one that was added. OFFSET 0 keeps to one look-up for each.
_FIND_OR_ADD = """
WITH asked AS MATERIALIZED (
    SELECT *, coalesce(found, nextval('ingest.paths_id_seq')) AS id FROM (
        SELECT *, (SELECT id FROM ingest.paths p WHERE p.path = given.path LIMIT 1) AS found
        FROM json_array_elements_text(%(paths)s) WITH ORDINALITY given (path, place) OFFSET 0) known
), added AS (
    INSERT INTO ingest.paths (id, path) SELECT id, path FROM asked WHERE found IS NULL
)
SELECT json_agg(id ORDER BY place), max(id) FILTER (WHERE found IS NULL) FROM asked
"""

_WRITER = "SELECT xmin::text FROM ingest.paths WHERE id = %(id)s"

# Writers share a lock that a deletion takes for itself, and then forget their IDs if the count of
# deletions has changed. That is a sequence, since a snapshot from before the wait would miss a row.
_LOCK = "hashtext('paths'), 0"
_JOIN_WRITERS = f"""
SELECT pg_sequence_last_value('ingest.path_deletions'), ({_WRITER})
FROM pg_advisory_xact_lock_shared({_LOCK})
"""
_STOP_WRITERS = f"SELECT nextval('ingest.path_deletions') FROM pg_advisory_xact_lock({_LOCK})"
_IS_UNUSED = "(SELECT true FROM ingest.file_changes WHERE path_id = p.id LIMIT 1) IS NULL"
_NEXT_UNUSED = f"""
SELECT max(id), array_agg(id) FILTER (WHERE {_IS_UNUSED})
FROM (SELECT id FROM ingest.paths WHERE id > %(after)s ORDER BY id LIMIT 10000) p
"""
_DELETE = f"DELETE FROM ingest.paths p WHERE id = ANY (%(ids)s::bigint[]) AND {_IS_UNUSED}"

_MEMORY_BYTES = 100_000_000  # about half a million paths, as Chromium has
_ENTRY_BYTES = 120  # beside the text


class _Memory:
    """The IDs that one connection has met, which a crash of Postgres ends with the connection."""

    def __init__(self, deletions: int | None = None) -> None:
        self.deletions = deletions
        self.ids: dict[str, int] = {}
        self.size = 0
        # The row added last, or else any. A rollback, a restore or an emptied table takes it away.
        self.witness: tuple[int, str] | None = None

    def learn(self, tx: Transaction, paths: set[str]) -> None:
        ordered = sorted(paths)
        [(ids, added)] = tx.rows(_FIND_OR_ADD, paths=as_json(ordered))
        if added or self.witness is None:
            id_ = added or ids[0]
            self.witness = id_, tx.value(_WRITER, id=id_)
        self.ids.update(zip(ordered, ids, strict=True))
        self.size += sum(map(len, paths)) + _ENTRY_BYTES * len(paths)


def identify(tx: Transaction, paths: set[str]) -> dict[str, int]:
    """Returns the IDs of these paths, and perhaps of others."""
    memory: _Memory = tx.connection.info.get(__name__) or _Memory()
    id_, writer = memory.witness or (0, "")
    [now] = tx.rows(_JOIN_WRITERS, id=id_)
    if now != (memory.deletions, writer) or memory.size > _MEMORY_BYTES:
        memory = tx.connection.info[__name__] = _Memory(now[0])
    if unknown := paths.difference(memory.ids):
        memory.learn(tx, unknown)
    return memory.ids


def delete_unused(tx: Transaction, after: int) -> int | None:
    """Of the next paths, those that no change names. Returns the last ID, or None at the end."""
    [(last, unused)] = tx.rows(_NEXT_UNUSED, after=after)
    if unused:
        tx.lift_time_limits()
        tx.run(_STOP_WRITERS)
        tx.run(_DELETE, ids=id_array(unused))
    return last and int(last)

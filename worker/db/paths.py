"""Gives paths their row IDs. Writers never wait for each other here, so a path may get several."""

from worker.db.connection import Transaction, as_json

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

_MEMORY_BYTES = 100_000_000  # about half a million paths, as Chromium has
_ENTRY_BYTES = 120  # beside the text


class _Memory:
    """The IDs that one connection has met, which a crash of Postgres ends with the connection."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self.size = 0
        # The row added last, or else any. A rollback, a restore or an emptied table takes it away.
        self.witness: tuple[int, str] | None = None

    def is_usable(self, tx: Transaction) -> bool:
        if self.witness is None or self.size > _MEMORY_BYTES:
            return False
        id_, writer = self.witness
        return bool(tx.value(_WRITER, id=id_) == writer)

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
    memory: _Memory | None = tx.connection.info.get(__name__)
    if memory is None or not memory.is_usable(tx):
        memory = tx.connection.info[__name__] = _Memory()
    if unknown := paths.difference(memory.ids):
        memory.learn(tx, unknown)
    return memory.ids

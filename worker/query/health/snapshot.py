"""One consistent view of the database, and its clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from worker.db.connection import Database, Transaction

_BEGIN = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"

# A migration's lock must not pile up readers behind it.
_NOW = "SELECT now(), set_config('statement_timeout', '20s', true)"


@contextmanager
def snapshot(database: Database) -> Iterator[tuple[Transaction, datetime]]:
    """Ages are taken by Postgres's clock, so every process reports the same ones."""
    with database.transaction() as tx:
        tx.run(_BEGIN)
        yield tx, tx.value(_NOW)

"""A long answer that Postgres keeps, to be read in parts with no transaction open in between."""

from collections.abc import Mapping
from typing import Any

from psycopg.errors import InvalidCursorName

from worker.db.connection import Transaction
from worker.errors import ServiceError

_EXISTS = "SELECT true FROM pg_cursors WHERE name = %(name)s"


def declare(tx: Transaction, name: str, query: str, parameters: Mapping[str, object]) -> None:
    """The query runs to its end as the transaction commits, so that is when it may be refused."""
    tx.run(f"DECLARE {name} NO SCROLL CURSOR WITH HOLD FOR {query}", **parameters)


def fetch(tx: Transaction, name: str, rows: int) -> list[Any]:
    try:
        return tx.rows(f"FETCH {rows} FROM {name}")
    except InvalidCursorName:
        raise ServiceError("The connection broke in the midst of an answer. Ask again.") from None


def close(tx: Transaction, name: str) -> None:
    if tx.value(_EXISTS, name=name):  # it is gone if the connection has been made anew
        tx.run(f"CLOSE {name}")

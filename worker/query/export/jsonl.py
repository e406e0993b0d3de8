"""A view as JSON Lines."""

from contextlib import closing
from typing import BinaryIO

from psycopg.sql import SQL

from worker.db.connection import Transaction
from worker.query.export import views

# JSON never holds these two characters unescaped, so COPY passes it on as it is.
_VERBATIM = SQL(r"FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02'")


def write(tx: Transaction, view: views.View, scope: views.Scope, file: BinaryIO) -> int:
    query, rows = views.select(view, scope, [SQL("row_to_json(v.*)")]), 0
    with closing(views.chunks(tx, query, _VERBATIM)) as chunks:
        for chunk in chunks:
            file.write(chunk)
            rows += chunk.count(b"\n")
    return rows

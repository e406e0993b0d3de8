"""Rows as Parquet. A view's travel as CSV, so that no value becomes a Python object."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO, LiteralString

import pyarrow
from psycopg.sql import SQL, Identifier
from pyarrow import compute, csv, parquet

from worker import limits
from worker.db.connection import Database, Transaction
from worker.errors import UsageError
from worker.query.export import views
from worker.query.sql import run_read_only

_ROW_GROUP_BYTES = 32 * limits.MIB


@dataclass(frozen=True)
class _Type:
    stored: Any
    sent: Any = None  # where it travels as another type
    expression: LiteralString = "{0}"
    restore: Callable[[Any], Any] = lambda column: column


_TYPES = {
    "text": _Type(pyarrow.string()),
    "boolean": _Type(pyarrow.bool_()),
    "smallint": _Type(pyarrow.int16()),
    "real": _Type(pyarrow.float32()),
    "double precision": _Type(pyarrow.float64()),
    "numeric": _Type(pyarrow.float64()),
    "integer": _Type(pyarrow.int32()),
    "bigint": _Type(pyarrow.int64()),
    # Arrow reads no year of five digits from text. Its microseconds end in the year 294247.
    "timestamp with time zone": _Type(
        pyarrow.timestamp("us", "UTC"),
        pyarrow.int64(),
        "CASE WHEN {0} < '294247-01-01' THEN (extract(epoch FROM {0}) * 1000000)::bigint END",
    ),
    # A separator goes before each item, which tells an empty list from one of an empty text.
    "text[]": _Type(
        pyarrow.list_(pyarrow.string()),
        pyarrow.string(),
        "CASE WHEN {0} IS NOT NULL THEN array_to_string(array_prepend('', {0}), chr(31), '') END",
        lambda column: compute.list_slice(compute.split_pattern(column, "\x1f"), 1),
    ),
}
_OTHER = _Type(pyarrow.string(), expression="{0}::text")


def write(tx: Transaction, view: views.View, scope: views.Scope, file: BinaryIO) -> int:
    types = {name: _TYPES.get(type_, _OTHER) for name, type_ in view.columns.items()}
    values = [SQL(type_.expression).format(Identifier(name)) for name, type_ in types.items()]
    query = views.select(view, scope, values)
    with (
        closing(_Writer(file, types)) as writer,
        ThreadPoolExecutor(1) as background,  # so that Postgres need not wait for the encoding
        closing(views.chunks(tx, query, SQL("FORMAT csv"))) as chunks,
    ):
        writing = background.submit(lambda: None)
        for chunk in chunks:
            writing.result()
            writing = background.submit(writer.add, chunk)
        writing.result()
        writer.flush()
    return writer.rows


def write_query(database: Database, query: str, file: BinaryIO) -> None:
    with run_read_only(database, query) as result:  # which is only planned, since no row is read
        types = {n: _TYPES.get(t, _OTHER) for n, t in zip(result.names, result.types, strict=True)}
    if len(types) < len(result.names) or not types:
        raise UsageError("Parquet needs columns that each have a name of their own. Use AS.")
    values = (SQL(type_.expression).format(Identifier(name)) for name, type_ in types.items())
    with (
        run_read_only(database, query, select=SQL(", ").join(values).as_string()) as result,
        closing(_Writer(file, types)) as writer,
    ):
        rows = iter(result.rows)
        while part := list(islice(rows, 2000)):
            columns = zip(types.items(), zip(*part, strict=True), strict=True)
            sent = {n: pyarrow.array(c, "string").cast(t.sent or t.stored) for (n, t), c in columns}
            writer.add_table(pyarrow.table(sent))
        writer.flush()


class _Writer:
    def __init__(self, file: BinaryIO, types: dict[str, _Type]) -> None:
        self.rows = 0
        self._types = types
        self._schema = pyarrow.schema({name: type_.stored for name, type_ in types.items()})
        self._writer = parquet.ParquetWriter(file, self._schema, compression="zstd")
        self._group: list[Any] = []

    def add(self, chunk: bytearray) -> None:
        sent = csv.read_csv(
            pyarrow.BufferReader(chunk),
            csv.ReadOptions(
                column_names=list(self._types), block_size=len(chunk) + 1, use_threads=False
            ),
            csv.ParseOptions(newlines_in_values=True),
            csv.ConvertOptions(
                column_types={name: t.sent or t.stored for name, t in self._types.items()},
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                true_values=["t"],
                false_values=["f"],
            ),
        )
        self.add_table(sent)

    def add_table(self, sent: Any) -> None:
        columns = [t.restore(sent[name]).cast(t.stored) for name, t in self._types.items()]
        self._group.append(pyarrow.table(columns, schema=self._schema))
        self.rows += len(sent)
        if sum(table.nbytes for table in self._group) > _ROW_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._group:
            self._writer.write_table(pyarrow.concat_tables(self._group))
            self._group.clear()

    def close(self) -> None:
        self._writer.close()

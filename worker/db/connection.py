"""Connections to Postgres, and the few ways in which queries use them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import msgspec
import psycopg
import sqlalchemy
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from worker.errors import ServiceError, UsageError
from worker.settings import PREFIX, Settings
from worker.text import first_line

# An outage, a deadlock or a full disk, as opposed to a statement that Postgres refuses.
OUTAGES = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
    sqlalchemy.exc.TimeoutError,
    ServiceError,
)

# Without these, libpq waits for ever on a server that vanished without closing the socket.
_CONNECTION_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
    "client_encoding": "UTF8",
}

_SESSION = """
SET TIME ZONE 'UTC'; SET DateStyle = 'ISO'; SET jit = off;
SET default_transaction_isolation = 'read committed'
"""

# The ledger grows from empty to millions of rows faster than statistics follow it,
# so a plan is made afresh each time, and with the indexes that the query was written for.
# Most steps are simply done again if a crash undoes them, so they do not wait for the disk.
# A server's time limits would cancel a large commit again and again; leases bound a frozen worker.
_PIPELINE_SESSION = """
SET plan_cache_mode = force_custom_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
SET enable_mergejoin = off; SET enable_hashjoin = off; SET enable_material = off;
SET max_parallel_workers_per_gather = 0; SET synchronous_commit = off;
SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET lock_timeout = '{}s';
SELECT set_config('transaction_timeout', '0', false)
WHERE current_setting('server_version_num')::int >= 170000
"""


class Transaction:
    """Statements raise psycopg's errors, whichever way they are sent."""

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self.connection = connection
        driver = connection.connection.driver_connection
        assert isinstance(driver, psycopg.Connection)
        self.driver: psycopg.Connection[Any] = driver

    def run(self, query: str, **parameters: object) -> int:
        return self.driver.execute(query.encode(), parameters).rowcount

    def rows(self, query: str, **parameters: object) -> list[Any]:
        return self.driver.execute(query.encode(), parameters).fetchall()

    def column(self, query: str, **parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(query, **parameters)]

    def value(self, query: str, **parameters: object) -> Any:
        return next(iter(self.column(query, **parameters)), None)

    def records(self, query: str, **parameters: object) -> list[dict[str, Any]]:
        with self.driver.cursor(row_factory=psycopg.rows.dict_row) as cursor:
            return cursor.execute(query.encode(), parameters).fetchall()

    def execute(
        self, statement: sqlalchemy.Executable
    ) -> sqlalchemy.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement)

    def copy(self, columns: Sequence[Any], rows: Iterable[Sequence[object]]) -> None:
        """Loads rows into these columns of one model."""
        table = columns[0].table
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
            sql.Identifier(table.schema, table.name),
            sql.SQL(", ").join(sql.Identifier(column.name) for column in columns),
        )
        with self.driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types([_WIRE_TYPES[type(column.type)] for column in columns])
            write = copy.write_row
            for row in rows:
                write(row)


_WIRE_TYPES: dict[type, str] = {
    sqlalchemy.BigInteger: "int8",
    sqlalchemy.Boolean: "bool",
    sqlalchemy.Enum: "text",
    sqlalchemy.Integer: "int4",
    sqlalchemy.LargeBinary: "bytea",
    sqlalchemy.Text: "text",
}


class Database:
    """Opens no connection until one is needed. Make one in each process, after any fork."""

    def __init__(
        self,
        settings: Settings,
        *,
        name: str = "",
        pipeline: bool = False,
        lock_seconds: float = 0,
        kept: int = 2,
    ) -> None:
        self._parameters = _CONNECTION_DEFAULTS | _parse(settings.database_url)
        self._parameters["application_name"] = f"gitiles-ingest {name}".strip()
        self._session = _SESSION
        if pipeline:
            self._session += f";{_PIPELINE_SESSION.format(lock_seconds)}"
        self._pipeline = pipeline
        self._engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=self.connect,
            pool_size=kept,
            max_overflow=14,
            pool_use_lifo=True,
            pool_pre_ping=not pipeline,  # the pipeline tries again by itself
            use_native_hstore=False,
        )

    def connect(self) -> psycopg.Connection[Any]:
        """A connection outside the pool."""
        try:
            connection = psycopg.connect(**self._parameters, autocommit=True)
            connection.execute(self._session.encode())
        except psycopg.OperationalError as error:
            raise ServiceError(describe_outage(error)) from None
        except psycopg.ProgrammingError:
            raise UsageError(
                f"{PREFIX}DATABASE_URL has an option with a wrong value. Check what follows its ?."
            ) from None
        connection.autocommit = False
        return connection

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[Transaction]:
        """With `durable=False`, a crash of Postgres may undo it after it has returned."""
        with self._begin(autocommit=False) as tx:
            if durable and self._pipeline:
                tx.run("SET LOCAL synchronous_commit TO DEFAULT")
            yield tx

    def statements(self) -> AbstractContextManager[Transaction]:
        """Each commits by itself, and not durably, which saves two round trips."""
        return self._begin(autocommit=True)

    @contextmanager
    def _begin(self, *, autocommit: bool) -> Iterator[Transaction]:
        try:
            with self._engine.begin() as connection:
                tx = Transaction(connection)
                try:
                    if tx.driver.autocommit != autocommit:
                        tx.driver.autocommit = autocommit
                    yield tx
                except BaseException:
                    # A broken connection cannot roll back, and trying would hide the cause.
                    # Nor can one that Ctrl-C has left in the middle of a command.
                    if tx.driver.broken or tx.driver.info.transaction_status.name == "ACTIVE":
                        connection.invalidate()
                        self._engine.dispose()
                    raise
        except sqlalchemy.exc.DBAPIError as error:
            assert error.orig is not None
            raise error.orig from None

    @contextmanager
    def listen(self, channel: str) -> Iterator[psycopg.Connection[Any]]:
        with self.connect() as connection:
            connection.autocommit = True
            connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
            yield connection

    def close(self) -> None:
        self._engine.dispose()


def wait_for_notice(listener: psycopg.Connection[Any], seconds: float) -> None:
    """Returns at the first notice, having read all that have come, so a burst is one wake-up."""
    list(listener.notifies(timeout=seconds, stop_after=1))
    list(listener.notifies(timeout=0))


def as_json(value: object) -> str:
    """Many rows as one parameter, for `json_to_recordset`."""
    return msgspec.json.encode(value).decode()


def as_array(shas: Iterable[str]) -> str:
    """Hex IDs as an array literal, which is many times cheaper than adapting a list."""
    return "{" + ",".join(shas) + "}"


def id_array(ids: Iterable[int]) -> str:
    return as_array(map(str, ids))


def describe_outage(error: Exception) -> str:
    if isinstance(error, ServiceError):
        return str(error)
    return (
        f"Cannot use Postgres: {first_line(error)}. Check that it runs, and {PREFIX}DATABASE_URL."
    )


def _parse(url: str | None) -> dict[str, Any]:
    try:
        if url:
            return conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        pass  # its message may quote the password
    raise UsageError(
        f"{PREFIX}DATABASE_URL must be a URL as psql takes it: postgresql://user@host/database."
    )

"""Connections to Postgres, and the few ways in which queries use them."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import msgspec
import psycopg
import sqlalchemy
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from worker.db.session import COMMON, NO_TIME_LIMITS, PLANNER, Session
from worker.errors import ServiceError, UsageError
from worker.settings import PREFIX, RulesFile, Settings
from worker.text import first_line

# An outage, a deadlock or a full disk, as opposed to a statement that Postgres refuses.
OUTAGES = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
    psycopg.errors.TransactionTimeout,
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

_POLL_SECONDS = 0.2  # in place of LISTEN

# For `shas=",".join(...)`, where they are thousands: four times as fast as reading `as_array`'s.
SPLIT_SHAS = "string_to_array(%(shas)s, ',')"


class Transaction:
    """Statements raise psycopg's errors, whichever way they are sent."""

    def __init__(
        self, connection: sqlalchemy.Connection, pin_rules: RulesFile | None = None
    ) -> None:
        self.connection = connection
        self.pin_rules = pin_rules  # by which a question tells whether stored pins are current
        driver = connection.connection.driver_connection
        assert isinstance(driver, Session)
        self.driver = driver

    def lift_time_limits(self) -> None:
        """For work that is long by nature. A server's limits are meant for other queries."""
        self.driver.set_local(NO_TIME_LIMITS)

    @contextmanager
    def generic_plans(self) -> Iterator[None]:
        """For a query that calls a SQL function on many rows, which would be planned for each."""
        self.driver.set_local({"plan_cache_mode": "force_generic_plan"})
        yield
        self.driver.set_local({"plan_cache_mode": PLANNER["plan_cache_mode"]})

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

    def copy(self, table: str, types: Mapping[str, str], rows: Iterable[Sequence[object]]) -> None:
        """Loads rows into a table of schema `ingest`. `types` has each column's, in their order."""
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
            sql.Identifier("ingest", table), sql.SQL(", ").join(map(sql.Identifier, types))
        )
        with self.driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(list(types.values()))
            write = copy.write_row
            for row in rows:
                write(row)


class Database:
    """Opens no connection until one is needed. Make one in each process, after any fork.

    With `pipeline`, threads take turns on one connection.
    """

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
        # Given at login, the name would pass to those of PgBouncer's clients that give none.
        self._settings = COMMON | {"application_name": f"gitiles-ingest {name}".strip()}
        if pipeline:
            # A time limit would cancel a large commit again and again; leases end a frozen worker.
            # Most steps are simply done again if a crash undoes them, so none waits for the disk.
            own = {"lock_timeout": f"{lock_seconds}s", "synchronous_commit": "off"}
            self._settings |= PLANNER | NO_TIME_LIMITS | own
        self._pipeline, self._pin_rules = pipeline, settings.pin_rules
        self._turn = threading.RLock()
        self._engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=self.connect,
            pool_size=kept,
            max_overflow=14,
            pool_use_lifo=True,
            pool_pre_ping=not pipeline,  # the pipeline tries again by itself
            use_native_hstore=False,
        )

    def connect(self) -> Session:
        """A connection outside the pool. Start each transaction on it with `begin`."""
        try:
            connection = Session.connect(**self._parameters, autocommit=True)
            connection.set_up(self._settings)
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
        """Each commits by itself, and not durably, which saves two round trips.

        Behind a pooler they are one transaction, which holds their settings.
        """
        return self._begin(autocommit=True)

    @contextmanager
    def if_free(self) -> Iterator[bool]:
        """Whether no other thread has the pipeline's connection. If so, none gets it meanwhile."""
        free = self._turn.acquire(blocking=False)
        try:
            yield free
        finally:
            if free:
                self._turn.release()

    @contextmanager
    def _begin(self, *, autocommit: bool) -> Iterator[Transaction]:
        tx = None
        try:
            with (
                self._turn if self._pipeline else nullcontext(),
                self._engine.begin() as connection,
            ):
                tx = Transaction(connection, self._pin_rules)
                try:
                    if tx.driver.pooled:
                        self._begin_pooled(tx)
                    elif tx.driver.autocommit != autocommit:
                        tx.driver.autocommit = autocommit
                    yield tx
                except BaseException:
                    # A broken connection cannot roll back, and trying would hide the cause.
                    # Nor can one that Ctrl-C has left in the middle of a command.
                    if tx.driver.broken or tx.driver.info.transaction_status.name == "ACTIVE":
                        connection.invalidate()
                        self._engine.dispose()
                    raise
        except Exception as error:
            cause = error.orig if isinstance(error, sqlalchemy.exc.DBAPIError) else error
            assert cause is not None
            # psycopg takes a server's last words, if they answer COMMIT or COPY, for a misuse,
            # and at the end of a COPY it may raise a plain ValueError.
            if tx and tx.driver.broken and not isinstance(cause, OUTAGES):
                raise psycopg.OperationalError("the server ended the connection") from None
            if cause is error:
                raise
            raise cause from None

    def _begin_pooled(self, tx: Transaction) -> None:
        if not self._pipeline:
            tx.driver.begin()
            return
        # What writers remember with a connection, such as the IDs of paths, is true of one server.
        remembered, server = tx.connection.info, tx.driver.begin_and_identify_server()
        if remembered.get(__name__) != server:
            remembered.clear()
            remembered[__name__] = server

    @contextmanager
    def listen(self, channel: str) -> Iterator[Session | None]:
        """For `wait_for_notice`. None behind a pooler, which passes on no notices."""
        with self.connect() as connection:
            if not connection.pooled:
                connection.autocommit = True
                connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
                yield connection
                return
        yield None

    def close(self) -> None:
        self._engine.dispose()


def wait_for_notice(listener: Session | None, seconds: float) -> None:
    """Returns at the first notice, having read all that have come, so a burst is one wake-up."""
    if listener is None:
        time.sleep(min(seconds, _POLL_SECONDS))
        return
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
    if isinstance(error, psycopg.errors.TransactionTimeout):
        return "Postgres ended it at its transaction_timeout. Ask for less, or raise that limit."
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

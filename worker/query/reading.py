"""One read-only snapshot for a question, and Postgres's refusals as the product's own errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg.errors import InvalidParameterValue, NoDataFound, QueryCanceled, TooManyRows

from worker.db.connection import Database, Transaction
from worker.errors import AmbiguousError, NotStoredError, TimeLimitError, UsageError
from worker.text import brief

STATUS_SECONDS = 20  # a migration's lock must not pile up readers behind it

_BEGIN = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_TIME_LIMIT = "SELECT set_config('statement_timeout', %(milliseconds)s, true)"


@contextmanager
def reading(database: Database, seconds: float | None = None) -> Iterator[Transaction]:
    """`seconds` is the time limit of each query in it."""
    with refusals(), database.transaction() as tx:
        tx.run(_BEGIN)
        if seconds is not None:
            tx.run(_TIME_LIMIT, milliseconds=str(max(round(seconds * 1000), 1)))
        yield tx


@contextmanager
def attempt(tx: Transaction) -> Iterator[None]:
    """For a question that may be refused, where the snapshot must still serve the next."""
    with refusals(), tx.driver.transaction():
        yield


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except NoDataFound as error:
        raise NotStoredError(_sentences(error)) from None
    except TooManyRows as error:
        raise AmbiguousError(_sentences(error)) from None
    except InvalidParameterValue as error:
        raise UsageError(_sentences(error)) from None
    except QueryCanceled:
        raise TimeLimitError(
            "The question ran past its time limit. Narrow it, or ask it on the command line, "
            "where only the server's own statement_timeout applies."
        ) from None
    except (UnicodeEncodeError, psycopg.DataError) as error:
        if getattr(error, "sqlstate", None):  # else the driver would not send an argument
            raise
        raise UsageError(
            "An argument holds a NUL, or bytes that are not UTF-8. Type it again."
        ) from None


def _sentences(error: psycopg.Error) -> str:
    cause = error.diag.message_primary or ""
    return brief(f"{cause[:1].upper()}{cause[1:]}. {error.diag.message_hint or ''}".strip())

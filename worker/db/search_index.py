"""The optional index for git.search. It is built and dropped while the workers go on writing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from worker.db.connection import Database
from worker.db.session import NO_TIME_LIMITS
from worker.errors import PermanentError

_BUILD = """
CREATE INDEX CONCURRENTLY commits_search ON ingest.commits USING gin (ingest.search_vector(message))
"""
_DROP = "DROP INDEX CONCURRENTLY IF EXISTS ingest.commits_search"
_IS_BUILT = "SELECT ingest.search_is_indexed()"
# It must not wait: a build waits for older statements, so the two would deadlock.
_TRY_TURN = "SELECT pg_try_advisory_lock(hashtext('search index'))"


def build(database: Database) -> bool:
    """False if it was there already."""
    with _alone(database) as connection:
        if connection.execute(_IS_BUILT).fetchone() == (True,):
            return False
        connection.execute(_DROP)  # an interrupted build leaves an invalid one
        connection.execute(_BUILD)
        connection.execute("ANALYZE ingest.commits")
    return True


def drop(database: Database) -> None:
    with _alone(database) as connection:
        connection.execute(_DROP)


@contextmanager
def _alone(database: Database) -> Iterator[psycopg.Connection[Any]]:
    with closing(database.connect()) as connection:
        connection.require_direct("build or drop the search index")
        connection.autocommit = True
        connection.set_for_session(NO_TIME_LIMITS)
        if connection.execute(_TRY_TURN).fetchone() != (True,):
            raise PermanentError(
                "The search index is being built or dropped by another command. Wait for that."
            )
        yield connection

"""One real Postgres that hands out databases, each copied from a migrated template."""

import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import psycopg

from tests.support.cluster import Cluster
from worker.db import schema
from worker.db.connection import Database
from worker.runtime.embedded import Servers
from worker.runtime.embedded.postgres import SETTINGS
from worker.settings import PREFIX, Settings

# Making or dropping a database takes a checkpoint, and a look at every buffer.
_FOR_TESTS = {
    "autovacuum": "off",  # or plans would depend on which test it had met
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "256MB",
    "max_wal_size": "256MB",  # its folder may be in memory
}


class Postgres:
    def __init__(self, servers: Servers, url: str):
        self.servers = servers
        self._url = url
        self._numbers = count()
        self.execute("CREATE DATABASE migrated")
        database = Database(
            Settings.from_environment({f"{PREFIX}DATABASE_URL": self.url("migrated")})
        )
        schema.migrate(database)
        database.close()

    def url(self, name: str) -> str:
        return self._url.replace("/postgres?", f"/{name}?")

    def execute(self, statement: str):
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def cluster(self, template="migrated"):
        """With "template0", the database is empty."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        # Not pytest's folder, whose path may be too long for a socket.
        with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), self.url(name)) as made:
            yield made
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_postgres(*, durable=True):
    """Without `durable` it never waits for the disk, which only a power cut could show."""
    settings = mock.patch.dict(SETTINGS, {} if durable else _FOR_TESTS)
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        servers = Servers(Path(home))
        with settings:
            addresses = stack.enter_context(servers.use())
        yield Postgres(servers, addresses.database_url)

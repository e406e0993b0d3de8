"""Postgres and Redis for one command: the user's own, or the embedded ones."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from worker.db import schema
from worker.db.connection import OUTAGES, Database, describe_outage
from worker.errors import ServiceError, UsageError
from worker.runtime.embedded import Servers
from worker.runtime.redis_permissions import require_permissions
from worker.settings import PREFIX, Settings
from worker.sources import ratelimit


@dataclass(frozen=True)
class Services:
    settings: Settings  # with the addresses of any embedded servers filled in
    database: Database
    servers: Servers


@contextmanager
def connect(
    *, redis: bool = False, create: bool = False, start: bool = True, any_schema: bool = False
) -> Iterator[Services]:
    """`redis`: it must answer too. `create`: an empty database gets the schema.

    Without `start`, embedded servers are used only if they already run.
    """
    settings = Settings.from_environment()
    servers, embedded = Servers(settings.home), settings.database_url is None
    with ExitStack() as stack:
        if settings.redis_url is None:
            running = servers.running()
            if embedded and not start and not (running and running.database_url):
                raise UsageError(
                    f"{PREFIX}DATABASE_URL is not set and the embedded database is not running, "
                    "so no one would read this work. Set it, run `gitiles-ingest up` or "
                    "`gitiles-ingest db start` first, or use `gitiles-ingest ingest`."
                )
            if embedded or redis or running:
                addresses = stack.enter_context(servers.use(postgres=embedded))
                database_url = settings.database_url or addresses.database_url
                settings = replace(
                    settings, database_url=database_url, redis_url=addresses.redis_url
                )
        database = stack.enter_context(closing(Database(settings)))
        try:
            if not any_schema:
                schema.require_current(database, create=create or embedded)
            if redis:
                with ratelimit.connect(settings) as client:
                    ratelimit.require_redis(client)
                    require_permissions(client)
            yield Services(settings, database, servers)
        except OUTAGES as error:
            raise ServiceError(describe_outage(error)) from None

"""Postgres and Redis for one command: the user's own, or the embedded ones."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

import redis

from worker.db import schema
from worker.db.connection import OUTAGES, Database, describe_outage
from worker.errors import ServiceError, UsageError
from worker.jobs.dependencies.readers import load_rules
from worker.runtime.embedded import Servers
from worker.settings import PREFIX, Settings
from worker.sources import ratelimit

_OWN = "gitiles-ingest:"
_QUEUES = ("fetch", "parse", "store")
_GRANT = f"~{_OWN}* {' '.join(f'~{queue}' for queue in _QUEUES)} ~_kombu.* +@all -@dangerous"

_KEY = f"{_OWN}due:host"
_NEEDS: dict[str, list[str]] = {
    "run scripts": ["SCRIPT LOAD return", f"EVALSHA {'0' * 40} 0"],
    f"use the rate limit's keys, {_OWN}*": [
        "TIME",
        *(f"{command} {_KEY}" for command in ("GET", "PTTL", "DEL", "HGETALL")),
        *(f"{command} {_KEY} 1" for command in ("SET", "INCRBY", "EXPIRE")),
        f"HINCRBY {_OWN}requests host 1",
    ],
    f"use the queues {', '.join(_QUEUES)}": [
        form.format(queue)
        for queue in _QUEUES
        for form in ("LLEN {}", "EXISTS {}", "LPUSH {} 1", "BRPOP {} 1")
    ],
    "use kombu's keys, _kombu.*": [
        form.format(f"_kombu.{table}.{queue}")
        for table in ("binding", "binding_permanent")
        for queue in _QUEUES
        for form in ("SADD {} 1", "SMEMBERS {}")
    ],
}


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
    load_rules(settings.pin_rules)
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


def require_permissions(client: redis.Redis) -> None:
    """Redis checks a command as it joins a transaction. This one never runs, so nothing changes."""
    connection = client.connection_pool.get_connection()
    try:
        if _is_refused(connection, "MULTI"):
            lacking = ["use transactions"]
        else:
            lacking = [
                f"{need} ({refused.split()[0]})"
                for need, commands in _NEEDS.items()
                if (refused := next((c for c in commands if _is_refused(connection, c)), None))
            ]
    except redis.RedisError:
        return  # an outage or a failover, which every process waits out by itself
    finally:
        connection.disconnect()  # type: ignore[no-untyped-call]
        client.connection_pool.release(connection)
    if lacking:
        raise UsageError(
            f"The Redis user in {PREFIX}REDIS_URL may not {' or '.join(lacking)}. "
            f"Allow it with: ACL SETUSER NAME {_GRANT}"
        )


def _is_refused(connection: redis.connection.Connection, command: str) -> bool:
    connection.send_command(*command.split())  # type: ignore[no-untyped-call]
    try:
        connection.read_response()
    except redis.ResponseError as error:
        # A hosted Redis may hide a command by renaming it.
        return isinstance(error, redis.exceptions.NoPermissionError) or "unknown" in str(error)
    return False

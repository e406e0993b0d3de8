"""Whether the Redis user may do all that the rate limit and the queues need."""

import redis

from worker.errors import UsageError
from worker.settings import PREFIX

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

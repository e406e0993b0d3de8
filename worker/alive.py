"""A container's health check: python -m worker.alive fetch|parse|store|scheduler

Passes while a process on this host holds a lease in that role, and Redis answers.
"""

import socket
import sys
from contextlib import closing

from worker.db.connection import OUTAGES, Database, describe_outage
from worker.db.schema import require_current
from worker.errors import ServiceError, UsageError
from worker.ledger.job import STAGES
from worker.settings import PREFIX, Settings
from worker.sources import ratelimit

_ROLES = (*STAGES, "scheduler")

# A process is named HOST:PID, and each container has a host name of its own.
_LEASED_HERE = """
SELECT true FROM ingest.processes
WHERE %(role)s = ANY (roles) AND starts_with(name, %(host)s || ':') AND expires_at > now()
"""


def check(role: str) -> None:
    settings = Settings.from_environment()
    if settings.redis_url is None:
        raise UsageError(f"This check needs {PREFIX}DATABASE_URL and {PREFIX}REDIS_URL.")
    with closing(Database(settings)) as database:
        require_current(database)
        with database.transaction() as tx:
            leased = tx.value(_LEASED_HERE, role=role, host=socket.gethostname())
    if not leased:
        raise ServiceError(f"No {role} process on this host holds a lease. Look in its log.")
    with ratelimit.connect(settings) as client:
        ratelimit.require_redis(client)


def main(arguments: list[str]) -> str | None:
    """Returns what is wrong."""
    if len(arguments) != 1 or arguments[0] not in _ROLES:
        return f"Usage: python -m worker.alive {'|'.join(_ROLES)}"
    try:
        check(arguments[0])
    except UsageError as error:
        return str(error)
    except OUTAGES as error:
        return describe_outage(error)
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

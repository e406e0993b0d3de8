"""The settings that queries rely on, kept where no other client of a pooler can meet them.

A direct connection gets them once. A pooler in transaction mode, such as PgBouncer, lends each
transaction another of its sessions, so there each transaction gets them, and they end with it.
"""

from collections.abc import Mapping
from typing import Any

import psycopg

from worker.errors import UsageError
from worker.settings import PREFIX

COMMON = {"TimeZone": "UTC", "DateStyle": "ISO", "jit": "off"}

# The ledger grows from empty to millions of rows faster than statistics follow it,
# so a plan is made afresh each time, and with the indexes that the query was written for.
PLANNER = {
    "plan_cache_mode": "force_custom_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_mergejoin": "off",
    "enable_hashjoin": "off",
    "enable_material": "off",
    "max_parallel_workers_per_gather": "0",
}

NO_TIME_LIMITS = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "transaction_timeout": "0",
}

_SINCE = {"transaction_timeout": 170000}  # older servers refuse the name

_SERVER = b"SELECT pg_backend_pid(), current_setting('server_version_num')::int"
_ISOLATION = "TRANSACTION ISOLATION LEVEL READ COMMITTED"

# A crash does not always change the first, but it resets the statistics.
_SERVER_START = "SELECT concat(pg_postmaster_start_time(), stats_reset) FROM pg_stat_bgwriter"


class Session(psycopg.Connection[Any]):
    pooled: bool
    _version: int
    _local_settings: str

    def set_up(self, settings: Mapping[str, str]) -> None:
        """Call it first, in autocommit mode."""
        [(backend, self._version)] = self.execute(_SERVER)
        # At login a server tells its process ID. A pooler has no one server, and makes one up.
        self.pooled = backend != self.info.backend_pid
        if self.pooled:
            self.prepare_threshold = None
            self._local_settings = f"SET {_ISOLATION}; {self._assignments(settings, 'LOCAL')}"
        else:
            isolation = f"SET SESSION CHARACTERISTICS AS {_ISOLATION}"
            self.execute(f"{isolation}; {self._assignments(settings, 'SESSION')}".encode())

    def begin(self) -> None:
        """Call it before a transaction's first statement."""
        if self.pooled:
            self.execute(self._local_settings.encode())

    def begin_and_identify_server(self) -> str:
        """The answer changes with a restart or a failover, which a pooler may hide."""
        cursor = self.execute(f"{self._local_settings}; {_SERVER_START}".encode())
        [(start,)] = cursor.set_result(-1)
        return str(start)

    def set_local(self, settings: Mapping[str, str]) -> None:
        self.execute(self._assignments(settings, "LOCAL").encode())

    def require_direct(self, purpose: str, other_way: str = "") -> None:
        """For work that needs one session throughout, or leaves settings in it."""
        if self.pooled:
            raise UsageError(
                f"Cannot {purpose} through a connection pooler such as PgBouncer. For this "
                f"command, name Postgres itself in {PREFIX}DATABASE_URL. {other_way}".strip()
            )

    def set_for_session(self, settings: Mapping[str, str]) -> None:
        assert not self.pooled
        self.execute(self._assignments(settings, "SESSION").encode())

    def _assignments(self, settings: Mapping[str, str], scope: str) -> str:
        return "; ".join(
            f"SET {scope} {name} = '{value}'"
            for name, value in settings.items()
            if self._version >= _SINCE.get(name, 0)
        )

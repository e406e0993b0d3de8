"""Who is alive. A worker keeps its jobs, however slow, for as long as it renews its lease."""

import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import psycopg

from worker.db.connection import OUTAGES, Database, Transaction, as_array
from worker.ledger.claims import Claim
from worker.ledger.job import JOB_COLUMNS, LIVE, Job, as_jobs
from worker.settings import Settings

_RENEWALS = 6  # in the time of one lease

# Behind a pooler a renewal is a transaction. Frozen inside it, a process would keep its row
# locked, and so never expire, unless Postgres ends it.
_END_IF_FROZEN = """
set_config('idle_in_transaction_session_timeout', ceil(%(ttl)s * 1000 / 3)::int::text, true)
"""

_RENEW = f"""
INSERT INTO ingest.processes (id, name, roles, expires_at)
VALUES (%(id)s, %(name)s, %(roles)s, clock_timestamp() + make_interval(secs => %(ttl)s))
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at RETURNING {_END_IF_FROZEN}
"""

# It waits for no one, and cannot bring back a process that has left.
_EXTEND = f"""
UPDATE ingest.processes SET expires_at = clock_timestamp() + make_interval(secs => %(ttl)s)
WHERE id = ANY (ARRAY(
    SELECT id FROM ingest.processes WHERE id = ANY (%(ids)s::uuid[]) FOR UPDATE SKIP LOCKED))
RETURNING {_END_IF_FROZEN}
"""

_LEAVE = "DELETE FROM ingest.processes WHERE id = %(id)s"

_ANYONE = "SELECT true FROM ingest.processes WHERE %(role)s = ANY (roles) AND expires_at > now()"

_HAND_BACK = f"""
UPDATE ingest.jobs SET state = 'queued', worker_id = NULL, claim = NULL
WHERE state = 'running' AND {LIVE} AND worker_id = %(worker)s AND claim <= %(claim)s
"""

# A frozen worker may be in mid-transaction, with locks that others need, so its sessions end too.
# Behind a pooler, a session has a process's name only during one of its transactions.
# Just after Postgres starts, no one has had a chance to renew.
_EXPIRE = """
WITH expired AS (
    DELETE FROM ingest.processes WHERE id IN (
        SELECT id FROM ingest.processes
        WHERE expires_at < now()
          AND pg_postmaster_start_time() < now() - make_interval(secs => %(grace)s)
        FOR UPDATE SKIP LOCKED)
    RETURNING id
)
SELECT pg_terminate_backend(a.pid) FROM expired, pg_stat_activity a
WHERE a.application_name = 'gitiles-ingest ' || expired.id AND a.usename = current_user
  AND a.pid <> pg_backend_pid()
"""

_ORPHANS = f"""
SELECT {JOB_COLUMNS} FROM ingest.jobs j
WHERE j.state = 'running' AND {LIVE}
  AND (SELECT true FROM ingest.processes WHERE id = j.worker_id) IS NULL
FOR UPDATE OF j SKIP LOCKED
"""


def renew(tx: Transaction, process: UUID, name: str, roles: Sequence[str], seconds: float) -> None:
    tx.run(_RENEW, id=process, name=name, roles=list(roles), ttl=seconds)


def leave(tx: Transaction, process: UUID) -> None:
    tx.run(_LEAVE, id=process)


def anyone_serves(tx: Transaction, role: str) -> bool:
    return bool(tx.value(_ANYONE, role=role))


def hand_back(tx: Transaction, claim: Claim) -> None:
    """Queues again, at no cost to them, the jobs that this claim or an earlier one still holds."""
    tx.run(_HAND_BACK, worker=claim.worker, claim=claim.number)


def expire(tx: Transaction, lease_seconds: float) -> None:
    tx.run(_EXPIRE, grace=lease_seconds / 2)


def orphans(tx: Transaction) -> list[Job[Any]]:
    """Locks the running jobs that no live worker is working on."""
    return as_jobs(tx.records(_ORPHANS))


class SpareConnection:
    """Extends the leases of processes whose own connections are in long transactions."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.database = Database(settings, name=name, pipeline=True)
        self._seconds = settings.lease_seconds

    def extend(self, processes: Collection[UUID]) -> None:
        # A live process asks again soon, so a failure needs no retry.
        with suppress(*OUTAGES, psycopg.Error), self.database.statements() as tx:
            tx.run(_EXTEND, ids=as_array(map(str, processes)), ttl=self._seconds)


class Lease:
    """A thread renews it on the process's one connection, or calls `extend` while that is in use.

    Without `extend`, the process has a spare connection of its own.
    """

    def __init__(
        self,
        settings: Settings,
        roles: Sequence[str],
        *,
        lock_seconds: float = 0,
        extend: Callable[[Collection[UUID]], None] | None = None,
    ) -> None:
        self._id = uuid.uuid4()
        # Its sessions carry its ID, so that they can be ended if it freezes.
        self.database = Database(
            settings, name=str(self._id), pipeline=True, lock_seconds=lock_seconds
        )
        self._spare = SpareConnection(settings, str(self._id))
        self._extend = extend or self._spare.extend
        self._roles = roles
        self._seconds = settings.lease_seconds
        self._renewed = -float("inf")
        self._ended = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def start(self) -> None:
        self._renewer.start()

    @contextmanager
    def claim(self) -> Iterator[Claim]:
        """Whatever the claim still holds at the end is handed back, as soon as Postgres allows."""
        if time.monotonic() - self._renewed > self._seconds / 2:
            self._renew()
        try:
            yield Claim(self._id, self._ended + 1)
        except BaseException:
            self._ended += 1
            with suppress(*OUTAGES):
                self._renew()
            raise
        self._ended += 1

    def release(self) -> None:
        self._released.set()
        self._renewer.join(1)
        with suppress(*OUTAGES), self.database.statements() as tx:
            hand_back(tx, Claim(self._id, self._ended + 1))
            leave(tx, self._id)
        self.database.close()
        self._spare.database.close()

    def _keep_renewing(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        pause = 0.0
        while not self._released.wait(pause):
            try:
                with self.database.if_free() as free:
                    if free:
                        self._renew()
                    else:
                        self._extend([self._id])
                pause = self._seconds / _RENEWALS
            except (*OUTAGES, psycopg.Error):  # whatever it is, this thread must outlive it
                pause = min(self._seconds / _RENEWALS, 1)

    def _renew(self) -> None:
        began, name = time.monotonic(), f"{socket.gethostname()}:{os.getpid()}"
        with self.database.statements() as tx:
            hand_back(tx, Claim(self._id, self._ended))
            renew(tx, self._id, name, self._roles, self._seconds)
        self._renewed = began

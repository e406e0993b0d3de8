"""Who is alive. A worker keeps its jobs, however slow, for as long as it renews its lease."""

import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import psycopg

from worker import limits
from worker.db.connection import OUTAGES, Database, Transaction, as_array
from worker.ledger.claims import Claim
from worker.ledger.job import JOB_COLUMNS, LIVE, Job, as_jobs
from worker.settings import Settings

RENEWALS = 6  # in the time of one lease

# Behind a pooler a renewal is a transaction. Frozen inside it, a process would keep its row
# locked, and so never expire, unless Postgres ends it.
_END_IF_FROZEN = """
set_config('idle_in_transaction_session_timeout', ceil(%(ttl)s * 1000 / 3)::int::text, true)
"""

_RENEW = f"""
INSERT INTO ingest.processes (id, name, roles, machine, submission, expires_at)
VALUES (%(id)s, %(name)s, %(roles)s, %(machine)s, %(submission)s,
        clock_timestamp() + make_interval(secs => %(ttl)s))
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at RETURNING {_END_IF_FROZEN}
"""

# It waits for no one, and cannot bring back a process that has left.
_EXTEND = f"""
UPDATE ingest.processes SET expires_at = clock_timestamp() + make_interval(secs => %(ttl)s)
WHERE id = (SELECT id FROM ingest.processes WHERE id = %(id)s FOR UPDATE SKIP LOCKED)
RETURNING {_END_IF_FROZEN}
"""

_LEAVE = "DELETE FROM ingest.processes WHERE id = %(id)s"

_ANYONE = "SELECT true FROM ingest.processes WHERE %(role)s = ANY (roles) AND expires_at > now()"

_HAND_BACK = f"""
UPDATE ingest.jobs SET state = 'queued', worker_id = NULL, claim = NULL
WHERE state = 'running' AND {LIVE} AND worker_id = %(worker)s AND claim <= %(claim)s
"""

# Just after Postgres starts, no one has had a chance to renew.
_EXPIRE = """
DELETE FROM ingest.processes WHERE id IN (
    SELECT id FROM ingest.processes
    WHERE expires_at < now()
      AND pg_postmaster_start_time() < now() - make_interval(secs => %(grace)s)
    FOR UPDATE SKIP LOCKED)
RETURNING id
"""

# Behind a pooler, a session has a process's name only during one of its transactions.
_END_SESSIONS = """
SELECT wait_event_type = 'Lock', pg_terminate_backend(pid)
FROM unnest(%(ids)s::uuid[]) id, pg_stat_activity
WHERE application_name = 'gitiles-ingest ' || id AND usename = current_user
  AND pid <> pg_backend_pid()
  AND (%(age)s = 0 OR xact_start < clock_timestamp() - make_interval(secs => %(age)s))
"""

_ORPHANS = f"""
SELECT {JOB_COLUMNS} FROM ingest.jobs j
WHERE j.state = 'running' AND {LIVE}
  AND (SELECT true FROM ingest.processes WHERE id = j.worker_id) IS NULL
FOR UPDATE OF j SKIP LOCKED
"""


def renew(
    tx: Transaction,
    process: UUID,
    name: str,
    roles: Sequence[str],
    seconds: float,
    machine: str | None = None,
    submission: UUID | None = None,
) -> None:
    facts = {"roles": list(roles), "machine": machine, "submission": submission}
    tx.run(_RENEW, id=process, name=name, ttl=seconds, **facts)


def extend(tx: Transaction, process: UUID, seconds: float) -> None:
    """Renews a lease for a process whose own connection is in use."""
    tx.run(_EXTEND, id=process, ttl=seconds)


def leave(tx: Transaction, process: UUID) -> None:
    """Queues again whatever it holds, at no cost to those jobs."""
    hand_back(tx, Claim(process, limits.LARGEST_ID))
    tx.run(_LEAVE, id=process)


def anyone_serves(tx: Transaction, role: str) -> bool:
    return bool(tx.value(_ANYONE, role=role))


def hand_back(tx: Transaction, claim: Claim) -> None:
    """Queues again, at no cost to them, the jobs that this claim or an earlier one still holds."""
    tx.run(_HAND_BACK, worker=claim.worker, claim=claim.number)


def expire(tx: Transaction, lease_seconds: float) -> None:
    """A frozen worker may hold locks that others need, so its sessions end too."""
    end_sessions(tx, tx.column(_EXPIRE, grace=lease_seconds / 2))


def end_sessions(tx: Transaction, processes: Collection[UUID], *, age: float = 0) -> bool:
    """With `age`, only those whose transactions are older. True if one was waiting for a lock."""
    ids = as_array(map(str, processes))
    return bool(processes) and any(tx.column(_END_SESSIONS, ids=ids, age=age))


def orphans(tx: Transaction) -> list[Job[Any]]:
    """Locks the running jobs that no live worker is working on."""
    return as_jobs(tx.records(_ORPHANS))


class Lease:
    """A thread renews it on the process's one connection, or on a spare one while that is in use.

    A process that is `watched` needs no spare one, since its watchdog extends the lease.
    """

    def __init__(
        self,
        settings: Settings,
        roles: Sequence[str],
        *,
        lock_seconds: float = 0,
        watched: bool = False,
        submission: UUID | None = None,
    ) -> None:
        self._id = uuid.uuid4()
        # Its sessions carry its ID, so that they can be ended if it freezes.
        self.database = Database(
            settings, name=str(self._id), pipeline=True, lock_seconds=lock_seconds
        )
        self._spare = Database(settings, name=str(self._id), pipeline=True)
        self._watched = watched
        self._roles, self._machine, self._submission = roles, settings.machine, submission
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
            leave(tx, self._id)
        self.database.close()
        self._spare.close()

    def _keep_renewing(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        pause = 0.0
        while not self._released.wait(pause):
            try:
                with self.database.if_free() as free:
                    if free:
                        self._renew()
                    elif not self._watched:
                        with self._spare.statements() as tx:
                            extend(tx, self._id, self._seconds)
                pause = self._seconds / RENEWALS
            except (*OUTAGES, psycopg.Error):  # whatever it is, this thread must outlive it
                pause = min(self._seconds / RENEWALS, 1)

    def _renew(self) -> None:
        began, name = time.monotonic(), f"{socket.gethostname()}:{os.getpid()}"
        with self.database.statements() as tx:
            hand_back(tx, Claim(self._id, self._ended))
            renew(tx, self._id, name, self._roles, self._seconds, self._machine, self._submission)
        self._renewed = began

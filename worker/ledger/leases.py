"""Who is alive. A worker keeps its jobs, however slow, for as long as it renews its lease."""

from collections.abc import Sequence
from uuid import UUID

from worker.db.connection import Transaction
from worker.ledger.claims import JOB_COLUMNS, Claim, as_jobs
from worker.ledger.job import Job

_RENEW = """
INSERT INTO ingest.processes (id, name, roles, expires_at)
VALUES (%(id)s, %(name)s, %(roles)s, clock_timestamp() + make_interval(secs => %(ttl)s))
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at
"""

_LEAVE = "DELETE FROM ingest.processes WHERE id = %(id)s"

_ANYONE = "SELECT true FROM ingest.processes WHERE %(role)s = ANY (roles) AND expires_at > now()"

_HAND_BACK = """
UPDATE ingest.jobs SET state = 'queued', worker_id = NULL, claim = NULL
WHERE state = 'running' AND worker_id = %(worker)s AND claim <= %(claim)s
"""

# A frozen worker may be in mid-transaction, with locks that others need, so its sessions end too.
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
WHERE j.state = 'running' AND (SELECT true FROM ingest.processes WHERE id = j.worker_id) IS NULL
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


def orphans(tx: Transaction) -> list[Job]:
    """Locks the running jobs that no live worker is working on."""
    return as_jobs(tx.records(_ORPHANS))

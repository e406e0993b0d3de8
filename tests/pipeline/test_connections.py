"""A worker of N processes has N + 1 connections at most, and its leases still tell the truth."""

from contextlib import closing
from uuid import uuid4

import psutil
import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.support.pgbouncer import behind_pgbouncer
from worker.db.connection import OUTAGES, Database
from worker.ledger import leases

PROCESSES = 3
WORKERS_SESSIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE 'gitiles-ingest %%'
  AND application_name NOT IN (
      SELECT 'gitiles-ingest ' || id FROM ingest.processes WHERE 'scheduler' = ANY (roles))
"""
BLOCKED = """
SELECT split_part(p.name, ':', 2)::int FROM pg_stat_activity a, ingest.processes p
WHERE a.wait_event_type = 'Lock' AND a.application_name = 'gitiles-ingest ' || p.id
  AND 'store' = ANY (p.roles)
"""
LEASE = "SELECT expires_at FROM ingest.processes WHERE name LIKE '%%:' || %s"


def outlasts_a_lease(cluster, pid):
    first = cluster.value(LEASE, pid)
    eventually(lambda: cluster.value("SELECT now() > %s", first))
    return cluster.value(LEASE, pid) > cluster.value("SELECT now()")


def test_a_worker_with_every_process_in_a_long_transaction_has_one_connection_more(
    cluster, host, repo
):
    cluster.set(LEASE_SECONDS=3)
    url, shas = host.add("repo", GitRepository(repo)), repo.commits(PROCESSES)
    cluster.start("worker", "--concurrency", PROCESSES)
    eventually(lambda: cluster.value("SELECT count(*) FROM ingest.processes") == PROCESSES)
    eventually(lambda: cluster.value(WORKERS_SESSIONS) == PROCESSES)
    cluster.start("scheduler")
    with cluster.connect(autocommit=False) as obstacle:
        obstacle.execute("SELECT FROM ingest.feed_counter FOR UPDATE")
        for busy, sha in enumerate(shas, 1):
            cluster.enqueue(f"{host.add(sha, GitRepository(repo))}/+/{sha}")
            eventually(lambda busy=busy: len(cluster.column(BLOCKED)) == busy)
        assert outlasts_a_lease(cluster, cluster.column(BLOCKED)[-1])
        assert cluster.value(WORKERS_SESSIONS) == PROCESSES + 1
    cluster.ingest(url)
    assert cluster.value("SELECT max(attempts) FROM ingest.jobs") == 0
    assert oracle.held(cluster, url) == set(shas)
    assert cluster.value(WORKERS_SESSIONS) == PROCESSES + 1


def test_a_process_that_freezes_in_a_transaction_behind_pgbouncer_loses_its_locks_and_its_job(
    cluster, host, repo
):
    cluster.set(LEASE_SECONDS=2)
    url, sha = host.add("repo", GitRepository(repo)), repo.commit()
    with behind_pgbouncer(cluster):
        cluster.start_pipeline()
        with cluster.connect(autocommit=False) as obstacle:
            obstacle.execute("SELECT FROM ingest.feed_counter FOR UPDATE")
            cluster.enqueue(sha, repo=url)
            (pid,) = eventually(lambda: cluster.column(BLOCKED))
            psutil.Process(pid).suspend()
        cluster.wait_until_idle()
    assert cluster.column("SELECT sha FROM git.feed(0, 9)") == [sha]
    assert cluster.value(LEASE, pid) is None


def test_a_process_that_freezes_while_it_renews_behind_pgbouncer_does_not_keep_its_lease(cluster):
    process, unlocked = uuid4(), "SELECT true FROM ingest.processes FOR UPDATE SKIP LOCKED"
    with behind_pgbouncer(cluster), closing(Database(cluster.settings, pipeline=True)) as database:
        with database.statements() as tx:
            leases.renew(tx, process, "frozen", ["store"], 60)
        with pytest.raises(OUTAGES), database.statements() as tx:
            leases.renew(tx, process, "frozen", ["store"], 0.3)
            eventually(lambda: cluster.value(unlocked))

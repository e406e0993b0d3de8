"""The oldest snapshot, as a role sees it that may not look into other roles' sessions."""

import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.cluster import eventually
from tests.support.oldest_postgres import PROGRAMS, running_oldest_postgres
from worker.db.connection import Database
from worker.ledger import upkeep
from worker.query.health import backlog
from worker.query.health.backlog import OldestSnapshot, oldest_snapshot
from worker.query.reading import reading
from worker.runtime.embedded.server import unprivileged
from worker.web import metrics

HOUR = 3600
HOLD = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"


@pytest.fixture(scope="module")
def server():
    """Its own, since other tests' transactions would count, and it can have replicas."""
    with running_oldest_postgres() as made:
        made.execute("ALTER SYSTEM SET autovacuum = off")
        made.execute("SELECT pg_reload_conf()")
        made.execute("CREATE ROLE humble IN ROLE pg_read_all_data, pg_write_all_data LOGIN")
        with made.cluster() as cluster:
            cluster.rows("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA ingest TO humble")
            cluster.set(DATABASE_URL=cluster.database_url.replace("postgres@", "humble@"))
            yield cluster


@pytest.fixture
def database(server):
    server.rows("DELETE FROM ingest.time_marks")
    mark(server, hours_ago=9)
    with closing(Database(server.settings)) as made:
        yield made


def mark(cluster, hours_ago):
    cluster.rows("INSERT INTO ingest.time_marks VALUES (now() - %s * interval '1 h')", hours_ago)


def oldest(database) -> OldestSnapshot:
    with reading(database) as tx:
        return oldest_snapshot(tx)


def test_another_roles_snapshot_is_as_old_as_the_first_mark_after_it(server, database):
    assert oldest(database) == OldestSnapshot(None, 0, 0)
    with psycopg.connect(server.database_url, application_name="notebook") as analyst:
        analyst.execute(HOLD)
        assert oldest(database).seconds == 0
        mark(server, hours_ago=3)
        with database.transaction() as tx:
            upkeep.mark_time(tx)
        with reading(database) as tx:
            work, measured = backlog.read(tx), metrics.of_ledger(tx)
        found, holder = work.oldest_snapshot, f"session {analyst.info.backend_pid} of postgres"
        assert (found.holder, found.transactions) == (f"{holder} (notebook)", 2)
        assert found.seconds // HOUR == 3
        (problem,) = backlog.problems(work, [])
        assert "is 3 h old" in problem and holder in problem
        text = metrics.render(measured, [], named=True)
        assert b"gitiles_ingest_oldest_snapshot_age_seconds 108" in text
    assert oldest(database).holder is None


def test_a_snapshot_of_ones_own_role_has_an_age_with_no_scheduler(server, database):
    with psycopg.connect(server.settings.database_url) as reader:
        reader.execute(HOLD)
        assert 0 < oldest(database).seconds < HOUR


def test_another_database_counts_only_once_it_has_written(server, database):
    with psycopg.connect(server.database_url, dbname="postgres") as other, server.connect() as late:
        other.execute(HOLD)
        assert oldest(database).holder is None
        other.execute("SELECT pg_current_xact_id()")
        mark(server, hours_ago=2)
        late.execute(f"BEGIN; {HOLD}")
        found = oldest(database)
        assert found.holder == f"session {other.info.backend_pid} of postgres"
        assert found.seconds // HOUR == 2


@contextmanager
def replica_with_feedback(cluster, *options):
    account = unprivileged()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        account.take_over(Path(folder))
        how = {"cwd": folder, "user": account.user, "group": account.group}
        copy = ["-d", cluster.database_url, "-D", "data", "-R", "-c", "fast", "-N", *options]
        subprocess.run([PROGRAMS / "pg_basebackup", *copy], check=True, **how)
        command = [PROGRAMS / "postgres", "-D", "data", "-h", "", "-k", folder, "-F"]
        command += ["--hot_standby_feedback=on", "--cluster_name=analysts"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **how) as process:
            try:
                yield
            finally:
                process.terminate()


def test_a_replicas_feedback_counts_and_its_slot_still_does_once_it_is_gone(server, database):
    with replica_with_feedback(server):
        eventually(lambda: oldest(database).holder == "the replica analysts")
    with replica_with_feedback(server, "--create-slot", "--slot=forgotten"):
        eventually(lambda: oldest(database).holder == "the replication slot forgotten")
    mark(server, hours_ago=5)
    found = oldest(database)
    server.rows("SELECT pg_drop_replication_slot('forgotten')")
    assert (found.holder, found.seconds // HOUR) == ("the replication slot forgotten", 5)

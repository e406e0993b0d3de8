"""A connection behaves the same, directly and through PgBouncer, whatever the server's defaults."""

from contextlib import closing, nullcontext

import psutil
import pytest

from tests.support.cluster import eventually
from tests.support.pgbouncer import behind_pgbouncer
from worker.db.connection import OUTAGES, Database, describe_outage
from worker.errors import UsageError
from worker.query.reading import reading
from worker.query.sql import run_read_only

DEFAULTS = {
    "TimeZone": "Asia/Kolkata",
    "DateStyle": "German",
    "default_transaction_isolation": "serializable",
    "transaction_timeout": "500ms",
}
PAST_THE_LIMIT = "SELECT true FROM pg_sleep(0.55)"
MOMENT = "SELECT to_timestamp(0)::text"
SETTINGS = """
SELECT current_setting('transaction_isolation'), current_setting('enable_seqscan'),
       current_setting('synchronous_commit'), current_setting('transaction_timeout')
"""


@pytest.fixture(scope="module", params=["direct", "pooled"])
def odd(request, postgres):
    with postgres.cluster("template0") as cluster:
        name = cluster.value("SELECT current_database()")
        cluster.rows(
            ";".join(f"ALTER DATABASE {name} SET {k} = '{v}'" for k, v in DEFAULTS.items())
        )
        cluster.pooled = request.param == "pooled"
        with behind_pgbouncer(cluster) if cluster.pooled else nullcontext():
            yield cluster


@pytest.fixture
def database(odd):
    with closing(Database(odd.settings)) as made:
        yield made


@pytest.fixture
def workers(odd):
    with closing(Database(odd.settings, pipeline=True)) as made:
        yield made


def test_a_pooler_is_recognized_and_gets_no_listen(odd, database):
    with database.listen("channel") as listener:
        assert (listener is None) == odd.pooled


def test_each_kind_of_transaction_has_its_settings(workers, database):
    for begin, expected in (
        (workers.statements(), ("read committed", "off", "off", "0")),
        (workers.transaction(), ("read committed", "off", "on", "0")),
        (workers.transaction(durable=False), ("read committed", "off", "off", "0")),
        (database.transaction(), ("read committed", "on", "on", "500ms")),
        (reading(database), ("repeatable read", "on", "on", "500ms")),
    ):
        with begin as tx:
            assert tx.rows(SETTINGS) == [expected]
            assert tx.value(MOMENT) == "1970-01-01 00:00:00+00"


def test_transaction_timeout_ends_a_question_but_no_worker_or_long_command(workers, database):
    with workers.transaction() as tx:
        assert tx.value(PAST_THE_LIMIT)
    with reading(database) as tx:
        tx.lift_time_limits()
        assert tx.value(PAST_THE_LIMIT)
    with pytest.raises(OUTAGES) as ended, database.transaction() as tx:
        tx.value(PAST_THE_LIMIT)
    assert "transaction_timeout" in describe_outage(ended.value)


def test_a_users_query_is_in_utc_and_one_statement_alone(database):
    with run_read_only(database, MOMENT) as result:
        assert list(result.rows) == [("1970-01-01 00:00:00+00",)]
    escape = "SHOW jit; COMMIT; CREATE TABLE written ()"
    with (
        pytest.raises(UsageError, match="multiple commands"),
        run_read_only(database, escape),
    ):
        pass


def test_what_a_writer_remembers_is_forgotten_when_the_pooler_has_another_server(cluster):
    with behind_pgbouncer(cluster), closing(Database(cluster.settings, pipeline=True)) as workers:
        with workers.transaction() as tx:
            tx.connection.info["paths"] = "remembered"
        with workers.transaction() as tx:
            assert "paths" in tx.connection.info
        cluster.rows("SELECT pg_stat_reset_shared('bgwriter')")  # as a crash does
        with workers.transaction() as tx:
            assert "paths" not in tx.connection.info


@pytest.mark.parametrize("copies", [False, True])
def test_a_session_that_is_ended_before_commit_or_copy_is_an_outage(odd, workers, copies):
    with pytest.raises(OUTAGES), workers.transaction() as tx:
        odd.rows("SELECT pg_terminate_backend(%s)", pid := tx.value("SELECT pg_backend_pid()"))
        eventually(lambda: not psutil.pid_exists(pid))
        if copies:
            with tx.driver.cursor().copy("COPY (SELECT 1) TO STDOUT"):
                pass


def test_any_error_on_a_connection_that_has_ended_is_an_outage(workers):
    """At the end of a COPY, psycopg raises ValueError if the server ends just after its answer."""
    with pytest.raises(OUTAGES), workers.transaction() as tx:
        with pytest.raises(OUTAGES):
            tx.run("SELECT pg_terminate_backend(pg_backend_pid())")
        raise ValueError("too many values to unpack")
    with pytest.raises(ValueError, match="its own"), workers.transaction():
        raise ValueError("its own")

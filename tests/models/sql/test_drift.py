"""Whatever a database had before, `db migrate` leaves it with exactly what models/sql/ declares."""

from contextlib import closing

import pytest

from models import Base, sql
from worker.db.connection import Database

OURS = "('git'::regnamespace, 'ingest'::regnamespace)"
# A function's definition includes its settings.
CATALOG = f"""
SELECT concat_ws(' | ', pg_get_functiondef(oid), proacl, obj_description(oid, 'pg_proc'))
FROM pg_proc WHERE pronamespace IN {OURS}
UNION ALL
SELECT concat_ws(' | ', oid::regclass, pg_get_viewdef(oid), reloptions, relacl,
                 obj_description(oid, 'pg_class'),
                 ARRAY(SELECT col_description(oid, n) FROM generate_series(1, relnatts) n))
FROM pg_class WHERE relnamespace IN {OURS} AND relkind = 'v'
UNION ALL
SELECT concat_ws(' | ', nspname, nspacl, obj_description(oid, 'pg_namespace'))
FROM pg_namespace WHERE oid IN {OURS}
"""
UNSAFE = f"""
SELECT oid::regproc::text FROM pg_proc WHERE pronamespace IN {OURS} AND prosecdef
  AND NOT 'search_path=pg_catalog, pg_temp' = ANY (coalesce(proconfig, '{{}}'))
"""
# `summit` is a name that an earlier release had.
ANOTHER_VERSION = """
COMMENT ON TABLE ingest.alembic_version IS 'another checksum';
CREATE FUNCTION ingest.summit() RETURNS int RETURN 1;
CREATE VIEW ingest.summit AS SELECT ingest.summit();
DROP FUNCTION ingest.trigrams;
CREATE FUNCTION ingest.trigrams(other_name text) RETURNS int RETURN ingest.summit();
ALTER FUNCTION git.feed RESET ALL
"""
CARELESS_FEED = """
CREATE OR REPLACE FUNCTION git.feed(after bigint, max_rows int)
RETURNS TABLE (cursor bigint, repository text, sha text)
LANGUAGE plpgsql STABLE SECURITY DEFINER AS 'BEGIN END'
"""


@pytest.fixture(scope="module")
def declared(postgres):
    with postgres.cluster("template0") as empty:
        with closing(Database(empty.settings)) as database, database.transaction() as tx:
            tx.run("CREATE SCHEMA ingest")
            Base.metadata.create_all(tx.connection)
        empty.rows(sql.script())  # which checks each function's body, as `db migrate` does not
        return set(empty.column(CATALOG))


def test_a_new_database_has_what_models_sql_declares(cluster, declared):
    assert set(cluster.column(CATALOG)) == declared


def test_another_versions_sql_is_refused_and_then_replaced_whole(cluster, declared):
    cluster.rows(ANOTHER_VERSION)
    (line,) = cluster.run("status", status=2).stderr.splitlines()
    assert "views and functions" in line and "gitiles-ingest db migrate" in line
    cluster.run("db", "migrate")
    assert set(cluster.column(CATALOG)) == declared
    cluster.run("status")


def test_a_current_database_is_left_alone(cluster):
    before = cluster.column("SELECT xmin::text FROM pg_proc ORDER BY oid")
    cluster.run("db", "migrate")
    assert cluster.column("SELECT xmin::text FROM pg_proc ORDER BY oid") == before


def test_every_security_definer_function_fixes_its_search_path(cluster):
    assert cluster.column(UNSAFE) == []
    cluster.rows(CARELESS_FEED)
    assert cluster.column(UNSAFE) == ["git.feed"]


@pytest.mark.parametrize(
    "drift",
    [
        "ALTER FUNCTION git.feed RESET enable_seqscan",
        "GRANT EXECUTE ON FUNCTION git.enqueue TO PUBLIC",
        "COMMENT ON COLUMN git.refs.sha IS 'Something else.'",
    ],
)
def test_the_comparison_sees_settings_grants_and_comments(cluster, declared, drift):
    cluster.rows(drift)
    assert len(set(cluster.column(CATALOG)) - declared) == 1

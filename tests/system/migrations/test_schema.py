import subprocess
import sys
import uuid
from contextlib import closing
from subprocess import PIPE

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from models import Base
from tests.support.cluster import PATIENCE, eventually
from tests.system.migrations.releases import ROOT
from worker.db import schema
from worker.db.connection import Database

EXAMPLES = ROOT / "examples"
HEAD = schema.REVISIONS[-1]
REVISION = "SELECT version_num FROM ingest.alembic_version"
BLOCKED = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND wait_event_type = 'Lock'
"""

# Forked once the libraries are loaded, which is most of what the command costs.
TEN_MIGRATIONS = """
import multiprocessing, sys
import alembic.command, models, worker.cli.db
sys.argv[1:] = ["db", "migrate"]
ten = [multiprocessing.get_context("fork").Process(target=worker.cli.main) for _ in range(10)]
for process in ten: process.start()
for process in ten: process.join()
print([process.exitcode for process in ten])
"""

# Alembic's own comparison overlooks checks, collations and the conditions of indexes.
CATALOG = """
WITH tables AS (
    SELECT oid, relname FROM pg_class
    WHERE relnamespace = 'ingest'::regnamespace AND relkind = 'r' AND relname <> 'alembic_version'
)
SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
                 attcollation::regcollation, pg_get_expr(adbin, adrelid))
FROM tables t JOIN pg_attribute ON attrelid = t.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL
SELECT concat_ws(' ', relname, conname, pg_get_constraintdef(c.oid))
FROM tables t JOIN pg_constraint c ON conrelid = t.oid AND contype <> 'n'
UNION ALL
SELECT pg_get_indexdef(indexrelid) FROM tables t JOIN pg_index ON indrelid = t.oid
UNION ALL
SELECT concat_ws(' ', enumtypid::regtype, enumlabel) FROM pg_enum
"""


def only_line(cluster, *arguments, status=2):
    result = cluster.run(*arguments, status=status)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


@pytest.fixture
def stranger(postgres):
    """A role with no privileges."""
    name = f"stranger_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE ROLE {name} LOGIN")
    return name


def test_the_revisions_are_one_line_in_the_order_of_their_names():
    scripts = ScriptDirectory(str(schema.SCRIPTS)).walk_revisions()
    steps = [(script.down_revision, script.revision) for script in scripts]
    assert steps[::-1] == list(zip((None, *schema.REVISIONS), schema.REVISIONS, strict=False))


def test_models_and_migrations_make_the_same_tables(cluster, empty):
    with closing(Database(empty.settings)) as database, database.transaction() as tx:
        tx.run("CREATE SCHEMA ingest")
        Base.metadata.create_all(tx.connection)
    from_models = set(empty.column(CATALOG))
    assert len(from_models) > len(Base.metadata.tables)
    assert set(cluster.column(CATALOG)) == from_models


def test_alembic_would_generate_no_migration(cluster):
    config = Config()
    config.set_main_option("script_location", str(schema.SCRIPTS))
    with closing(Database(cluster.settings)) as database, database.transaction() as tx:
        config.attributes.update(transaction=tx, compared_with=Base.metadata)
        command.check(config)  # raises on any difference


def test_ten_processes_may_migrate_at_once(empty):
    with empty.connect(autocommit=False) as gate:
        # Whoever is first stops at this unfinished schema, until all ten are under way.
        gate.execute("CREATE SCHEMA ingest")
        ten = subprocess.Popen([sys.executable, "-c", TEN_MIGRATIONS], env=empty.env, stdout=PIPE)
        eventually(lambda: empty.value(BLOCKED) == 10)
        gate.rollback()
    assert ten.communicate(timeout=PATIENCE)[0].decode().splitlines()[-1] == str([0] * 10)
    assert empty.column(REVISION) == [HEAD]
    assert empty.value("SELECT count(*) FROM git.commits") == 0


def test_an_old_schema_is_one_line_and_is_upgraded_only_when_asked(empty):
    first = schema.REVISIONS[0]
    with closing(Database(empty.settings)) as database, database.transaction() as tx:
        schema.migrate_tables(tx, first)
    for arguments in (["ingest", EXAMPLES], ["worker"]):
        line = only_line(empty, *arguments)
        assert "too old" in line and "gitiles-ingest db migrate" in line
    assert empty.value(REVISION) == first
    empty.run("db", "migrate")
    assert empty.value(REVISION) == HEAD


def test_a_new_schema_is_one_line_and_is_left_alone(cluster):
    cluster.rows("UPDATE ingest.alembic_version SET version_num = '9999'")
    for arguments in (["db", "migrate"], ["sql", "SELECT 1"]):
        line = only_line(cluster, *arguments)
        assert "too new" in line and "Upgrade gitiles-ingest" in line
    assert cluster.value(REVISION) == "9999"


def test_only_ingest_gives_an_empty_database_its_schema_unasked(empty):
    assert "gitiles-ingest db migrate" in only_line(empty, "scheduler")
    empty.run("ingest", EXAMPLES)
    assert empty.value(REVISION) == HEAD


def test_a_schema_of_the_same_name_is_one_line_and_is_left_alone(empty):
    empty.rows("CREATE SCHEMA git; CREATE TABLE git.commits AS SELECT 'theirs' AS note")
    assert "already exists" in only_line(empty, "db", "migrate", status=1)
    assert empty.rows("TABLE git.commits") == [("theirs",)]
    assert empty.value("SELECT to_regnamespace('ingest')") is None


def test_a_role_without_privileges_gets_one_line(cluster, empty, stranger):
    for each in (cluster, empty):
        each.set(DATABASE_URL=f"{each.database_url}&user={stranger}")
    assert "permission denied" in only_line(empty, "db", "migrate", status=1)
    assert "permission denied" in only_line(cluster, "status")


def test_the_owner_of_a_database_need_not_be_a_superuser(empty, stranger):
    name = empty.value("SELECT current_database()")
    empty.rows(f"ALTER DATABASE {name} OWNER TO {stranger}")
    empty.set(DATABASE_URL=f"{empty.database_url}&user={stranger}")
    assert "8 new" in empty.run("ingest", EXAMPLES).stdout
    assert empty.value("SELECT viewowner FROM pg_views WHERE schemaname = 'git'") == stranger


def test_a_database_that_is_not_utf8_is_refused(postgres):
    with postgres.cluster("template0 ENCODING 'LATIN1' LOCALE_PROVIDER libc LOCALE 'C'") as latin:
        assert "--encoding UTF8" in only_line(latin, "db", "migrate")

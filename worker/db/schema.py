"""Checks and upgrades the schema: migrations for the tables, then today's views and functions."""

from pathlib import Path

import psycopg
import sqlalchemy

from models import sql
from worker.db.connection import OUTAGES, Database, Transaction
from worker.errors import ServiceError, UsageError
from worker.settings import PREFIX
from worker.text import first_line

_PACKAGE = Path(__file__).parents[1]
_PACKAGED = _PACKAGE / "_alembic"
SCRIPTS = _PACKAGED if _PACKAGED.is_dir() else _PACKAGE.parent / "alembic"

# From the files' names, so that a check need not load Alembic. A test holds the two together.
REVISIONS = tuple(sorted(path.name[:4] for path in SCRIPTS.glob("versions/[0-9]*_*.py")))

_MIGRATION_LOCK = 0x6769_7469_6C65

# A comment, since the rows of tables travel in backups, and the views and functions do not.
_APPLIED_CHECKSUM = "SELECT obj_description('ingest.alembic_version'::regclass, 'pg_class')"

_TAKEN_NAMES = """
SELECT name FROM (SELECT relnamespace, relname FROM pg_class
                  UNION ALL SELECT pronamespace, proname FROM pg_proc) o (namespace, name)
WHERE namespace = to_regnamespace('git') AND name = ANY (%(names)s)
"""

# Each keeps its columns, its grants and whatever people built on it, but lets go of the tables.
_EMPTY_PUBLIC_VIEWS = """
SELECT format('CREATE OR REPLACE VIEW git.%%I AS SELECT %%s', relname, string_agg(
    concat('NULL::', format_type(atttypid, atttypmod),
           ' COLLATE ' || nullif(attcollation, 0)::regcollation, ' AS ', quote_ident(attname)),
    ', ' ORDER BY attnum))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = to_regnamespace('git') AND relname = ANY (%(names)s) GROUP BY relname
"""

# What an earlier release had in schema ingest, and models/sql/ no longer has.
_RETIRED = ("children", "fix_status", "has_manifest", "range_end", "summit")
# The search index calls these whenever a migration writes a commit, so they are replaced in place.
_BEHIND_THE_INDEX = ("search_vector", "search_split", "search_joined")

# By name, since people may keep their own objects there. Whatever those depend on stays too.
_DROP_PRIVATE = """
DO $$
DECLARE
    ours name[] := '{%s}';
    object text;
    dropped boolean := true;
BEGIN
    WHILE dropped LOOP
        dropped := false;
        FOR object IN
            SELECT 'VIEW ' || oid::regclass FROM pg_class
            WHERE relnamespace = 'ingest'::regnamespace AND relkind = 'v' AND relname = ANY (ours)
            UNION ALL
            SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc
            WHERE pronamespace = 'ingest'::regnamespace AND proname = ANY (ours)
        LOOP
            BEGIN
                EXECUTE 'DROP ' || object;
                dropped := true;
            EXCEPTION WHEN dependent_objects_still_exist THEN
            END;
        END LOOP;
    END LOOP;
END $$
"""


def require_current(database: Database, *, create: bool = False) -> None:
    """With `create`, an empty database gets the schema. An older one is never changed unasked."""
    with database.transaction() as tx:
        found, current = revision(tx), _is_current(tx)
    if found is None and create:
        migrate(database)
    elif found is None:
        raise UsageError("The database has no schema yet. Run: gitiles-ingest db migrate")
    elif not current:
        cause = (
            "its views and functions are another version's"
            if found == REVISIONS[-1]
            else f"{found}; this version needs {REVISIONS[-1]}"
        )
        raise UsageError(
            f"The database's schema is too old ({cause}). Run: gitiles-ingest db migrate"
        )


def migrate(database: Database) -> None:
    """In one transaction, so a migration that fails or is killed changes nothing."""
    try:
        with database.transaction() as tx:
            upgrade(tx)
    except OUTAGES:
        raise
    except psycopg.Error as error:
        raise ServiceError(
            f"Cannot migrate, so nothing was changed: {first_line(error)}. Check that the role "
            f"in {PREFIX}DATABASE_URL owns the database, and that nothing else uses the schemas "
            "git and ingest."
        ) from None


def upgrade(tx: Transaction) -> None:
    """Migrates the tables, and then applies models/sql/ whole, unless both are current."""
    tx.lift_time_limits()
    take_turn(tx)
    if _is_current(tx):
        return
    if revision(tx):
        for statement in tx.column(_EMPTY_PUBLIC_VIEWS, names=sql.names("git")):
            tx.run(statement)
        private = {*sql.names("ingest"), *_RETIRED}.difference(_BEHIND_THE_INDEX)
        tx.run(_DROP_PRIVATE % ",".join(private))
    elif taken := tx.value(_TAKEN_NAMES, names=sql.names("git")):
        raise psycopg.errors.DuplicateObject(f"git.{taken} already exists")
    migrate_tables(tx, REVISIONS[-1])
    tx.driver.set_local({"check_function_bodies": "off"})  # it is slow, and a test does it
    tx.driver.execute(sql.script().encode())
    tx.run(f"COMMENT ON TABLE ingest.alembic_version IS '{sql.checksum()}'")


def migrate_tables(tx: Transaction, to: str) -> None:
    from alembic import command, config  # here, since it would slow the start of every command

    _require_suitable_server(tx)
    settings = config.Config()
    settings.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    settings.attributes["transaction"] = tx
    command.upgrade(settings, to)


def run_scripts(connection: sqlalchemy.Connection, revision: str) -> None:
    """For a migration: runs the files of its folder, in the order of their names."""
    for script in sorted(SCRIPTS.glob(f"versions/{revision}/*.sql")):
        Transaction(connection).driver.execute(script.read_text("utf-8").encode())


def take_turn(tx: Transaction) -> None:
    """Ten processes may migrate at once: the later ones wait here, then find nothing to do."""
    tx.run("SELECT pg_advisory_xact_lock(%(key)s)", key=_MIGRATION_LOCK)


def revision(tx: Transaction) -> str | None:
    try:
        if not tx.value("SELECT to_regclass('ingest.alembic_version')"):
            return None
        found: str | None = tx.value("SELECT version_num FROM ingest.alembic_version")
    except psycopg.errors.InsufficientPrivilege as error:
        raise UsageError(
            f"Cannot read the database: {first_line(error)}. "
            f"Name the role that owns the schema in {PREFIX}DATABASE_URL."
        ) from None
    if found is not None and found not in REVISIONS:
        raise UsageError(
            f"The database's schema is too new ({found}; this version knows up to "
            f"{REVISIONS[-1]}). Upgrade gitiles-ingest."
        )
    return found


def _is_current(tx: Transaction) -> bool:
    return revision(tx) == REVISIONS[-1] and tx.value(_APPLIED_CHECKSUM) == sql.checksum()


def _require_suitable_server(tx: Transaction) -> None:
    server = tx.driver.info
    if server.server_version < 150000:
        raise UsageError("This Postgres is older than 15. Use Postgres 15 or later.")
    if (encoding := server.parameter_status("server_encoding")) != "UTF8":
        raise UsageError(
            f"The database's encoding is {encoding}, which cannot hold every commit. "
            "Create one with: createdb --encoding UTF8 --template template0"
        )

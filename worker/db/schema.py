"""Checks and upgrades the database's schema."""

from pathlib import Path

import psycopg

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


def require_current(database: Database, *, create: bool = False) -> None:
    """With `create`, an empty database gets the schema. An older one is never changed unasked."""
    with database.transaction() as tx:
        found = revision(tx)
    if found is None and create:
        migrate(database)
    elif found is None:
        raise UsageError("The database has no schema yet. Run: gitiles-ingest db migrate")
    elif found != REVISIONS[-1]:
        raise UsageError(
            f"The database's schema is too old ({found}; this version needs {REVISIONS[-1]}). "
            "Run: gitiles-ingest db migrate"
        )


def migrate(database: Database, to: str = "head") -> None:
    """In one transaction, so a migration that fails or is killed changes nothing."""
    try:
        with database.transaction() as tx:
            upgrade(tx, to)
    except OUTAGES:
        raise
    except psycopg.Error as error:
        raise ServiceError(
            f"Cannot migrate, so nothing was changed: {first_line(error)}. Check that the role "
            f"in {PREFIX}DATABASE_URL owns the database, and that nothing else uses the schemas "
            "git and ingest."
        ) from None


def upgrade(tx: Transaction, to: str = "head") -> None:
    from alembic import command, config  # here, since it would slow the start of every command

    _require_suitable_server(tx)
    tx.lift_time_limits()
    take_turn(tx)
    if revision(tx) is None:  # the check is slow, and an empty database holds no surprises
        tx.driver.set_local({"check_function_bodies": "off"})
    settings = config.Config()
    settings.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    settings.attributes["transaction"] = tx
    command.upgrade(settings, to)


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


def _require_suitable_server(tx: Transaction) -> None:
    server = tx.driver.info
    if server.server_version < 150000:
        raise UsageError("This Postgres is older than 15. Use Postgres 15 or later.")
    if (encoding := server.parameter_status("server_encoding")) != "UTF8":
        raise UsageError(
            f"The database's encoding is {encoding}, which cannot hold every commit. "
            "Create one with: createdb --encoding UTF8 --template template0"
        )

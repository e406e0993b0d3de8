"""Runs migrations on the connection that `db migrate` gives, or else on the configured database."""

from alembic import context
from sqlalchemy import Connection, text

from models import Base
from worker.db import Database
from worker.settings import Settings

MIGRATION_LOCK = 0x6769_7469_6C65


def migrate(connection: Connection) -> None:
    # Ten processes may start at once: the later ones wait here, then find nothing to do.
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": MIGRATION_LOCK})
    connection.execute(text("CREATE SCHEMA IF NOT EXISTS ingest"))
    context.configure(
        connection=connection,
        target_metadata=Base.metadata,
        version_table_schema="ingest",
        include_schemas=True,
        include_name=lambda name, kind, _: kind != "schema" or name == "ingest",
    )
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    with Database(Settings.from_environment()).transaction() as tx:
        migrate(tx.connection)

"""Runs migrations in the transaction that `db migrate` gives, or on the configured database."""

from alembic import context

from models import Base
from worker.db import schema
from worker.db.connection import Database, Transaction
from worker.settings import Settings


def migrate(tx: Transaction) -> None:
    schema.take_turn(tx)
    tx.run("CREATE SCHEMA IF NOT EXISTS ingest")
    context.configure(
        connection=tx.connection,
        target_metadata=Base.metadata,
        version_table_schema="ingest",
        include_schemas=True,
        include_name=lambda name, kind, _: kind != "schema" or name == "ingest",
    )
    context.run_migrations()


if given := context.config.attributes.get("transaction"):
    migrate(given)
else:
    with Database(Settings.from_environment()).transaction() as own:
        migrate(own)

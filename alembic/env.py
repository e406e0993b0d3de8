"""Runs migrations in the transaction that `db migrate` gives, or on the configured database."""

from alembic import context
from sqlalchemy import MetaData

import models
from worker.db import schema
from worker.db.connection import Database, Transaction
from worker.settings import Settings


def migrate(tx: Transaction, compared_with: MetaData | None) -> None:
    schema.take_turn(tx)
    tx.run("CREATE SCHEMA IF NOT EXISTS ingest")
    context.configure(
        connection=tx.connection,
        target_metadata=compared_with,
        version_table_schema="ingest",
        include_schemas=True,
        include_name=lambda name, kind, _: kind != "schema" or name == "ingest",
    )
    context.run_migrations()


if given := context.config.attributes.get("transaction"):
    migrate(given, context.config.attributes.get("compared_with"))
else:
    with Database(Settings.from_environment()).transaction() as own:
        migrate(own, models.Base.metadata)  # for `alembic revision --autogenerate`

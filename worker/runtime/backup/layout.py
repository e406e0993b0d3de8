"""What a backup holds, by Postgres's catalog, so that no table can be forgotten.

The file is gzip of a first line, a header in JSON, an SQL script with COPY blocks, and an end.
"""

import msgspec

from worker.db.connection import Transaction

START = b"-- gitiles-ingest backup, format 1\n"
END = b"-- the end of the backup\n"
END_OF_ROWS = b"\\.\n"

# With the search path that `prepare` sets, every name is printed with its schema.
_SETTINGS = """
SET LOCAL search_path = pg_catalog; SET LOCAL IntervalStyle = postgres;
SET LOCAL extra_float_digits = 3;
"""

_TABLES = """
SELECT c.oid::regclass::text, string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum)
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relnamespace = to_regnamespace('ingest') AND c.relkind = 'r'
  AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
GROUP BY c.oid ORDER BY 1
"""

_SEQUENCES = """
SELECT format('SELECT pg_catalog.setval(%%L, %%s);', format('ingest.%%I', sequencename), last_value)
FROM pg_sequences WHERE schemaname = 'ingest' AND last_value IS NOT NULL
"""

_INDEXES = """
SELECT c.oid::regclass::text, pg_get_indexdef(c.oid)
FROM pg_class c JOIN pg_index i ON i.indexrelid = c.oid
WHERE c.relnamespace = to_regnamespace('ingest') AND i.indisvalid
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype <> 'f')
"""

_FOREIGN_KEYS = """
SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname),
       format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', conrelid::regclass, conname,
              pg_get_constraintdef(oid))
FROM pg_constraint WHERE connamespace = to_regnamespace('ingest') AND contype = 'f'
"""

_OTHER_OBJECTS = """
SELECT n.nspname || '.' || o.name
FROM (SELECT tableoid, oid, relnamespace, relname FROM pg_class
      WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
      UNION ALL
      SELECT tableoid, oid, pronamespace, proname FROM pg_proc) o (catalog, id, namespace, name)
JOIN pg_namespace n ON n.oid = o.namespace
WHERE n.nspname !~ '^(pg_.*|information_schema|git|ingest)$'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = o.catalog AND objid = o.id
                                          AND deptype = 'e')
ORDER BY 1
"""


class Header(msgspec.Struct):
    revision: str
    # All of them by name, since some are made on request, or by the database's owner.
    indexes: dict[str, str] = {}
    # Which database it was taken from, and how far its feed had come. Version 1.1 wrote neither.
    database: str = ""
    cursor: int = 0


def prepare(tx: Transaction) -> None:
    """Lifts the server's time limits, and makes text mean the same on every server."""
    tx.lift_time_limits()
    tx.driver.execute(_SETTINGS)


def tables(tx: Transaction) -> dict[str, str]:
    """Each with the list of the columns that COPY can write."""
    return dict(tx.rows(_TABLES))


def sequences(tx: Transaction) -> list[str]:
    """The statements that set them to where they are now."""
    return tx.column(_SEQUENCES)


def indexes(tx: Transaction) -> dict[str, str]:
    """By name, the statement that makes each one that is no part of a constraint."""
    return dict(tx.rows(_INDEXES))


def foreign_keys(tx: Transaction) -> dict[str, str]:
    """The statement that drops each, and the one that adds it again."""
    return dict(tx.rows(_FOREIGN_KEYS))


def other_objects(tx: Transaction) -> list[str]:
    """The tables, views and functions that the user keeps beside the product's."""
    return tx.column(_OTHER_OBJECTS)

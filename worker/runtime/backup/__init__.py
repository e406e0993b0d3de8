"""Backups that open on any supported Postgres.

A backup holds the rows of schema `ingest` and its revision, but none of its DDL, which a newer
pg_dump writes in ways that an older server refuses. Restoring runs the migrations instead.
"""

from worker.runtime.backup.dump import back_up
from worker.runtime.backup.restore import restore

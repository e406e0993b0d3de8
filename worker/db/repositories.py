"""Repositories by their canonical URL."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from models.git import Repository
from worker.db.connection import Transaction
from worker.targets import host_of, project_name

_IDS = "SELECT url, id FROM ingest.repositories WHERE url = ANY (%(urls)s)"


def ensure(tx: Transaction, urls: Collection[str]) -> dict[str, int]:
    """Their IDs. Looks first, since every refused insert would use up an ID."""
    ids = dict(tx.rows(_IDS, urls=list(urls)))
    if new := sorted(set(urls) - ids.keys()):
        rows = [{"url": url, "host": host_of(url), "name": project_name(url)} for url in new]
        tx.connection.execute(insert(Repository).on_conflict_do_nothing(), rows)
        ids.update(tx.rows(_IDS, urls=new))
    return ids


def find(tx: Transaction, url: str) -> int | None:
    return tx.execute(select(Repository.id).where(Repository.url == url)).scalar()

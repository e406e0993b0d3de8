"""The repositories that a crawl of a whole host leaves out."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

from worker.db.connection import Transaction
from worker.db.repositories import BEING_REMOVED
from worker.targets import project_name

_LOCK = "3, 0"
_AMONG = "SELECT url FROM ingest.removed_repositories WHERE url = ANY (%(urls)s)"
_ADD = "INSERT INTO ingest.removed_repositories (url) VALUES (%(url)s) ON CONFLICT DO NOTHING"
_FORGET = "DELETE FROM ingest.removed_repositories WHERE url = ANY (%(urls)s)"


def covers(index_url: str, url: str, excluded: Iterable[str]) -> bool:
    """Whether it is below the index, and no glob has its whole name or its name from there."""
    if not url.startswith(f"{index_url}/") or BEING_REMOVED in url:
        return False
    return not any(
        fnmatchcase(name, glob)
        for glob in excluded
        for name in (project_name(url), unquote(url.removeprefix(f"{index_url}/")))
    )


def removed(tx: Transaction, urls: Collection[str] | None = None) -> set[str]:
    """Those that someone has removed or renamed, among these or all."""
    if urls is None:
        return set(tx.column("SELECT url FROM ingest.removed_repositories"))
    return set(tx.column(_AMONG, urls=list(urls)))


def admitted(
    tx: Transaction, index_url: str, urls: Sequence[str], globs: Collection[str]
) -> list[str]:
    """Those to crawl. A removal waits for this transaction, so that it then finds their jobs."""
    tx.run(f"SELECT pg_advisory_xact_lock_shared({_LOCK})")
    gone = removed(tx, urls)
    return [url for url in urls if url not in gone and covers(index_url, url, globs)]


def add(tx: Transaction, url: str) -> None:
    """Call it before any row is locked."""
    tx.run(f"SELECT pg_advisory_xact_lock({_LOCK})")
    tx.run(_ADD, url=url)


def forget(tx: Transaction, urls: Collection[str]) -> None:
    if urls:
        tx.run(_FORGET, urls=list(urls))

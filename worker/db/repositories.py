"""Repositories by their canonical URL."""

from collections.abc import Collection

from worker.db import sources
from worker.db.connection import Transaction, as_json
from worker.targets import host_of, project_name

# No canonical URL has a space.
BEING_REMOVED = " (being removed, "

# The lock makes a removal or a rename wait for the jobs that this transaction adds.
_IDS = (
    "SELECT url, id FROM ingest.repositories WHERE url = ANY (%(urls)s) ORDER BY id FOR KEY SHARE"
)
_FIND = "SELECT id FROM ingest.repositories WHERE url = %(url)s"
_ADD = """
INSERT INTO ingest.repositories (url, host, name)
SELECT * FROM json_to_recordset(%(rows)s) AS new (url text, host text, name text)
ON CONFLICT DO NOTHING
"""
_LOCK = "SELECT url, id FROM ingest.repositories WHERE url = ANY (%(urls)s) ORDER BY id FOR UPDATE"
_FORGET_ZONE = "DELETE FROM ingest.zone_witnesses WHERE repository_id = %(id)s"
_REDIRECT = "UPDATE ingest.dependency_urls SET followed = %(new)s WHERE followed = %(old)s"
_RETIRE = f"""
UPDATE ingest.repositories
SET url = url || '{BEING_REMOVED}' || id || ')', name = name || '{BEING_REMOVED}' || id || ')'
WHERE url = %(url)s
"""
_RETIRED = (
    f"SELECT id FROM ingest.repositories WHERE starts_with(url, %(url)s || '{BEING_REMOVED}')"
)
_MOVE = """
UPDATE ingest.repositories SET url = %(url)s, host = %(host)s, name = %(name)s,
    via = CASE WHEN via_forced AND host = %(host)s THEN via END,
    via_forced = via_forced AND host = %(host)s, cached_on = NULL,
    has_gitiles = has_gitiles OR NOT (via_forced AND host = %(host)s)
WHERE id = %(id)s
"""


def ensure(tx: Transaction, urls: Collection[str]) -> dict[str, int]:
    """Their IDs. Looks first, since every refused insert would use up an ID."""
    ids = dict(tx.rows(_IDS, urls=list(urls)))
    while new := sorted(set(urls) - ids.keys()):
        rows = [{"url": url, "host": host_of(url), "name": project_name(url)} for url in new]
        tx.run(_ADD, rows=as_json(rows))
        ids.update(tx.rows(_IDS, urls=new))
    return ids


def find(tx: Transaction, url: str) -> int | None:
    id_: int | None = tx.value(_FIND, url=url)
    return id_


def files_at_once(tx: Transaction, repository_id: int) -> int:
    """How many files to ask its source for in one job."""
    return 250 if sources.is_by_git(tx, repository_id) else 1


def lock(tx: Transaction, urls: Collection[str]) -> dict[str, int]:
    """The IDs of those that are stored. No one can add a job to them until the commit."""
    return dict(tx.rows(_LOCK, urls=list(urls)))


def retire(tx: Transaction, url: str) -> None:
    """Frees the URL for good, so that whoever asks for it from now on gets a new repository."""
    tx.run(_RETIRE, url=url)


def retired(tx: Transaction, url: str) -> list[int]:
    """Those that had this URL, and whose removal has not ended."""
    return tx.column(_RETIRED, url=url)


def move(tx: Transaction, id_: int, url: str) -> None:
    tx.run(_MOVE, id=id_, url=url, host=host_of(url), name=project_name(url))
    tx.run(_FORGET_ZONE, id=id_)  # another host may print its times in another


def redirect_dependents(tx: Transaction, old: str, new: str) -> None:
    """For the repositories whose pins name it."""
    tx.run(_REDIRECT, old=old, new=new)

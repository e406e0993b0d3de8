"""Whose turn it is to crawl a repository, and how its last crawl went.

Every crawl changes this twice. Under an old snapshot a look-up by a fixed key would read every
version since, so each change raises a version in the key, and readers take the highest. That needs
writers to take turns, which they do by locking the repository's row in an earlier statement.
"""

from collections.abc import Collection

from worker.db.connection import Transaction, as_json, id_array

_LOCK = "SELECT id FROM ingest.repositories WHERE id = ANY (%(ids)s::int[]) FOR NO KEY UPDATE"
# One that is locked is being crawled, and a wait for it could deadlock.
_LOCK_IDLE = f"{_LOCK} SKIP LOCKED"
_HOLDER = "SELECT job_id FROM ingest.crawl_state(%(id)s)"
# A crawl of pushed refs builds on the last one, if that succeeded with the same options.
_TAKE_TURN = """
WITH old AS (
    DELETE FROM ingest.crawl_states
    WHERE repository_id = %(id)s AND version = (SELECT version FROM ingest.crawl_state(%(id)s))
    RETURNING *)
INSERT INTO ingest.crawl_states (
    repository_id, version, job_id, crawled_with, last_crawled_at, asked_with, began_at, listed)
SELECT %(id)s, coalesce((SELECT version + 1 FROM old), 0), %(job)s,
       (SELECT crawled_with FROM old WHERE crawled_with = %(builds_on)s::jsonb),
       (SELECT last_crawled_at FROM old),
       coalesce(nullif(%(options)s::jsonb, 'null'), (SELECT asked_with FROM old)),
       clock_timestamp(), coalesce((SELECT listed FROM old), '{}')
RETURNING crawled_with IS NOT NULL
"""
# By ctid, since a join might read every version.
_CHANGE = """
UPDATE ingest.crawl_states SET version = version + 1, {} WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM ingest.crawl_states WHERE repository_id = id
            ORDER BY version DESC LIMIT 1)
    FROM unnest(%(ids)s::int[]) id))
"""
_CRAWLED = """
last_crawled_at = clock_timestamp(), crawled_with = %(options)s, listed = listed || coalesce(
    (SELECT jsonb_object_agg(glob, {}) FROM unnest(%(globs)s::text[]) glob), '{{}}')
"""
_JUST_CRAWLED = _CHANGE.format(_CRAWLED.format("coalesce(began_at, now())"))
_STILL_CRAWLED = f"""{_CHANGE.format(_CRAWLED.format("now()"))}
AND crawled_with = %(options)s::jsonb RETURNING repository_id
"""
_RECRAWL = _CHANGE.format("crawled_with = NULL") + " AND crawled_with IS NOT NULL"


def lock(tx: Transaction, repository_id: int) -> int | None:
    """Returns the job whose turn it is, or last was."""
    tx.run(_LOCK, ids=id_array([repository_id]))
    holder: int | None = tx.value(_HOLDER, id=repository_id)
    return holder


def take_turn(
    tx: Transaction, repository_id: int, job_id: int, options: object, builds_on: object
) -> bool:
    """After `lock`. True if the last crawl succeeded, and with the options `builds_on`.

    `options` are None for a crawl of no ref.
    """
    given = {"options": as_json(options), "builds_on": as_json(builds_on)}
    return bool(tx.value(_TAKE_TURN, id=repository_id, job=job_id, **given))


def mark_crawled(tx: Transaction, repository_id: int, options: object, globs: list[str]) -> None:
    """`globs` are those for which it listed all the refs."""
    ids = id_array([repository_id])
    tx.run(_LOCK, ids=ids)
    tx.run(_JUST_CRAWLED, ids=ids, options=as_json(options), globs=globs)


def mark_still_crawled(
    tx: Transaction, ids: Collection[int], options: object, globs: list[str]
) -> set[int]:
    """Only those whose last crawl succeeded with these options, which it returns."""
    idle = _lock_idle(tx, ids)
    return set(tx.column(_STILL_CRAWLED, ids=idle, options=as_json(options), globs=globs))


def require_crawl(tx: Transaction, ids: Collection[int]) -> None:
    """An index may not count these as crawled, though it shows their refs unmoved."""
    tx.run(_RECRAWL, ids=_lock_idle(tx, ids))


def _lock_idle(tx: Transaction, ids: Collection[int]) -> str:
    return id_array(tx.column(_LOCK_IDLE, ids=id_array(ids)))

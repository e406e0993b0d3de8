"""Finding failures, and the one way in which they leave the list."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal

from worker.db.connection import Transaction, as_json, id_array
from worker.ledger import changes
from worker.ledger.job import JOB_COLUMNS, Job, as_jobs

Outcome = Literal["done", "replaced"]

_FAILED = "FROM ingest.jobs j WHERE state = 'failed'"
_IDS = f"SELECT id {_FAILED} AND (%(ids)s::bigint[] IS NULL OR id = ANY (%(ids)s::bigint[]))"
_READ = f"SELECT {JOB_COLUMNS} {_FAILED} AND id = ANY (%(ids)s::bigint[]) ORDER BY id"
_LOCK = _READ + " FOR UPDATE OF j {}"
_SINCE = f"SELECT id {_FAILED} AND finished_at >= %(since)s ORDER BY finished_at DESC LIMIT %(n)s"
_HERE = f"{_FAILED} AND repository_id = %(repository)s"
_ANY = f"SELECT true {_HERE} LIMIT 1"
# A revision may also be a short form of one of those given. OFFSET 0 keeps a probe for each.
_NEAR = f"""
SELECT id {_HERE} AND kind = ANY (%(wide)s)
UNION
SELECT j.id FROM json_array_elements_text(%(revisions)s) given, LATERAL (
    SELECT id {_HERE} AND kind = ANY (%(narrow)s)
      AND revision BETWEEN left(given, 7) AND given AND starts_with(given, revision) OFFSET 0) j
"""
# `|| ''` keeps the planner from reading every failure.
_PARTS = """
SELECT id FROM ingest.jobs WHERE state || '' = 'failed' AND id = ANY (ARRAY(
    SELECT ingest.family(
        ARRAY(SELECT id FROM ingest.jobs WHERE parent_id = ANY (%(ids)s::bigint[])))))
FOR UPDATE SKIP LOCKED
"""


def among(tx: Transaction, ids: Collection[int] | None) -> list[int]:
    """Those that are failures; with None, every failure."""
    return tx.column(_IDS, ids=None if ids is None else id_array(ids))


def since(tx: Transaction, time: datetime, most: int | None) -> list[int]:
    """The latest first."""
    return tx.column(_SINCE, since=time, n=most)


def near(
    tx: Transaction, repository_id: int, revisions: Collection[str], kinds: dict[str, bool]
) -> list[int]:
    """A repository's failures; but for the kinds that are True, only those of these revisions."""
    if not tx.value(_ANY, repository=repository_id):
        return []
    narrow, wide = ([kind for kind in kinds if kinds[kind] is flag] for flag in (True, False))
    given = as_json(list(revisions))
    return tx.column(_NEAR, repository=repository_id, revisions=given, narrow=narrow, wide=wide)


def read(tx: Transaction, ids: Collection[int]) -> list[Job[Any]]:
    return as_jobs(tx.records(_READ, ids=id_array(ids))) if ids else []


def lock(tx: Transaction, ids: Collection[int], *, wait: bool) -> list[Job[Any]]:
    query = _LOCK.format("" if wait else "SKIP LOCKED")
    return as_jobs(tx.records(query, ids=id_array(ids))) if ids else []


def end(tx: Transaction, ids: Collection[int], state: Outcome) -> None:
    """`done` if the target was reached after all. Their failed parts go with them."""
    changes.end(tx, ids, state)
    end_parts(tx, ids)


def end_parts(tx: Transaction, ids: Collection[int]) -> None:
    if ids:
        changes.end(tx, tx.column(_PARTS, ids=id_array(ids)), "replaced")

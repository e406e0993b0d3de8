"""The walks behind a range, kept so that its later pages need not repeat them."""

import threading
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Engine

from worker.db.connection import Transaction

_KEPT = 8

_MAINLINE_TOP = """
SELECT commit_id FROM ingest.mainline WHERE repository_id = %(id)s ORDER BY place DESC LIMIT 1
"""
# Without a mainline, the old end's history may be long to walk, and is left until it is needed.
# A walk also passes through what only a fork holds, but stories and people do not.
_WALK = """
SELECT cardinality(added), (SELECT dropped IS NOT NULL AND count(*) = 0 FROM unnest(dropped) id
                            WHERE NOT ingest.holds(%(id)s, id)),
       (walks || CASE WHEN %(top)s::bigint IS NULL THEN '{}' ELSE jsonb_build_object(
           'shared', ingest.history(%(id)s, %(old)s, whole => false)) END)::text
FROM ingest.range_walks(%(id)s, %(old)s, %(new)s) walks,
    jsonb_to_record(walks) AS walked (added bigint[], dropped bigint[])
WHERE added IS NOT NULL
  AND NOT EXISTS (SELECT FROM unnest(added) id WHERE NOT ingest.holds(%(id)s, id))
"""


class Walked(NamedTuple):
    size: int
    has_way_back: bool  # NEW..OLD is stored too
    walks: str  # for ingest.log


_kept: WeakKeyDictionary[Engine, dict[tuple[object, ...], Walked]] = WeakKeyDictionary()
_turn = threading.Lock()


def walked(tx: Transaction, repository_id: int, old: str, new: str) -> Walked | None:
    """OLD..NEW by its two IDs; None unless the repository holds all its commits."""
    # The commits of a range never change, but their places on the mainline may.
    top = tx.value(_MAINLINE_TOP, id=repository_id)
    key = (repository_id, old, new, top)
    with _turn:
        kept = _kept.setdefault(tx.connection.engine, {})
        if key in kept:
            return kept[key]
    rows = tx.rows(_WALK, id=repository_id, old=old, new=new, top=top)
    found = Walked(*rows[0]) if rows else None
    if found and found.has_way_back:
        with _turn:
            kept[key] = found
            if len(kept) > _KEPT:
                del kept[next(iter(kept))]
    return found

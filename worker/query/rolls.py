"""The rolls that brought a filtered log's commits, where the filter has left them out."""

from collections.abc import Collection

from worker.db.connection import Transaction, as_array

_ROLLED = """
SELECT d.path, m.sha, m.roll
FROM ingest.range_dependencies(ingest.repository_id(%(url)s), %(old)s, %(new)s, NULL)
    WITH ORDINALITY d,
    unnest(d.added || d.removed, d.added_by || d.removed_by) WITH ORDINALITY m (sha, roll)
WHERE d.path = ANY (%(parents)s::text[]) ORDER BY d.ordinality, m.ordinality
"""

_OWN = """
SELECT c.sha
FROM unnest((ingest.between(ingest.repository_id(%(url)s), %(old)s, %(new)s)).ids)
    WITH ORDINALITY own (id)
JOIN ingest.commits c ON c.id = own.id AND c.sha = ANY (%(shas)s::text[] COLLATE "C")
ORDER BY own.ordinality
"""


def of_dependencies(
    tx: Transaction, url: str, old: str, new: str, parents: list[str]
) -> list[tuple[str, str, str | None]]:
    """Every commit of the `parents`, in a log's order, as its dependency, its ID and its roll."""
    if not parents:
        return []
    rows = tx.rows(_ROLLED, url=url, old=old, new=new, parents=parents)
    return [(path, sha, roll) for path, sha, roll in rows]


def own(tx: Transaction, url: str, old: str, new: str, shas: Collection[str]) -> list[str]:
    """Those of these commits that are the range's own, in its order."""
    return tx.column(_OWN, url=url, old=old, new=new, shas=as_array(shas))

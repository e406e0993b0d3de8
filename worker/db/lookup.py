"""What is already stored, so that it is not asked for again."""

from collections.abc import Collection
from typing import NamedTuple

from worker.db.connection import SPLIT_SHAS, Transaction, as_array

_STORED = f"""
SELECT c.sha, c.id, ingest.has_files(c), ingest.is_whole(c),
       (SELECT true FROM ingest.repository_commits
        WHERE commit_id = c.id AND repository_id = %(repository)s) IS NOT NULL
FROM ingest.commits c WHERE c.sha = ANY ({SPLIT_SHAS})
"""


# The scope is a query for IDs, in a column called sha.
_LACKS = """
SELECT true FROM ({}) scope WHERE (
    SELECT true FROM ingest.commits c WHERE c.sha = scope.sha AND ingest.holds(%(repository)s, c.id)
) IS NULL LIMIT 1
"""


class Scope(NamedTuple):
    """Some commits, as a query with the column `sha`, since they may be millions."""

    query: str
    parameters: dict[str, object]

    @classmethod
    def of(cls, shas: Collection[str]) -> "Scope":
        return cls("SELECT DISTINCT unnest(%(shas)s::text[]) AS sha", {"shas": as_array(shas)})


class Stored(NamedTuple):
    id: int
    has_files: bool
    whole: bool
    held: bool  # by the repository in question


def stored(tx: Transaction, repository_id: int, shas: Collection[str]) -> dict[str, Stored]:
    rows = tx.rows(_STORED, repository=repository_id, shas=",".join(shas)) if shas else []
    return {row[0]: Stored(*row[1:]) for row in rows}


def holds_all(tx: Transaction, repository_id: int, scope: Scope) -> bool:
    return not tx.value(_LACKS.format(scope.query), **scope.parameters, repository=repository_id)

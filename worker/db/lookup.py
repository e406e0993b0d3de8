"""What is already stored, so that it is not asked for again."""

from collections.abc import Collection
from typing import NamedTuple

from worker.db.connection import Transaction, as_array

_STORED = """
SELECT c.sha, c.id, c.files_known OR cardinality(c.parents) > 1, c.times_exact,
       (SELECT true FROM ingest.repository_commits
        WHERE commit_id = c.id AND repository_id = %(repository)s) IS NOT NULL
FROM ingest.commits c WHERE c.sha = ANY (%(shas)s::text[])
"""


class Stored(NamedTuple):
    id: int
    has_files: bool  # or is a merge, which never has
    times_exact: bool
    held: bool  # by the repository in question

    @property
    def whole(self) -> bool:
        return self.has_files and self.times_exact


def stored(tx: Transaction, repository_id: int, shas: Collection[str]) -> dict[str, Stored]:
    rows = tx.rows(_STORED, repository=repository_id, shas=as_array(shas)) if shas else []
    return {row[0]: Stored(*row[1:]) for row in rows}

"""Writes mailmaps: a repository's, or with no repository the user's own."""

from collections.abc import Iterable

from worker.db.connection import Transaction, as_json
from worker.records import MailmapEntry

_CLEAR = """
DELETE FROM ingest.mailmap_entries
WHERE repository_id = %(repository)s OR repository_id IS NULL AND %(repository)s::int IS NULL
"""

# Git ignores the case of A to Z alone, as the C collation does.
_INSERT = """
INSERT INTO ingest.mailmap_entries (repository_id, old_email, old_name, name, email)
SELECT %(repository)s, lower((line ->> 0) COLLATE "C"), lower((line ->> 1) COLLATE "C"),
       line ->> 2, line ->> 3
FROM json_array_elements(%(lines)s) WITH ORDINALITY AS lines (line, number) ORDER BY number
"""

# Of two writers at once, neither would clear the other's rows.
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('mailmap'), coalesce(%(repository)s::int, 0))"


def replace(tx: Transaction, repository_id: int | None, entries: Iterable[MailmapEntry]) -> int:
    """Returns how many entries there were before."""
    tx.run(_TAKE_TURN, repository=repository_id)
    before = tx.run(_CLEAR, repository=repository_id)
    tx.run(_INSERT, repository=repository_id, lines=as_json(list(entries)))
    return before

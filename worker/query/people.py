"""What decides who is who."""

from dataclasses import dataclass

from worker.db.connection import Transaction

_MAILMAPS = """
SELECT r.url, coalesce(e.entries, 0), m.problem
FROM (SELECT repository_id, count(*) AS entries FROM ingest.mailmap_entries GROUP BY 1) e
FULL JOIN (SELECT * FROM ingest.mailmaps WHERE problem IS NOT NULL) m USING (repository_id)
LEFT JOIN ingest.repositories r ON r.id = repository_id
ORDER BY 1 NULLS FIRST
"""
_PATTERNS = "SELECT pattern FROM ingest.bot_patterns WHERE is_bot = %(is_bot)s ORDER BY 1"


@dataclass(frozen=True)
class StoredMailmap:
    """A mailmap that is in effect. The user's own has no repository."""

    repository: str | None
    entries: int
    problem: str | None  # why the newest version could not be read


@dataclass(frozen=True)
class Rules:
    """The mailmaps, and the user's patterns for bots and for humans."""

    mailmaps: list[StoredMailmap]
    bots: list[str]
    humans: list[str]


def rules(tx: Transaction) -> Rules:
    return Rules(
        [StoredMailmap(*row) for row in tx.rows(_MAILMAPS)],
        tx.column(_PATTERNS, is_bot=True),
        tx.column(_PATTERNS, is_bot=False),
    )

"""Who is who: the mailmaps in effect, and the user's own mailmap and patterns for bots."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from worker import limits
from worker.db import mailmaps
from worker.db.connection import Transaction
from worker.errors import UsageError
from worker.formats import mailmap
from worker.text import as_text

_MARK = """
INSERT INTO ingest.bot_patterns VALUES (lower(%(pattern)s COLLATE "C"), %(is_bot)s)
ON CONFLICT (pattern) DO UPDATE SET is_bot = excluded.is_bot
"""
_UNMARK = 'DELETE FROM ingest.bot_patterns WHERE pattern = lower(%(pattern)s COLLATE "C")'

_MAILMAPS = """
SELECT r.url, coalesce(e.entries, 0), m.problem
FROM (SELECT repository_id, count(*) AS entries FROM ingest.mailmap_entries GROUP BY 1) e
FULL JOIN (SELECT * FROM ingest.mailmaps WHERE problem IS NOT NULL) m USING (repository_id)
LEFT JOIN ingest.repositories r ON r.id = repository_id
ORDER BY 1 NULLS FIRST
"""
_PATTERNS = "SELECT pattern FROM ingest.bot_patterns WHERE is_bot = %(is_bot)s ORDER BY 1"


def read_mailmap(file: BinaryIO) -> mailmap.Mailmap:
    body = file.read(limits.MAILMAP_BYTES + 1)
    if len(body) > limits.MAILMAP_BYTES:
        raise UsageError(
            f"{file.name} is over {limits.MAILMAP_BYTES // limits.MIB} MiB, the limit for a "
            "mailmap. Check that it is the right file."
        )
    try:
        found = mailmap.read(as_text(body, errors="strict"))
    except UnicodeError:
        raise UsageError(f"{file.name} is not UTF-8 text. Save it as that.") from None
    if found.ignored and not found.entries:
        raise UsageError(
            f"{file.name} is not a mailmap, so nothing was changed. "
            "Its lines should be like: Proper Name <proper@address> <old@address>"
        )
    return found


def use_mailmap(tx: Transaction, own: mailmap.Mailmap) -> int:
    """Replaces the user's mailmap, and returns how many entries the old one had."""
    return mailmaps.replace(tx, None, own.entries)


def mark(tx: Transaction, patterns: Iterable[str], *, is_bot: bool) -> None:
    for pattern in sorted(patterns):
        tx.run(_MARK, pattern=pattern, is_bot=is_bot)


def unmark(tx: Transaction, patterns: Iterable[str]) -> None:
    for pattern in sorted(set(patterns)):
        if not tx.run(_UNMARK, pattern=pattern):
            raise UsageError(
                f"{pattern} is not one of your patterns, so nothing was changed. "
                "See: gitiles-ingest people rules"
            )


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

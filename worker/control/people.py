"""The user's own word on who is who: a mailmap, and patterns for bots."""

from collections.abc import Iterable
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

"""Writes what commit messages say, and reads them again when the rules improve."""

import time
from collections.abc import Mapping

from worker import formats
from worker.db import feed
from worker.db.connection import Database, Transaction, as_json, id_array
from worker.records import MESSAGE_RULES, ParsedMessage

DUE = (
    "Some messages were read by an older release, so picks, reverts and bugs may be missed "
    "until the scheduler, or `gitiles-ingest db rederive`, has read them again."
)

# Each field of a ParsedMessage, with its table and the columns that its pairs fill.
_TABLES = {
    "trailers": ("trailers", {"key": "text", "value": "text"}),
    "links": ("commit_links", {"kind": "text", "target_sha": "text"}),
    "bugs": ("commit_bugs", {"bug": "text", "fixes": "bool"}),
    "positions": ("commit_positions", {"ref": "text", "number": "int8"}),
    "names": ("commit_names", {"kind": "text", "name": "text"}),
}
_KEY = {"commit_id": "int8", "position": "int4"}
_OF_COMMITS = "WHERE commit_id = ANY (%(ids)s::bigint[])"

_NEXT_STORED = "SELECT id FROM ingest.commits WHERE id > %(after)s ORDER BY id LIMIT 1000"
_NEXT_OUTDATED = """
SELECT commit_id FROM ingest.outdated_messages o
WHERE commit_id > %(after)s AND ingest.holds(%(repository)s::int, o.commit_id)
ORDER BY commit_id LIMIT %(most)s
"""
_MARK_OUTDATED = "INSERT INTO ingest.outdated_messages SELECT unnest(%(ids)s::bigint[])"

# In the order in which a store locks them.
_LOCK_MESSAGES = """
SELECT id, message, subject FROM ingest.commits WHERE id = ANY (%(ids)s::bigint[])
ORDER BY sha FOR NO KEY UPDATE
"""

_SET_SUBJECTS = """
UPDATE ingest.commits c SET subject = new.subject
FROM json_to_recordset(%(rows)s) AS new (id bigint, subject text)
WHERE c.id = new.id AND c.subject <> new.subject
"""

_INDEX_REVERTS = """
INSERT INTO ingest.revert_checksums
SELECT id, checksum FROM unnest(%(ids)s::bigint[]) id, ingest.checksum(id)
WHERE checksum IS NOT NULL ON CONFLICT DO NOTHING
"""


def copy(tx: Transaction, messages: Mapping[int, ParsedMessage]) -> None:
    for field, (table, columns) in _TABLES.items():
        rows = [
            (id_, position, *pair)
            for id_, parsed in messages.items()
            for position, pair in enumerate(getattr(parsed, field))
        ]
        if rows:
            tx.copy(table, _KEY | columns, rows)
    index_reverts(tx, messages)
    if old := [id_ for id_, parsed in messages.items() if parsed.rules < MESSAGE_RULES]:
        tx.run(_MARK_OUTDATED, ids=id_array(old))  # an older release staged them


def index_reverts(tx: Transaction, messages: Mapping[int, ParsedMessage]) -> None:
    """Call it after these commits' files are written."""
    if ids := [id_ for id_, parsed in messages.items() if _quotes_what_it_reverts(parsed)]:
        tx.run(_INDEX_REVERTS, ids=id_array(ids))


def _quotes_what_it_reverts(parsed: ParsedMessage) -> bool:
    return any(kind == "revert" and name.startswith("title:") for kind, name in parsed.names)


def is_due(tx: Transaction, repository_id: int | None = None) -> bool:
    """Whether some messages, of that repository or of any, were read by older rules."""
    return bool(tx.column(_NEXT_OUTDATED, repository=repository_id, after=0, most=1))


def catch_up(database: Database, repository_id: int | None, seconds: float | None = None) -> bool:
    """Reads a repository's outdated messages again, or with None every one's, before a question.

    False if some are left: the database is read-only, or the time ran out.
    """
    after, began = 0, time.monotonic()
    while True:
        with database.transaction() as tx:
            ids = tx.column(_NEXT_OUTDATED, repository=repository_id, after=after, most=1000)
            late = seconds is not None and time.monotonic() - began > seconds
            if not ids or late or feed.is_read_only(tx):
                return not ids
            _read_again(tx, ids)
        after = ids[-1]


def read_some_outdated(tx: Transaction) -> bool:
    """The scheduler's chore. True if there may be more."""
    if ids := tx.column(_NEXT_OUTDATED, repository=None, after=0, most=1000):
        _read_again(tx, ids)
    return bool(ids)


def read_all_again(database: Database) -> tuple[int, int]:
    """Returns how many messages there are, and how many now say something else."""
    after = read = changed = 0
    while True:
        with database.transaction() as tx:
            if not (ids := tx.column(_NEXT_STORED, after=after)):
                return read, changed
            changed += _read_again(tx, ids)
        after, read = ids[-1], read + len(ids)


def _read_again(tx: Transaction, ids: list[int]) -> int:
    """Rewrites the rows that differ from what today's rules read. Returns for how many commits."""
    rows = tx.rows(_LOCK_MESSAGES, ids=id_array(ids))
    tx.run(f"DELETE FROM ingest.outdated_messages {_OF_COMMITS}", ids=id_array(ids))
    stored = _stored(tx, {id_: subject for id_, _, subject in rows})
    today = zip(stored, formats.parse_messages(message for _, message, _ in rows), strict=True)
    if changed := {id_: parsed for id_, parsed in today if parsed != stored[id_]}:
        for table, _ in _TABLES.values():
            tx.run(f"DELETE FROM ingest.{table} {_OF_COMMITS}", ids=id_array(changed))
        copy(tx, changed)
        subjects = [{"id": id_, "subject": parsed.subject} for id_, parsed in changed.items()]
        tx.run(_SET_SUBJECTS, rows=as_json(subjects))
        feed.News(changed=set(changed)).publish(tx)
    return len(changed)


def _stored(tx: Transaction, subjects: Mapping[int, str]) -> dict[int, ParsedMessage]:
    messages = {
        id_: ParsedMessage(subject, [], [], [], [], [], MESSAGE_RULES)
        for id_, subject in subjects.items()
    }
    for field, (table, columns) in _TABLES.items():
        query = f"SELECT commit_id, {', '.join(columns)} FROM ingest.{table} {_OF_COMMITS}"
        for row in tx.rows(f"{query} ORDER BY commit_id, position", ids=id_array(subjects)):
            getattr(messages[row[0]], field).append(row[1:])
    return messages

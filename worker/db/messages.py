"""Writes what commit messages say, and works it out again when the rules improve."""

from collections.abc import Callable, Mapping

from worker.db.connection import Transaction, as_json, id_array
from worker.db.feed import News
from worker.records import ParsedMessage

DUE = (
    "Some messages were read by an older release, so picks, reverts and bugs may be missed. "
    "Run: gitiles-ingest db rederive"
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

_MESSAGES = """
SELECT sha, id, message, subject FROM ingest.commits WHERE sha > %(after)s
ORDER BY sha LIMIT 1000 FOR NO KEY UPDATE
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

_IS_DUE = "SELECT EXISTS (SELECT FROM ingest.rederive_due)"
_SET_DUE = "INSERT INTO ingest.rederive_due VALUES (1) ON CONFLICT DO NOTHING"
_SET_DONE = "DELETE FROM ingest.rederive_due"


def copy(tx: Transaction, messages: Mapping[int, ParsedMessage]) -> None:
    for field, (table, columns) in _TABLES.items():
        rows = [
            (id_, position, *pair)
            for id_, parsed in messages.items()
            for position, pair in enumerate(getattr(parsed, field) or ())
        ]
        if rows:
            tx.copy(table, _KEY | columns, rows)
    index_reverts(tx, messages)
    if any(parsed.names is None for parsed in messages.values()):
        tx.run(_SET_DUE)


def index_reverts(tx: Transaction, messages: Mapping[int, ParsedMessage]) -> None:
    """Call it after these commits' files are written."""
    if ids := [id_ for id_, parsed in messages.items() if _quotes_what_it_reverts(parsed)]:
        tx.run(_INDEX_REVERTS, ids=id_array(ids))


def _quotes_what_it_reverts(parsed: ParsedMessage) -> bool:
    return any(kind == "revert" and name.startswith("title:") for kind, name in parsed.names or ())


def is_due(tx: Transaction) -> bool:
    """Whether some stored messages were read by older rules."""
    return bool(tx.value(_IS_DUE))


def rederive(
    tx: Transaction, after: str, derive: Callable[[str], ParsedMessage], news: News
) -> list[str]:
    """Rewrites what has changed among the next commits by ID, and returns the IDs it read."""
    rows = tx.rows(_MESSAGES, after=after)
    if not rows:
        tx.run(_SET_DONE)
    stored = _read(tx, {id_: subject for _, id_, _, subject in rows})
    derived = {id_: derive(message) for _, id_, message, _ in rows}
    if changed := {id_: parsed for id_, parsed in derived.items() if parsed != stored[id_]}:
        for table, _ in _TABLES.values():
            tx.run(f"DELETE FROM ingest.{table} {_OF_COMMITS}", ids=id_array(changed))
        copy(tx, changed)
        subjects = [{"id": id_, "subject": parsed.subject} for id_, parsed in changed.items()]
        tx.run(_SET_SUBJECTS, rows=as_json(subjects))
        news.changed.update(changed)
    return [sha for sha, *_ in rows]


def _read(tx: Transaction, subjects: Mapping[int, str]) -> dict[int, ParsedMessage]:
    messages = {
        id_: ParsedMessage(subject, [], [], [], [], []) for id_, subject in subjects.items()
    }
    for field, (table, columns) in _TABLES.items():
        query = f"SELECT commit_id, {', '.join(columns)} FROM ingest.{table} {_OF_COMMITS}"
        for row in tx.rows(f"{query} ORDER BY commit_id, position", ids=id_array(subjects)):
            getattr(messages[row[0]], field).append(row[1:])
    return messages

"""What one commit pins, as a part of the question about that commit."""

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.jobs.dependencies.readers import reader_of
from worker.jobs.dependencies.rolls import RollsKind, RollsState
from worker.jobs.question import Need
from worker.query.commits import Pin
from worker.questions import resolve
from worker.text import command_line

_READER = "SELECT ingest.reader_at(%(id)s, %(sha)s)"
_NOTICE = "SELECT ingest.pins_at(%(id)s, %(sha)s) ->> 'notice'"
_ROWS = "FROM ingest.pin_rows(%(id)s, %(sha)s)"
_PINS = f"SELECT path, url, revision, sha, source, problem, is_file {_ROWS}"
_IS_UNRESOLVED = f"""
SELECT true {_ROWS} WHERE sha IS NULL AND revision IS NOT NULL AND url IS NOT NULL AND NOT is_branch
"""


def needs(tx: Transaction, repository: str, sha: str) -> list[Need]:
    id_, url = resolve.stored_repository(tx, repository)
    is_read = tx.value(_READER, id=id_, sha=sha) == reader_of(tx, id_).name
    if is_read and not tx.value(_IS_UNRESOLVED, id=id_, sha=sha):
        return []
    fields = {"stage": "store", "progress": RollsState(spans=[], commit=sha)}
    return [Need(RollsKind.name, url, sha, fields)]


def read(tx: Transaction, repository: str, sha: str) -> tuple[list[Pin], str | None]:
    """With any notice that none were found, or that some files are not read."""
    id_, url = resolve.stored_repository(tx, repository)
    if tx.value(_READER, id=id_, sha=sha) is None:
        command = command_line("show", f"{url}/+/{sha}", "--deps")
        raise NotStoredError(f"The pins of {sha} have not been read. To fetch them: {command}")
    pins = [Pin(*row) for row in tx.rows(_PINS, id=id_, sha=sha)]
    return pins, tx.value(_NOTICE, id=id_, sha=sha)

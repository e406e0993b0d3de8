"""Commits and their files as rows of binary COPY.

They are most of what a crawl writes, and psycopg is slow to adapt them field by field.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from worker.db.connection import Transaction
from worker.records import Commit, FileChange, Person

# Some of a commit's files: its row ID, the first one's position, and the files.
FileRun = tuple[int, int, Sequence[FileChange]]

_COMMITS = """
ingest.commits (
    id, files_known, times_exact, sha, tree, parents, subject, message,
    author_name, author_email, authored_at, author_utc_offset,
    committer_name, committer_email, committed_at, committer_utc_offset, patch)
"""
_FILES = """
ingest.file_changes (
    commit_id, position, path_id, change, old_mode, new_mode, similarity, old_id, new_id,
    source_path, lines_added, lines_deleted)
"""

# A row is its number of fields, and then each field's length and bytes.
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_NULL = b"\xff" * 4
_NO_COUNTS = _NULL * 2
_length = struct.Struct(">i").pack
_smallint = struct.Struct(">ih").pack
_integer = struct.Struct(">ii").pack
_two_integers = struct.Struct(">4i").pack
_bigint = struct.Struct(">iq").pack
_commit_start = struct.Struct(">hiqi?i?i40si40s").pack
_file_start = struct.Struct(">hiqiiiq").pack
_modified_file = struct.Struct(">hiqiiiqi6siiiiii20si20si").pack
_array_start = struct.Struct(">6i").pack

_TEXT_OID = 25
_YEAR_2000 = 946_684_800  # Postgres counts microseconds from then
_SHA_LENGTH, _BLOB_LENGTH = _length(40), _length(20)


def copy_commits(tx: Transaction, commits: Mapping[int, Commit]) -> None:
    """In the order of their SHAs, since overlapping writers in different orders would deadlock."""
    rows = {commit.sha: _commit(id_, commit) for id_, commit in commits.items()}
    _copy(tx, _COMMITS, [rows[sha] for sha in sorted(rows)])


def copy_files(tx: Transaction, runs: Iterable[FileRun], path_ids: Mapping[str, int]) -> None:
    rows: list[bytes] = []
    for id_, start, files in runs:
        for position, file in enumerate(files, start):
            path_id, old, new = path_ids[file.path], file.old_id, file.new_id
            if file.change == "modify" and old and new and file.old_mode and file.new_mode:
                # Most rows, in one call. A length of -1 is a NULL.
                row = _modified_file(
                    12, 8, id_, 4, position, 8, path_id, 6, b"modify",
                    4, file.old_mode, 4, file.new_mode, -1, 20, old, 20, new, -1,
                )  # fmt: skip
            else:
                row = _file_start(12, 8, id_, 4, position, 8, path_id) + _file_rest(file)
            added, deleted = file.lines_added, file.lines_deleted
            rows += row, _NO_COUNTS if added is None else _two_integers(4, added, 4, deleted)
    _copy(tx, _FILES, rows)


def _copy(tx: Transaction, columns: str, rows: list[bytes]) -> None:
    if rows:
        statement = f"COPY {columns} FROM STDIN (FORMAT binary)".encode()
        with tx.driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(b"".join([_HEADER, *rows, _TRAILER]))


def _commit(id_: int, commit: Commit) -> bytes:
    sha, tree, has_files = commit.sha.encode(), commit.tree.encode(), commit.files is not None
    count = len(commit.parents)
    return b"".join(
        (
            _commit_start(17, 8, id_, 1, has_files, 1, commit.times_exact, 40, sha, 40, tree),
            _array_start(20 + 44 * count, 1, 0, _TEXT_OID, count, 1),
            *[_SHA_LENGTH + parent.encode() for parent in commit.parents],
            _text(commit.parsed.subject),
            _text(commit.message),
            _person(commit.author),
            _person(commit.committer),
            _text("stored") if commit.counted else _NULL,
        )
    )


def _person(person: Person | None) -> bytes:
    if person is None:
        return _NULL * 4
    time = _NULL if person.time is None else _bigint(8, (person.time - _YEAR_2000) * 1_000_000)
    offset = _NULL if person.offset is None else _smallint(2, person.offset)
    return _text(person.name) + _text(person.email) + time + offset


def _file_rest(file: FileChange) -> bytes:
    return (
        _change(file.change, file.old_mode, file.new_mode, file.similarity)
        + (_NULL if file.old_id is None else _BLOB_LENGTH + file.old_id)
        + (_NULL if file.new_id is None else _BLOB_LENGTH + file.new_id)
        + (_NULL if file.source_path is None else _text(file.source_path))
    )


@lru_cache(maxsize=1024)
def _change(change: str, *numbers: int | None) -> bytes:
    return _text(change) + b"".join(_NULL if n is None else _integer(4, n) for n in numbers)


def _text(text: str) -> bytes:
    data = text.encode()
    return _length(len(data)) + data

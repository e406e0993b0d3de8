"""The content store: patches and files, kept so that none is fetched twice.

`jobs/content.py` has the needs that fill it. What any repository has brought serves them all.
"""

import hashlib
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Literal, TypeVar

import zstandard
from msgspec import Struct

from worker.db.connection import Transaction, as_array
from worker.formats.patches import FileDiff, diffs, text_lines

# Only a refusal may pass. "absent" is the answer for a path that the commit does not have.
Problem = Literal["absent", "binary", "too large", "refused"]

_KEYS = "key = ANY (%(keys)s::text[])"
_BEST = "ORDER BY key, problem IS NOT DISTINCT FROM 'refused', fetched_at DESC"
_STATES = f"""
SELECT DISTINCT ON (key) key, CASE WHEN problem = 'refused' THEN fetched_at END
FROM ingest.contents WHERE {_KEYS} {_BEST}
"""
_READ = f"""
SELECT DISTINCT ON (key) key, blob, problem, coalesce(body, (
    SELECT b.body FROM ingest.contents b
    WHERE b.key = 'blob ' || c.blob AND b.repository_id = c.repository_id))
FROM ingest.contents c WHERE {_KEYS} {_BEST}
"""
_WRITE = """
INSERT INTO ingest.contents AS c (key, repository_id, blob, body, problem)
VALUES (%(key)s, %(repository)s, %(blob)s, %(body)s, %(problem)s)
ON CONFLICT (key, repository_id) DO UPDATE
SET blob = excluded.blob, body = excluded.body, problem = excluded.problem, fetched_at = now()
WHERE c.problem = 'refused'
"""


class Patch(Struct, frozen=True, tag="patch"):
    """A commit's changes; for a merge, against its first parent."""

    commit: str

    @property
    def key(self) -> str:
        return f"patch {self.commit}"


class File(Struct, frozen=True, tag="file", omit_defaults=True):
    """A file in a commit, since Gitiles gives none by its ID alone. With `blob`, its whole ID,
    one request serves every commit that has that version."""

    commit: str
    path: str
    blob: str | None = None

    @property
    def key(self) -> str:
        if self.blob:
            return f"blob {self.blob}"
        return f"file {self.commit} {_digest(self.path)}"


class Entry(Struct, frozen=True, tag="entry"):
    """Only the ID of a file or a folder in a commit."""

    commit: str
    path: str

    @property
    def key(self) -> str:
        return f"entry {self.commit} {_digest(self.path)}"


def _digest(path: str) -> str:
    """A path may be too long for an index."""
    return hashlib.sha1(path.encode()).hexdigest()


Wanted = Patch | File | Entry
W = TypeVar("W", bound=Wanted)


class Content(Struct):
    packed: bytes | None = None  # None for an entry, and if there is a problem
    problem: Problem | None = None
    blob: str | None = None  # a file's ID, if that is known

    @classmethod
    def of(cls, data: bytes, blob: str | None = None) -> "Content":
        return cls(zstandard.compress(data), None, blob)

    @property
    def data(self) -> bytes:
        return zstandard.decompress(self.packed) if self.packed else b""

    def lines(self) -> list[str]:
        """Of a file."""
        return text_lines(self.data)

    def diffs(self) -> list[FileDiff]:
        """Of a patch."""
        return diffs(self.data)


def read(tx: Transaction, wanted: Collection[W]) -> dict[W, Content]:
    """Leaves out what has not been asked for yet."""
    rows = tx.rows(_READ, keys=as_array({one.key for one in wanted})) if wanted else ()
    found = {key: Content(body, problem, blob) for key, blob, problem, body in rows}
    return {one: found[one.key] for one in wanted if one.key in found}


def lacking(tx: Transaction, wanted: Iterable[Wanted]) -> dict[Wanted, datetime | None]:
    """Each key that is not stored once, in order, with when it was last refused, if it was."""
    by_key = {one.key: one for one in wanted}
    refused = dict(tx.rows(_STATES, keys=as_array(by_key)) if by_key else ())
    return {one: refused.get(key) for key, one in by_key.items() if refused.get(key, True)}


def write(tx: Transaction, repository_id: int, found: Iterable[tuple[Wanted, Content]]) -> None:
    rows = {}
    for one, content in found:
        rows[one.key] = content
        if isinstance(one, File) and content.blob and not one.blob:
            rows[one.key] = Content(None, content.problem, content.blob)
            rows[f"blob {content.blob}"] = content
    for key, row in sorted(rows.items()):  # in one order, against deadlocks
        fields = {"blob": row.blob, "body": row.packed, "problem": row.problem}
        tx.run(_WRITE, key=key, repository=repository_id, **fields)

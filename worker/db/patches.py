"""Writes what only a patch shows: line counts, and a merge's changes."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import astuple

from worker.db.connection import Transaction, as_array, as_json, id_array
from worker.db.feed import News
from worker.records import Commit, PatchedFile

_MERGE_COLUMNS = {
    "commit_id": "int8",
    "position": "int4",
    "change": "text",
    "path": "text",
    "source_path": "text",
    "lines_added": "int4",
    "lines_deleted": "int4",
}

_REFUSE = """
UPDATE ingest.commits SET patch = 'refused',
    patch_refusals = least(coalesce(patch_refusals, 0) + 1, 99),
    patch_due_at = coalesce(now() + make_interval(
        secs => %(delay)s::float8 * 2 ^ least(coalesce(patch_refusals, 0), 11)), 'infinity')
WHERE sha = %(sha)s AND patch IS DISTINCT FROM 'stored'
"""
_REFUSED = """
SELECT count(*) FROM ingest.commits WHERE patch = 'refused' AND ingest.holds(%(repository)s, id)
"""
_WITH_DUE = """
SELECT DISTINCT repository_id FROM ingest.commits JOIN ingest.repository_commits ON commit_id = id
WHERE patch = 'refused' AND (patch_due_at > now()) IS NOT TRUE
"""
_MARK = """
UPDATE ingest.commits SET patch = 'stored'
WHERE sha = %(sha)s AND patch IS DISTINCT FROM 'stored'
RETURNING id, cardinality(parents) > 1
"""

_MARK_ALL = "UPDATE ingest.commits SET patch = 'stored' WHERE id = ANY (%(ids)s::bigint[])"
_LACKING = """
SELECT sha FROM unnest(%(shas)s::text[]) wanted (sha)
WHERE (SELECT patch IS DISTINCT FROM 'stored' FROM ingest.commits WHERE sha = wanted.sha)
"""

_FILES = """
SELECT position, change::text, path, source_path
FROM ingest.file_changes f JOIN ingest.paths p ON p.id = f.path_id
WHERE commit_id = %(id)s ORDER BY position
"""

_SET_COUNTS = """
UPDATE ingest.file_changes f SET lines_added = new.added, lines_deleted = new.deleted
FROM json_to_recordset(%(counts)s) AS new (commit_id bigint, position int, added int, deleted int)
WHERE f.commit_id = new.commit_id AND f.position = new.position
"""

# A merge has no list of files, but its tree shows whether an empty patch can be the whole of it.
_PATHS = """
SELECT CASE WHEN cardinality(parents) > 1
    THEN (SELECT count(*) FROM ingest.commits WHERE sha = c.parents[1] AND tree <> c.tree)
    ELSE (SELECT count(*) + count(*) FILTER (WHERE change = 'rename')
          FROM ingest.file_changes WHERE commit_id = c.id) END
FROM ingest.commits c WHERE sha = %(sha)s
"""
_AWAITED = f"{_PATHS} AND patch IS DISTINCT FROM 'stored'"


def awaited_paths(tx: Transaction, sha: str) -> int | None:
    """How many paths the commit is known to change, or None if it needs no patch."""
    number: int | None = tx.value(_AWAITED, sha=sha)
    return number


def known_paths(tx: Transaction, sha: str) -> int:
    """How many paths a whole patch of the commit names, at the least."""
    return int(tx.value(_PATHS, sha=sha) or 0)


def lacking(tx: Transaction, shas: Collection[str]) -> list[str]:
    """Those of these stored commits that have no line counts."""
    return tx.column(_LACKING, shas=as_array(shas))


def count_paths(files: Sequence[PatchedFile]) -> int:
    """A rename counts twice, so that it makes no difference whether a host detects it."""
    return sum(1 + (file.change == "rename") for file in files)


def record(tx: Transaction, sha: str, files: Sequence[PatchedFile], news: News) -> None:
    for id_, is_merge in tx.rows(_MARK, sha=sha):
        if is_merge:
            _copy_merge_changes(tx, {id_: files})
        else:
            _set_counts(tx, id_, files)
        if files:
            news.changed.add(id_)


def record_counted(tx: Transaction, commits: Mapping[int, Commit], *, are_new: bool) -> None:
    """For commits that have come with their counts, which are written with their files."""
    if commits and not are_new:
        tx.run(_MARK_ALL, ids=id_array(commits))
    if merges := {id_: c.merge_changes for id_, c in commits.items() if c.merge_changes}:
        _copy_merge_changes(tx, merges)


def record_refusal(tx: Transaction, sha: str, delay: float | None) -> None:
    """It is due again after `delay` seconds, doubled with each refusal; with None, never."""
    tx.run(_REFUSE, sha=sha, delay=delay)


def count_refused(tx: Transaction, repository_id: int | None) -> int:
    return int(tx.value(_REFUSED, repository=repository_id))


def repositories_with_due_patches(tx: Transaction) -> set[int]:
    return set(tx.column(_WITH_DUE))


def _copy_merge_changes(tx: Transaction, merges: Mapping[int, Sequence[PatchedFile]]) -> None:
    rows = (
        (id_, position, *astuple(file))
        for id_, files in merges.items()
        for position, file in enumerate(files)
    )
    tx.copy("merge_changes", _MERGE_COLUMNS, rows)


def _set_counts(tx: Transaction, id_: int, files: Sequence[PatchedFile]) -> None:
    # Two paths can look alike, and then only their order tells them apart.
    positions: defaultdict[tuple[object, ...], deque[int]] = defaultdict(deque)
    for position, *key in tx.rows(_FILES, id=id_):
        positions[tuple(key)].append(position)
    counts = [
        {
            "commit_id": id_,
            "position": alike.popleft(),
            "added": file.lines_added,
            "deleted": file.lines_deleted,
        }
        for file in files
        if (alike := positions[file.change, file.path, file.source_path])
    ]
    tx.run(_SET_COUNTS, counts=as_json(counts))

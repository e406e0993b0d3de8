"""Pin files, trees and sets of pins, and what became of following them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from worker.db.connection import Transaction, as_array, as_json
from worker.db.feed import News
from worker.formats.pins import Change, Layout, Learnt, PinFile, PinSet, Reader, Version
from worker.formats.pins.layouts import Watch

_COMMITS = """
SELECT sha, parents[1], files_known FROM ingest.commits WHERE sha = ANY (%(shas)s::text[])
"""
# OFFSET 0 keeps to each commit's own changes, where a join would start from the paths.
_CHANGES = """
SELECT c.sha, f.change::text, p.path, coalesce(f.source_path, p.path),
       f.old_mode, encode(f.old_id, 'hex'), f.new_mode, encode(f.new_id, 'hex')
FROM ingest.commits c,
    LATERAL (SELECT * FROM ingest.file_changes WHERE commit_id = c.id OFFSET 0) f,
    LATERAL (SELECT path FROM ingest.paths WHERE id = f.path_id OFFSET 0) p
WHERE c.sha = ANY (%(shas)s::text[]) AND (
    57344 IN (f.old_mode, f.new_mode) OR p.path ~ %(pattern)s OR f.source_path ~ %(pattern)s)
"""
_LEARNT = """
SELECT r.url, p.learnt FROM ingest.repositories r
LEFT JOIN ingest.pin_readers p ON p.repository_id = r.id WHERE r.id = %(repository)s
"""
_READER = "SELECT name, watched FROM ingest.pin_readers WHERE repository_id = %(repository)s"
_SET_READER = """
INSERT INTO ingest.pin_readers VALUES (%(repository)s, %(name)s, %(watched)s, %(learnt)s)
ON CONFLICT (repository_id) DO UPDATE
SET name = excluded.name, watched = excluded.watched, learnt = excluded.learnt
"""
_OF_THESE = "repository_id = %(repository)s AND sha = ANY (%(shas)s::text[])"
_READ = f"""
SELECT sha, compared_by = reader FROM ingest.commit_pins WHERE {_OF_THESE} AND reader = %(reader)s
"""
_TREES = f"""
SELECT sha, layout FROM ingest.pin_trees WHERE {_OF_THESE} AND layout -> 'watch' = %(watch)s::jsonb
"""
_LAYOUT = f"""
SELECT layout FROM ingest.pin_sets WHERE repository_id = %(repository)s
  AND digest = (SELECT digest FROM ingest.commit_pins WHERE {_OF_THESE})
"""
_HAS_BEGUN = "SELECT true FROM ingest.commit_pins WHERE repository_id = %(repository)s LIMIT 1"
_LISTED = """
SELECT DISTINCT layout -> 'whole' = 'true' AND layout -> 'folders' <> '[]', layout -> 'listed'
FROM ingest.pin_trees WHERE repository_id = %(repository)s
"""
_ADD_TREE = """
INSERT INTO ingest.pin_trees AS t VALUES (%(repository)s, %(sha)s, %(layout)s)
ON CONFLICT (repository_id, sha) DO UPDATE SET layout = excluded.layout
WHERE t.layout -> 'watch' <> excluded.layout -> 'watch' OR t.layout -> 'whole' = 'false' AND (
    excluded.layout -> 'whole' = 'true'
    OR NOT t.layout -> 'listed' @> (excluded.layout -> 'listed'))
"""
_FILE = """
SELECT content::text FROM ingest.pin_files WHERE blob = %(blob)s AND syntax = %(syntax)s LIMIT 1
"""
_ADD_FILE = """
INSERT INTO ingest.pin_files (repository_id, blob, syntax, content)
VALUES (%(repository)s, %(blob)s, %(syntax)s, %(content)s) ON CONFLICT DO NOTHING
"""
_HAS_SET = """
SELECT true FROM ingest.pin_sets WHERE repository_id = %(repository)s AND digest = %(digest)s
"""
_ADD_SET = """
INSERT INTO ingest.pin_sets VALUES (%(repository)s, %(digest)s, %(layout)s, %(content)s)
ON CONFLICT DO NOTHING
"""
_ASSIGN = """
INSERT INTO ingest.commit_pins AS p (repository_id, sha, digest, reader)
SELECT %(repository)s, unnest(%(shas)s::text[]), %(digest)s, %(reader)s
ON CONFLICT (repository_id, sha) DO UPDATE
SET digest = excluded.digest, reader = excluded.reader, opened = false
WHERE p.reader <> excluded.reader
"""
_MARK_OPENED = f"UPDATE ingest.commit_pins SET opened = true WHERE {_OF_THESE}"
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('pins'), %(repository)s)"
_COMPARE = "SELECT ingest.compare_pins(%(repository)s, %(shas)s::text[], %(reader)s)"
_PINNED = "SELECT ingest.pinned(%(repository)s, %(revision)s)"
_ADD_PINNED = """
INSERT INTO ingest.pinned_revisions VALUES (%(repository)s, ingest.pin_key(%(revision)s), %(sha)s)
ON CONFLICT (repository_id, key) DO UPDATE SET sha = excluded.sha
"""
_SET_URLS = """
INSERT INTO ingest.dependency_urls
SELECT %(repository)s, ingest.pin_key(url), followed, problem
FROM json_to_recordset(%(urls)s) AS new (url text, followed text, problem text) ORDER BY 2
ON CONFLICT (repository_id, key) DO UPDATE
SET followed = excluded.followed, problem = excluded.problem, seen_at = now()
"""
_PROBLEM_KEY = "ingest.pin_key(VARIADIC %(parts)s::text[])"
_CLEAR_PROBLEM = f"""
DELETE FROM ingest.dependency_problems WHERE repository_id = %(parent)s AND key = {_PROBLEM_KEY}
"""
_SET_PROBLEM = f"""
INSERT INTO ingest.dependency_problems VALUES (%(parent)s, {_PROBLEM_KEY}, %(problem)s)
ON CONFLICT (repository_id, key) DO UPDATE SET problem = excluded.problem, seen_at = now()
"""
_RECENT_PROBLEM = """
SELECT true FROM ingest.dependency_problem(%(parent)s, VARIADIC %(parts)s::text[])
WHERE seen_at > now() - interval '1 day'
"""


class Step(NamedTuple):
    """A commit against its first parent. The changes are None where they are not known."""

    parent: str | None
    changes: list[Change] | None


def steps(tx: Transaction, shas: Collection[str], watch: Watch) -> dict[str, Step]:
    """Of those that are stored, with only the changes that may bear on pins."""
    changes: defaultdict[str, list[Change]] = defaultdict(list)
    pattern = f"^(?:{watch.read}|{watch.named})$"
    for sha, kind, path, source, *sides in tx.rows(_CHANGES, shas=as_array(shas), pattern=pattern):
        old_mode, old_id, new_mode, new_id = sides
        old = None if kind in ("add", "copy") else (old_mode, old_id)
        new = None if kind == "delete" else (new_mode, new_id)
        if kind == "rename":
            changes[sha] += [Change(source, old, None), Change(path, None, new)]
        else:
            changes[sha].append(Change(path, old, new))
    return {
        sha: Step(parent, changes[sha] if files_known else None)
        for sha, parent, files_known in tx.rows(_COMMITS, shas=as_array(shas))
    }


def learnt(tx: Transaction, repository_id: int) -> tuple[str, Learnt]:
    """With the repository's URL."""
    ((url, found),) = tx.rows(_LEARNT, repository=repository_id)
    return url, msgspec.convert(found or {}, Learnt)


class Files:
    """The stored versions, of any repository. Each is read when it is first wanted."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._read: dict[Version, PinFile | None] = {}

    def get(self, version: Version) -> PinFile | None:
        if version not in self._read:
            content = self._tx.value(_FILE, **version._asdict())
            self._read[version] = content and msgspec.json.decode(content, type=PinFile)
        return self._read[version]


class Pins:
    """Those of one repository."""

    def __init__(self, tx: Transaction, repository_id: int) -> None:
        self._tx = tx
        self._own = {"repository": repository_id}
        self._has_turn = False

    def last_reader(self) -> tuple[str, str] | None:
        """Its name, and the pattern of the paths that it reads."""
        return next(iter(self._tx.rows(_READER, **self._own)), None)

    def set_reader(self, reader: Reader) -> None:
        """Take the turn before working it out, or what another job has learnt may be lost."""
        given = {"name": reader.name, "watched": reader.watch.read}
        self._tx.run(_SET_READER, **self._own, **given, learnt=as_json(reader.learnt))

    def read(self, shas: Collection[str], reader: Reader) -> dict[str, bool]:
        """Those whose pins that reader has stored, and whether it has stored their moves."""
        return dict(self._tx.rows(_READ, **self._own, shas=as_array(shas), reader=reader.name))

    def layout(self, sha: str) -> Layout:
        return msgspec.convert(self._tx.value(_LAYOUT, **self._own, shas=as_array([sha])), Layout)

    def trees(self, shas: Collection[str], watch: Watch) -> dict[str, Layout]:
        rows = self._tx.rows(_TREES, **self._own, shas=as_array(shas), watch=as_json(watch))
        return {sha: msgspec.convert(layout, Layout) for sha, layout in rows}

    def has_begun(self) -> bool:
        return bool(self._tx.value(_HAS_BEGUN, **self._own))

    def listed_so_far(self) -> tuple[bool, set[str]]:
        """Whether some commit took a listing of its whole tree, and the folders that any took."""
        rows = self._tx.rows(_LISTED, **self._own)
        return any(whole for whole, _ in rows), {name for _, listed in rows for name in listed}

    def add_tree(self, sha: str, layout: Layout) -> None:
        self._tx.run(_ADD_TREE, **self._own, sha=sha, layout=as_json(layout))

    def add_file(self, version: Version, file: PinFile) -> None:
        self._tx.run(_ADD_FILE, **self._own, **version._asdict(), content=as_json(file))

    def has_set(self, digest: bytes) -> bool:
        return bool(self._tx.value(_HAS_SET, **self._own, digest=digest))

    def add_set(self, digest: bytes, layout: Layout, pins: PinSet) -> None:
        given = {"digest": digest, "layout": as_json(layout), "content": as_json(pins)}
        self.take_turn()
        self._tx.run(_ADD_SET, **self._own, **given)

    def assign(self, shas: Collection[str], digest: bytes, reader: Reader) -> None:
        given = {"shas": as_array(sorted(shas)), "digest": digest, "reader": reader.name}
        self.take_turn()
        self._tx.run(_ASSIGN, **self._own, **given)

    def compare(self, shas: Collection[str], reader: Reader, news: News) -> None:
        given = {"shas": as_array(shas), "reader": reader.name}
        self.take_turn()
        news.changed.update(self._tx.column(_COMPARE, **self._own, **given))

    def mark_opened(self, shas: Collection[str]) -> None:
        self.take_turn()
        self._tx.run(_MARK_OPENED, **self._own, shas=as_array(shas))

    def pinned(self, revision: str) -> str | None:
        sha: str | None = self._tx.value(_PINNED, **self._own, revision=revision)
        return sha

    def add_pinned(self, revision: str, sha: str | None) -> None:
        """None says that it is a branch's name."""
        self._tx.run(_ADD_PINNED, **self._own, revision=revision, sha=sha)

    def set_urls(self, urls: list[dict[str, str]]) -> None:
        """Each has its `url`, and either `followed` or a `problem`."""
        if urls:
            self.take_turn()
            self._tx.run(_SET_URLS, **self._own, urls=as_json(urls))

    def take_turn(self) -> None:
        """Jobs for overlapping ranges write the same rows in other orders, and would deadlock."""
        if not self._has_turn:
            self._tx.run(_TAKE_TURN, **self._own)
            self._has_turn = True


def digest_of(layout: Layout, reader: Reader) -> bytes:
    return hashlib.sha256(msgspec.json.encode((layout, reader.name), order="sorted")).digest()


def set_problem(tx: Transaction, parent: int, parts: list[str], problem: str | None) -> None:
    """`parts` are a pin's URL, and one revision or the two ends of a range."""
    tx.run(_SET_PROBLEM if problem else _CLEAR_PROBLEM, parent=parent, parts=parts, problem=problem)


def has_recent_problem(tx: Transaction, parent: int, parts: list[str]) -> bool:
    return bool(tx.value(_RECENT_PROBLEM, parent=parent, parts=parts))

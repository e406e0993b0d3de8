"""A repository's stored history, as `tracing` reads it. It notes what it was asked for."""

from collections.abc import Sequence
from typing import Any

from worker.db import contents
from worker.db.connection import Transaction, as_json
from worker.db.contents import Content, File, Wanted
from worker.errors import NotStoredError
from worker.formats import diffs
from worker.query.reading import attempt
from worker.questions.affected.tracing import Commit, Version, line_of_versions

_COMMIT = """
SELECT sha, subject, coalesce(extract(epoch FROM committed_at), 0)::bigint, parents[1]
FROM ingest.commits WHERE sha = %(sha)s
"""
_HISTORY = "SELECT * FROM ingest.history(%(id)s, %(tip)s, %(whole)s)"
_FORMER = """
SELECT f.source_path, encode(f.old_id, 'hex') FROM ingest.file_changes f
WHERE f.commit_id = (SELECT id FROM ingest.commits WHERE sha = %(sha)s)
  AND (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id) = %(path)s
"""
# Only of regular files, whose modes are 100644 and 100755.
# Each OFFSET 0 starts from the file's few changes, where a join might start from the history.
_VERSIONS = """
SELECT c.sha, c.subject, coalesce(extract(epoch FROM c.committed_at), 0)::bigint, c.parents[1],
       encode(f.new_id, 'hex'), encode(f.old_id, 'hex'), f.source_path
FROM ingest.paths p,
    LATERAL (SELECT * FROM ingest.file_changes f WHERE f.path_id = p.id OFFSET 0) f,
    LATERAL (SELECT * FROM ingest.standing(%(id)s, %(floor)s, %(rest)s::jsonb, f.commit_id)
             OFFSET 0) s,
    LATERAL (SELECT * FROM ingest.commits c WHERE c.id = f.commit_id OFFSET 0) c
WHERE p.path = %(path)s AND f.new_mode IN (33188, 33261)
ORDER BY s.clock DESC, s.place DESC
"""


class StoredHistory:
    def __init__(self, tx: Transaction, repository_id: int) -> None:
        self._tx, self._id = tx, repository_id
        self.asked: dict[Wanted, Content | None] = {}
        self._patches: dict[str, diffs.Patch] = {}
        self._walks: dict[str, dict[str, Any]] = {}

    def commit(self, sha: str) -> Commit:
        return Commit(*self._tx.rows(_COMMIT, sha=sha)[0])

    def is_whole(self, sha: str) -> bool:
        try:
            with attempt(self._tx):
                return bool(self._tx.rows(_HISTORY, id=self._id, tip=sha, whole=True))
        except NotStoredError:
            return False

    def is_waiting(self) -> bool:
        return None in self.asked.values()

    def unread(self) -> int:
        return sum(not found or found.problem == "refused" for found in self.asked.values())

    def before(self, commit: Commit, path: str) -> Sequence[Version]:
        former, blob = next(iter(self._tx.rows(_FORMER, sha=commit.sha, path=path)), (None, None))
        versions: list[Version] = []
        tip, name = commit.parent, former or path
        while tip and name:
            rows, here, name = self._tx.rows(_VERSIONS, **self._walk(tip), path=name), name, ""
            for *about, new, old, source in rows:
                versions.append(Version(Commit(*about), here, new, old))
                if source:
                    tip, name = versions[-1].commit.parent, source
                    break
        return line_of_versions(versions, blob)

    def lines(self, version: Version) -> list[str] | None:
        found = self._read(File(version.commit.sha, version.path, version.blob))
        return found.lines() if found else None

    def patch(self, commit: Commit) -> diffs.Patch | None:
        if commit.sha not in self._patches and (found := self._read(contents.Patch(commit.sha))):
            self._patches[commit.sha] = diffs.edits(found.diffs())
        return self._patches.get(commit.sha)

    def _read(self, one: Wanted) -> Content | None:
        if one not in self.asked:
            self.asked[one] = contents.read(self._tx, [one]).get(one)
        found = self.asked[one]
        return found if found and not found.problem else None

    def _walk(self, tip: str) -> dict[str, Any]:
        if tip not in self._walks:
            ((floor, rest),) = self._tx.rows(_HISTORY, id=self._id, tip=tip, whole=False)
            self._walks[tip] = {"id": self._id, "floor": floor, "rest": as_json(rest or {})}
        return self._walks[tip]

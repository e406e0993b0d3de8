"""The merges of a range that change a path themselves: their version of it is no parent's."""

from collections.abc import Iterator, Sequence

from worker.db import contents
from worker.db.connection import Transaction
from worker.db.contents import Entry, Patch
from worker.jobs import content
from worker.jobs.question import Need

# One with a parent's whole tree has that parent's version of everything.
_MERGES = """
SELECT c.id, c.sha, c.parents, c.patch IS NOT DISTINCT FROM 'stored', ARRAY(
    SELECT DISTINCT wanted.path FROM ingest.merge_changes f,
        unnest(ARRAY[f.path, f.source_path]) name, LATERAL (
            SELECT folder FROM unnest(%(folders)s::text[]) folder
            WHERE name || '/' ^@ (folder || '/')
            UNION ALL SELECT name WHERE name = ANY (%(files)s::text[])) wanted (path)
    WHERE f.commit_id = c.id ORDER BY 1)
FROM unnest((%(walks)s::jsonb ->> 'added')::bigint[]) member (id),
    LATERAL (SELECT * FROM ingest.commits c WHERE c.id = member.id OFFSET 0) c
WHERE cardinality(c.parents) > 1
  AND NOT EXISTS (SELECT FROM ingest.commits p WHERE p.sha = ANY (c.parents) AND p.tree = c.tree)
"""


class Merges:
    """A merge's patch shows what differs from its first parent. Then IDs tell of the others."""

    def __init__(self, tx: Transaction, walks: str, paths: Sequence[str]) -> None:
        """`paths` and `walks` are as for ingest.log."""
        self._tx = tx
        files = [path[1:] for path in paths if path.startswith("/")]
        folders = [path for path in paths if not path.startswith("/")]
        rows = tx.rows(_MERGES, walks=walks, folders=folders, files=files)
        patches = contents.read(tx, [Patch(sha) for _, sha, _, known, _ in rows if not known])
        self._patches: list[Patch] = []
        self._entries: dict[int, list[list[Entry]]] = {}  # for each path: its own, and the parents'
        for id_, sha, parents, known, touched in rows:
            if known:
                self._entries[id_] = [
                    [Entry(c, path) for c in (sha, *parents[1:])] for path in touched
                ]
            elif Patch(sha) in patches and patches[Patch(sha)].problem == "too large":
                every = (*folders, *files)
                self._entries[id_] = [[Entry(c, path) for c in (sha, *parents)] for path in every]
            else:
                self._patches.append(Patch(sha))

    def needs(self, url: str) -> Iterator[list[Need]]:
        for wanted in (self._patches, self._wanted()):
            yield content.needs(self._tx, url, wanted, optional=False)

    def listed(self) -> tuple[list[int], int]:
        """The row IDs of those that change a path, and of how many more that is not known."""
        found = contents.read(self._tx, self._wanted())
        ids = {entry: one.blob for entry, one in found.items() if one.problem != "refused"}
        listed, unknown = [], len(self._patches)
        for id_, paths in self._entries.items():
            known = [[ids[e] for e in entries] for entries in paths if set(entries) <= ids.keys()]
            if any(own not in others for own, *others in known):
                listed.append(id_)
            else:
                unknown += len(known) < len(paths)
        return listed, unknown

    def _wanted(self) -> list[Entry]:
        return [entry for paths in self._entries.values() for entries in paths for entry in entries]

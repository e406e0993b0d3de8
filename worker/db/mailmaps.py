"""Stored mailmaps, and what stored history says of a repository's."""

from collections.abc import Iterable
from typing import NamedTuple

from worker.db.connection import Transaction, as_json
from worker.records import MailmapEntry

PATH = ".mailmap"

_CLEAR = """
DELETE FROM ingest.mailmap_entries
WHERE repository_id = %(repository)s OR repository_id IS NULL AND %(repository)s::int IS NULL
"""

# Lines for one person become one entry, so that a look-up costs the same however many there are.
# As in Git, the last line with an old name decides alone; of those without, the last name and the
# last address count. Git ignores the case of A to Z alone, as the C collation does.
_INSERT = """
INSERT INTO ingest.mailmap_entries (repository_id, old_email, old_name, name, email)
SELECT %(repository)s, old_email, old_name,
       (array_agg(name ORDER BY n DESC) FILTER (WHERE coalesce(old_name, name) IS NOT NULL))[1],
       (array_agg(email ORDER BY n DESC) FILTER (WHERE coalesce(old_name, email) IS NOT NULL))[1]
FROM (SELECT lower((line ->> 0) COLLATE "C"), lower((line ->> 1) COLLATE "C"),
             line ->> 2, line ->> 3, n
      FROM json_array_elements(%(lines)s) WITH ORDINALITY AS lines (line, n)
) lines (old_email, old_name, name, email, n) GROUP BY old_email, old_name
"""

# Of two writers at once, neither would clear the other's rows.
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('mailmap'), coalesce(%(repository)s::int, 0))"

_SOURCE = "SELECT tip, blob_id, problem FROM ingest.mailmaps WHERE repository_id = %(repository)s"
_SET_SOURCE = """
INSERT INTO ingest.mailmaps VALUES (%(repository)s, %(tip)s, %(blob_id)s, %(problem)s)
ON CONFLICT (repository_id) DO UPDATE
SET tip = excluded.tip, blob_id = excluded.blob_id, problem = excluded.problem
"""

# The mainline is the default branch's history, if that is whole. OFFSET 0 starts from the few
# commits that may have added the file, where a join might start from all of the mainline.
_NEVER_HAD_ONE = f"""
SELECT EXISTS (SELECT FROM ingest.commits c, ingest.landing(%(repository)s, c.id)
               WHERE c.sha = %(tip)s)
   AND NOT EXISTS (
    SELECT FROM (
        SELECT commit_id FROM ingest.file_changes
        WHERE path_id = ANY (ARRAY(SELECT id FROM ingest.paths WHERE path = '{PATH}'))
        UNION ALL SELECT commit_id FROM ingest.merge_changes WHERE path = '{PATH}'
        UNION ALL SELECT id FROM ingest.commits WHERE NOT files_known AND cardinality(parents) < 2
    ) suspect, LATERAL (SELECT FROM ingest.landing(%(repository)s, commit_id) OFFSET 0) landed)
"""

# Down from the tip, to the first commit that settles it or that lists no changes, as a merge.
# A change of type is a delete and an add, of which max() takes the add.
_LAST_CHANGE = f"""
WITH RECURSIVE line (depth, next, listed, changed, blob_id) AS (
    SELECT 0, %(tip)s::text COLLATE "C", true, false, NULL::text
    UNION ALL
    SELECT depth + 1, c.parents[1], c.files_known, f.changed, f.blob_id
    FROM line, LATERAL (SELECT * FROM ingest.commits WHERE sha = line.next OFFSET 0) c, LATERAL (
        SELECT count(*) > 0 AS changed,
               max(encode(new_id, 'hex')) FILTER (WHERE path = '{PATH}' AND new_mode <> 57344)
        FROM ingest.file_changes f,
            LATERAL (SELECT path FROM ingest.paths WHERE id = f.path_id OFFSET 0) p
        WHERE f.commit_id = c.id
          AND (path = '{PATH}' OR change = 'rename' AND source_path = '{PATH}')
    ) f (changed, blob_id)
    WHERE line.listed AND NOT line.changed AND line.next IS DISTINCT FROM %(known)s AND depth < 1000
)
SELECT next, listed, changed, blob_id FROM line ORDER BY depth DESC LIMIT 1
"""


class Source(NamedTuple):
    """Where a repository's entries come from; models/people.py explains the fields."""

    tip: str | None = None
    blob_id: str | None = None
    problem: str | None = None


def source(tx: Transaction, repository_id: int) -> Source:
    return Source(*next(iter(tx.rows(_SOURCE, repository=repository_id)), ()))


def set_source(tx: Transaction, repository_id: int, new: Source) -> None:
    tx.run(_SET_SOURCE, repository=repository_id, **new._asdict())


def deduce(tx: Transaction, repository_id: int, tip: str, old: Source) -> Source | None:
    """Which file the default branch has at `tip`; None if only the host can say."""
    # _NEVER_HAD_ONE reads every repository's changes to the file, so after a push it comes last.
    known = None if old.problem else old.tip
    if known and (found := _by_last_change(tx, tip, known, old)):
        return found
    if old.blob_id is None and tx.value(_NEVER_HAD_ONE, repository=repository_id, tip=tip):
        return Source(tip)
    return None if known else _by_last_change(tx, tip, None, old)


def _by_last_change(tx: Transaction, tip: str, known: str | None, old: Source) -> Source | None:
    ((below, listed, changed, blob_id),) = tx.rows(_LAST_CHANGE, tip=tip, known=known)
    if listed and (changed or below is None):
        return Source(tip, blob_id)
    return Source(tip, old.blob_id) if listed and below == known else None


def replace(tx: Transaction, repository_id: int | None, entries: Iterable[MailmapEntry]) -> int:
    """With no repository, the user's own. Returns how many entries there were before."""
    tx.run(_TAKE_TURN, repository=repository_id)
    before = tx.run(_CLEAR, repository=repository_id)
    tx.run(_INSERT, repository=repository_id, lines=as_json(list(entries)))
    return before

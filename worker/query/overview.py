"""A repository at a glance. Each answer reads a bounded number of commits, however many it has."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from worker.db.connection import Transaction, id_array

SWEEPING_FILES = 200  # a change to more says little about who knows them
_RECENT_COMMITS = 3000
_DATED_COMMITS = 40_000
_PLACES, _AUTHORS = 10, 3

# Row IDs follow the order of storing, so every nth commit is spread evenly over the history.
# The subquery prevents a hash join, which would read every commit.
_DAYS = """
SELECT (SELECT committed_at::date FROM ingest.commits
        WHERE id = m.commit_id AND committed_at BETWEEN '1971-01-01' AND now() + interval '1 day'),
       count(*)
FROM ingest.repository_commits m
WHERE repository_id = %(id)s AND commit_id %% %(one_in)s = 0 GROUP BY 1
"""

_LANDED_LAST = """
SELECT commit_id FROM ingest.mainline WHERE repository_id = %(id)s ORDER BY place DESC LIMIT %(n)s
"""

_COMMITTED_LAST = """
SELECT c.id FROM ingest.commits c JOIN ingest.repository_commits m ON m.commit_id = c.id
WHERE m.repository_id = %(id)s AND c.committed_at IS NOT NULL
ORDER BY c.committed_at DESC LIMIT %(n)s
"""

# Here and below, OFFSET 0 prevents a hash join that would read the whole of a large table.
_HUMAN_AUTHORS = """
SELECT recent.id, coalesce(p.name, ''), coalesce(p.email, '')
FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY recent (id), LATERAL (
    SELECT name, email FROM git.commit_people
    WHERE sha = (SELECT sha FROM ingest.commits WHERE id = recent.id)
      AND repository = %(url)s AND role = 'author' AND NOT is_bot OFFSET 0) p
WHERE NOT EXISTS (SELECT FROM ingest.file_changes
                  WHERE commit_id = recent.id AND position = %(sweeping)s OFFSET 0)
ORDER BY recent.ordinality
"""

_BUSIEST = """
WITH changes AS MATERIALIZED (
    SELECT recent.id, recent.ordinality AS age, f.change,
           (SELECT path FROM ingest.paths WHERE id = f.path_id) COLLATE "C" AS path
    FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY recent (id), LATERAL (
        SELECT change, path_id FROM ingest.file_changes WHERE commit_id = recent.id OFFSET 0) f
), below AS (
    SELECT *, substr(path, length(%(prefix)s) + 1) AS rest FROM changes WHERE path ^@ %(prefix)s
)
(SELECT true, CASE WHEN strpos(rest, '/') > 0 THEN split_part(rest, '/', 1) ELSE '' END,
        array_agg(DISTINCT id)
 FROM below GROUP BY 2 ORDER BY count(DISTINCT id) DESC, 2 LIMIT %(n)s)
UNION ALL
(SELECT false, path, array_agg(DISTINCT id) FROM below GROUP BY 2
 HAVING min(age) FILTER (WHERE change <> 'delete') = min(age)
 ORDER BY count(DISTINCT id) DESC, 2 LIMIT %(n)s)
"""

# OFFSET 0 has each time looked up once, and not for each of its two uses.
_REFS = """
SELECT count(*) OVER (), name, sha, history_complete, is_default, to_char(time, 'YYYY-MM-DD')
FROM (SELECT f.*, f.name IS NOT DISTINCT FROM r.default_branch AS is_default,
             (SELECT committed_at FROM ingest.commits WHERE sha = f.sha) AS time
      FROM ingest.refs f JOIN ingest.repositories r ON r.id = f.repository_id
      WHERE r.id = %(id)s AND f.name ^@ 'refs/tags/' = %(tags)s OFFSET 0) dated
ORDER BY is_default DESC, time DESC NULLS LAST, name DESC LIMIT %(n)s
"""


@dataclass(frozen=True)
class Activity:
    days: dict[date, int]  # commits by committer time, in UTC
    undated: int
    one_in: int  # above 1, the figures are estimates from a sample


@dataclass(frozen=True)
class Author:
    name: str
    email: str
    commits: int


@dataclass(frozen=True)
class Place:
    name: str  # a file's path, or a directory's name, which is empty for the files beside them
    commits: int
    authors: list[Author]  # the few with the most commits


@dataclass(frozen=True)
class Recent:
    commits: int
    on_default_branch: bool
    directories: list[Place]
    hotspots: list[Place]


@dataclass(frozen=True)
class Ref:
    name: str
    sha: str
    history_complete: bool
    is_default: bool
    day: str | None


@dataclass(frozen=True)
class Refs:
    total: int
    refs: list[Ref]


def activity(tx: Transaction, repository_id: int, commits: int) -> Activity:
    one_in = commits // _DATED_COMMITS + 1
    days = {day: n * one_in for day, n in tx.rows(_DAYS, id=repository_id, one_in=one_in)}
    undated = days.pop(None, 0)
    return Activity(days, undated, one_in)


def recent(tx: Transaction, repository_id: int, url: str, prefix: str) -> Recent:
    """Where people have worked of late, below a prefix that is empty or ends in a slash."""
    landed = tx.column(_LANDED_LAST, id=repository_id, n=_RECENT_COMMITS)
    ids = landed or tx.column(_COMMITTED_LAST, id=repository_id, n=_RECENT_COMMITS)
    authors = tx.rows(_HUMAN_AUTHORS, ids=id_array(ids), url=url, sweeping=SWEEPING_FILES)
    identity = {id_: (email or name).lower() for id_, name, email in authors}
    newest_spelling = {identity[id_]: (name, email) for id_, name, email in reversed(authors)}
    found = Recent(len(ids), bool(landed), [], [])
    for is_directory, name, commits in tx.rows(
        _BUSIEST, ids=id_array(identity), prefix=prefix, n=_PLACES
    ):
        most = Counter(identity[id_] for id_ in commits).most_common(_AUTHORS)
        place = Place(name, len(commits), [Author(*newest_spelling[who], n) for who, n in most])
        (found.directories if is_directory else found.hotspots).append(place)
    return found


def refs(tx: Transaction, repository_id: int, limit: int) -> tuple[Refs, Refs]:
    """The newest of its branches and other refs, and the newest of its tags."""

    def newest(tags: bool) -> Refs:
        rows = tx.rows(_REFS, id=repository_id, tags=tags, n=limit)
        return Refs(rows[0][0] if rows else 0, [Ref(*row[1:]) for row in rows])

    return newest(tags=False), newest(tags=True)

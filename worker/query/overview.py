"""A repository at a glance. Each answer reads a bounded number of commits, however many it has."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from worker.db.connection import Transaction, id_array
from worker.query import files
from worker.query.files import Author

SWEEPING_FILES = 200  # a change to more says little about who knows them
_RECENT_COMMITS = 3000
_DATED_COMMITS = 40_000
_NEWEST, _HOTSPOTS, _AUTHORS = 10, 10, 3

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

# Oldest first. Of a commit that is not counted, only the files that came, moved or went matter.
# OFFSET 0 prevents a hash join that would read every file change.
_CHANGES = """
SELECT c.sha, c.is_sweeping, f.change::text, (SELECT path FROM ingest.paths WHERE id = f.path_id),
       f.source_path
FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY recent (id), LATERAL (
    SELECT sha, EXISTS (
        SELECT FROM ingest.file_changes
        WHERE commit_id = recent.id AND position = %(sweeping)s OFFSET 0) AS is_sweeping
    FROM ingest.commits WHERE id = recent.id OFFSET 0) c, LATERAL (
    SELECT * FROM ingest.file_changes
    WHERE commit_id = recent.id AND NOT (c.is_sweeping AND change = 'modify') OFFSET 0) f
ORDER BY recent.ordinality DESC
"""

# How the paths that side branches changed had come, moved or gone before these commits. Such a
# branch may have forked long ago, and still use a name that the default branch has given up.
_EARLIER = """
WITH named AS MATERIALIZED (
    SELECT DISTINCT f.path_id, (SELECT path FROM ingest.paths WHERE id = f.path_id)
    FROM unnest(%(ids)s::bigint[]) recent (id), ingest.landing(%(id)s, recent.id) m, LATERAL (
        SELECT path_id FROM ingest.file_changes
        WHERE commit_id = recent.id AND change = 'modify' OFFSET 0) f
    WHERE NOT ingest.on_line(m.place))
SELECT (SELECT sha FROM ingest.commits WHERE id = f.commit_id), f.change::text,
       (SELECT path FROM ingest.paths WHERE id = f.path_id), f.source_path
FROM (SELECT DISTINCT f.commit_id, f.change, f.path_id, f.source_path FROM named, LATERAL (
        SELECT * FROM ingest.file_changes WHERE path_id = named.path_id AND change <> 'modify'
        UNION ALL
        SELECT * FROM ingest.file_changes WHERE source_path = named.path AND change = 'rename'
        OFFSET 0) f) f, LATERAL (SELECT * FROM ingest.landing(%(id)s, f.commit_id) OFFSET 0) m
WHERE f.commit_id <> ALL (%(ids)s::bigint[]) ORDER BY m.place
"""

_SHAS = """
SELECT (SELECT sha FROM ingest.commits WHERE id = recent.id)
FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY recent (id) ORDER BY recent.ordinality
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
class Place:
    name: str  # a file's path, or a directory's name, which is empty for the files beside them
    commits: int
    authors: list[tuple[Author, int]]  # the few with the most commits


@dataclass(frozen=True)
class Recent:
    commits: list[str]  # all that are counted, newest first
    on_default_branch: bool
    newest: list[str]  # the first few below the prefix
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
    shas = tx.column(_SHAS, ids=id_array(ids))
    changes = tx.rows(_CHANGES, ids=id_array(ids), sweeping=SWEEPING_FILES)
    sweeping = {sha for sha, is_sweeping, *_ in changes if is_sweeping}
    authors = files.authors(tx, url, (sha for sha in shas if sha not in sweeping))
    by_file: dict[str, set[str]] = {}
    by_directory: defaultdict[str, set[str]] = defaultdict(set)
    earlier = tx.rows(_EARLIER, id=repository_id, ids=id_array(landed))
    history = [*earlier, *((sha, *change) for sha, _, *change in changes)]
    for path, commits in files.surviving(history).items():
        if path.startswith(prefix) and (counted := {sha for sha in commits if sha in authors}):
            name, slash, _ = path.removeprefix(prefix).partition("/")
            by_file[path] = counted
            by_directory[name if slash else ""] |= counted

    def busiest(places: Mapping[str, set[str]], most: int | None = None) -> list[Place]:
        names = sorted(places, key=lambda name: (-len(places[name]), name))[:most]
        return [
            Place(name, len(places[name]), _most_active(authors, places[name])) for name in names
        ]

    below = {sha for sha, _, _, path, _ in changes if path.startswith(prefix)}
    newest = [sha for sha in shas if not prefix or sha in below][:_NEWEST]
    return Recent(shas, bool(landed), newest, busiest(by_directory), busiest(by_file, _HOTSPOTS))


def _most_active(authors: Mapping[str, Author], commits: set[str]) -> list[tuple[Author, int]]:
    counts = Counter(authors[sha] for sha in commits)
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0].name))[:_AUTHORS]


def refs(tx: Transaction, repository_id: int, limit: int) -> tuple[Refs, Refs]:
    """The newest of its branches and other refs, and the newest of its tags."""

    def newest(tags: bool) -> Refs:
        rows = tx.rows(_REFS, id=repository_id, tags=tags, n=limit)
        return Refs(rows[0][0] if rows else 0, [Ref(*row[1:]) for row in rows])

    return newest(tags=False), newest(tags=True)

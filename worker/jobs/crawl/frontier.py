"""The edge of what a repository's crawls have walked. When it is empty, the history is whole."""

from collections.abc import Collection, Sequence
from enum import IntEnum

import msgspec

from worker.db.connection import Transaction, as_array, as_json
from worker.ledger.job import Job
from worker.records import Node


class Rank(IntEnum):
    """Depth first, and the default branch before the tips that mostly share its history."""

    ONWARD = 0
    SIDE = 1
    DEFAULT = 2
    BRANCH = 3
    TAG = 4


class Edge(msgspec.Struct):
    sha: str
    rank: int
    origin: str | None = None
    base: str | None = None
    tag: str | None = None
    time: int | None = None


_HERE = "repository_id = %(repository)s"
_WALKED = f"(SELECT true FROM ingest.walked w WHERE w.{_HERE} AND w.sha = {{}})"

_RESET = f"""
UPDATE ingest.frontier SET crawl_job_id = NULL, parked = false
WHERE {_HERE} AND crawl_job_id IS NOT NULL
"""

# A commit that is known to be older than --since stays in the frontier, but is not pursued.
_ADD = f"""
INSERT INTO ingest.frontier AS f (repository_id, crawl_job_id, sha, rank, origin, base, tag, time)
SELECT %(repository)s, CASE WHEN time IS NULL THEN %(job)s END, *
FROM json_to_recordset(%(edges)s)
    AS new (sha text, rank smallint, origin text, base text, tag text, time bigint)
WHERE {_WALKED.format("new.sha")} IS NULL
ON CONFLICT (repository_id, sha) DO UPDATE SET
    crawl_job_id = CASE WHEN (f.time < %(since)s) IS NOT TRUE THEN excluded.crawl_job_id END,
    rank = excluded.rank, origin = excluded.origin, base = excluded.base, tag = excluded.tag,
    time = coalesce(excluded.time, f.time)
"""

_PURSUED = "crawl_job_id = %(job)s AND NOT parked"

_NEXT = f"""
SELECT sha, rank, origin, base, tag, EXISTS (SELECT FROM ingest.commits c WHERE c.sha = f.sha)
FROM ingest.frontier f WHERE {_PURSUED} ORDER BY rank LIMIT 1
"""

_AMONG = f"""
SELECT sha FROM ingest.frontier
WHERE {_HERE} AND sha = ANY (%(shas)s::text[]) AND crawl_job_id + 0 = %(job)s
"""

_ALREADY_WALKED = f"SELECT sha FROM ingest.walked WHERE {_HERE} AND sha = ANY (%(shas)s::text[])"
_MARK_WALKED = "INSERT INTO ingest.walked SELECT %(repository)s, unnest(%(shas)s::text[])"
_REMOVE = f"DELETE FROM ingest.frontier WHERE {_HERE} AND sha = ANY (%(shas)s::text[])"
_PARK = f"UPDATE ingest.frontier SET parked = true WHERE {_HERE} AND sha = %(sha)s"
_PARKED = "SELECT sha FROM ingest.frontier WHERE crawl_job_id = %(job)s AND parked ORDER BY sha"

# The stored and unwalked history below one commit: a walk that needs no request.
_STORED_BELOW = f"""
WITH RECURSIVE below AS (
    SELECT sha, parents, committed_at FROM ingest.commits WHERE sha = %(sha)s
    UNION
    SELECT c.* FROM below, unnest(below.parents) parent, LATERAL (
        SELECT sha, parents, committed_at FROM ingest.commits WHERE sha = parent OFFSET 0) c
    WHERE {_WALKED.format("parent")} IS NULL
      AND (extract(epoch FROM below.committed_at) < %(since)s) IS NOT TRUE
)
SELECT sha, parents, extract(epoch FROM committed_at)::bigint FROM below LIMIT %(most)s
"""

# A commit that was walked but could not be fetched is a gap again.
_RECLAIM = f"""
WITH lost AS (
    SELECT unnest(coalesce(wanted, ARRAY[revision])) AS sha FROM ingest.jobs
    WHERE state = 'failed' AND {_HERE} AND kind IN ('page', 'commit')
), unwalked AS (
    DELETE FROM ingest.walked WHERE {_HERE} AND sha = ANY (ARRAY(
        SELECT sha FROM lost
        WHERE (SELECT true FROM ingest.commits c, ingest.repository_commits m
               WHERE c.sha = lost.sha AND m.commit_id = c.id AND m.{_HERE}) IS NULL))
    RETURNING sha
)
INSERT INTO ingest.frontier (repository_id, sha, crawl_job_id, parked, rank)
SELECT %(repository)s, sha, %(job)s, %(job)s::bigint IS NOT NULL, {Rank.SIDE} FROM unwalked
"""

_ABOVE = """above (sha) AS (
    SELECT sha FROM ingest.frontier WHERE repository_id = %(repository)s AND {}
    UNION
    SELECT ingest.children(sha) FROM above
)"""

_DORMANT = "crawl_job_id IS NULL AND (time < %(since)s) IS NOT TRUE"
_ANY_DORMANT = f"SELECT true FROM ingest.frontier WHERE {_HERE} AND {_DORMANT} LIMIT 1"

# Walks down from the tips only through commits that have a gap below them.
_TAKE_GAPS = f"""
WITH RECURSIVE {_ABOVE.format(_DORMANT)}, reached (sha) AS (
    SELECT tip COLLATE "C" FROM unnest(%(shas)s::text[]) tip
    UNION
    SELECT parent FROM reached, unnest((SELECT parents FROM ingest.commits c
                                        WHERE c.sha = reached.sha)) parent
    WHERE (parent IN (SELECT sha FROM above)) IS TRUE
)
UPDATE ingest.frontier SET crawl_job_id = %(job)s, base = NULL
WHERE {_HERE} AND {_DORMANT} AND (sha IN (SELECT sha FROM reached)) IS TRUE
"""

_ANY_GAP = f"SELECT true FROM ingest.frontier WHERE {_HERE} LIMIT 1"

_WHOLE = f"""
WITH RECURSIVE {_ABOVE.format("true")}
SELECT tip FROM unnest(%(shas)s::text[]) tip
WHERE {_WALKED.format("tip")} AND (tip IN (SELECT sha FROM above)) IS FALSE
"""


def keep_failures_as_gaps(tx: Transaction, repository_id: int) -> None:
    """Due before they are queued again, or a crawl that overtook them would see no gap."""
    tx.run(_RECLAIM, repository=repository_id, job=None)


class Frontier:
    """As one crawl sees it, in one transaction."""

    def __init__(self, tx: Transaction, job: Job) -> None:
        self._tx = tx
        self._since = job.options.since
        self._scope = {"repository": job.repository_id, "job": job.id, "since": self._since}

    def reset(self) -> None:
        """Every gap lies dormant until the crawl finds that it is below one of its tips."""
        self.reclaim_failures()
        self._run(_RESET)

    def add(self, edges: Sequence[Edge]) -> None:
        first = {edge.sha: edge for edge in sorted(edges, key=lambda edge: -edge.rank)}
        if first:
            self._run(_ADD, edges=as_json(list(first.values())))

    def next(self) -> tuple[Edge, bool] | None:
        """The commit to walk from, and whether it is stored."""
        for *edge, stored in self._tx.rows(_NEXT, **self._scope):
            return Edge(*edge), stored
        return None

    def stored_below(self, sha: str, most: int) -> list[Node]:
        rows = self._tx.rows(_STORED_BELOW, **self._scope, sha=sha, most=most)
        return [Node(*row) for row in rows]

    def advance(self, nodes: Sequence[Node], onward: Edge | None, origin: str | None) -> set[str]:
        """Moves the frontier down through these commits, and returns those newly walked."""
        listed = {node.sha: node for node in nodes}
        beyond = {parent for node in nodes for parent in node.parents} - listed.keys()
        seen = set(self._column(_ALREADY_WALKED, [*listed, *beyond]))
        walked, edges = set(), []
        stack = self._column(_AMONG, listed)
        while stack:
            if (sha := stack.pop()) in seen:
                continue
            seen.add(sha)
            if (node := listed.get(sha)) is None:
                edges.append(
                    onward if onward and onward.sha == sha else Edge(sha, Rank.SIDE, origin)
                )
            elif self._since is not None and node.time is not None and node.time < self._since:
                edges.append(Edge(sha, Rank.SIDE, origin, time=node.time))
            else:
                walked.add(sha)
                stack += node.parents
        self.remove(walked)
        self._run(_MARK_WALKED, shas=as_array(sorted(walked)))
        self.add(edges)
        return walked

    def remove(self, shas: Collection[str]) -> None:
        self._run(_REMOVE, shas=as_array(shas))

    def park(self, sha: str) -> None:
        self._run(_PARK, sha=sha)

    def parked(self) -> list[str]:
        return self._tx.column(_PARKED, **self._scope)

    def reclaim_failures(self) -> None:
        self._run(_RECLAIM)

    def has_dormant_gaps(self) -> bool:
        return bool(self._tx.value(_ANY_DORMANT, **self._scope))

    def take_gaps_below(self, tips: Collection[str]) -> bool:
        """Takes up what earlier crawls left out. False if there is none below these tips."""
        return bool(tips) and self._run(_TAKE_GAPS, shas=as_array(tips)) > 0

    def whole(self, tips: Collection[str]) -> set[str]:
        """Those with no gap anywhere below them."""
        gaps = self._tx.value(_ANY_GAP, **self._scope)
        return set(self._column(_WHOLE if gaps else _ALREADY_WALKED, tips))

    def _run(self, query: str, **parameters: object) -> int:
        return self._tx.run(query, **self._scope, **parameters)

    def _column(self, query: str, shas: Collection[str]) -> list[str]:
        return self._tx.column(query, **self._scope, shas=as_array(shas))

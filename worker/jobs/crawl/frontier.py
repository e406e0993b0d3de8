"""Every gap in a repository's history: the edge of the walk, and what is walked but not stored.

When there is none, the history is whole.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import Any

import msgspec

from worker.db.connection import SPLIT_SHAS, Transaction, as_json
from worker.ledger.job import OPEN, Job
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
_RESET = f"""
UPDATE ingest.frontier SET crawl_job_id = NULL, parked = false
WHERE {_HERE} AND crawl_job_id IS NOT NULL
"""

# A commit that is known to be older than --since stays in the frontier, but is not pursued.
_ADD = """
INSERT INTO ingest.frontier AS f (repository_id, crawl_job_id, sha, rank, origin, base, tag, time)
SELECT %(repository)s, CASE WHEN time IS NULL THEN %(job)s END, *
FROM json_to_recordset(%(edges)s)
    AS new (sha text, rank smallint, origin text, base text, tag text, time bigint)
WHERE (SELECT * FROM ingest.walked_row(%(repository)s, new.sha)) IS NULL
ON CONFLICT (repository_id, sha) DO UPDATE SET
    crawl_job_id = CASE WHEN (f.time < %(since)s) IS NOT TRUE THEN excluded.crawl_job_id END,
    rank = excluded.rank, origin = excluded.origin, base = excluded.base, tag = excluded.tag,
    time = coalesce(excluded.time, f.time)
"""

_PURSUED = "crawl_job_id = %(job)s AND NOT parked"

# Not EXISTS, which the planner may answer from a hash of every commit, heedless of the LIMIT.
_NEXT = f"""
SELECT sha, rank, origin, base, tag,
       (SELECT true FROM ingest.commits c WHERE c.sha = f.sha) IS NOT NULL
FROM ingest.frontier f WHERE {_PURSUED} ORDER BY rank, sha LIMIT 1
"""

_AMONG = f"""
SELECT sha, crawl_job_id = %(job)s FROM ingest.frontier WHERE {_HERE} AND sha = ANY ({SPLIT_SHAS})
"""

_UNSTORED = f"""
SELECT sha, rank, origin, base, tag FROM ingest.frontier f
WHERE {_PURSUED} AND rank = %(rank)s
  AND (SELECT true FROM ingest.commits c WHERE c.sha = f.sha) IS NULL
ORDER BY sha
"""
_RERANK = f"""
UPDATE ingest.frontier SET rank = %(rank)s WHERE {_HERE} AND sha = ANY ({SPLIT_SHAS})
"""
_ANY_WALKED = f"SELECT true FROM ingest.walked WHERE {_HERE} LIMIT 1"
_ALREADY_WALKED = f"SELECT sha FROM ingest.walked WHERE {_HERE} AND sha = ANY ({SPLIT_SHAS})"
_MARK_WALKED = f"INSERT INTO ingest.walked SELECT %(repository)s, unnest({SPLIT_SHAS})"
_REMOVE = f"DELETE FROM ingest.frontier WHERE {_HERE} AND sha = ANY ({SPLIT_SHAS})"
_PARK = f"UPDATE ingest.frontier SET parked = true WHERE {_HERE} AND sha = %(sha)s"
_PARKED = "SELECT sha FROM ingest.frontier WHERE crawl_job_id = %(job)s AND parked ORDER BY sha"

_STORED_BELOW = "SELECT * FROM ingest.stored_below(%(repository)s, %(sha)s, %(since)s) LIMIT %(n)s"
_AWAIT = """
INSERT INTO ingest.awaited_commits (job_id, repository_id, origin, shas, samples)
SELECT key::bigint, %(repository)s, %(origin)s, ARRAY(SELECT json_array_elements_text(value)),
       ARRAY(SELECT json_array_elements_text(value) ORDER BY 1 LIMIT 16)
FROM json_each(%(pages)s)
"""
_DELIVERED = "DELETE FROM ingest.awaited_commits WHERE job_id = %(job)s"
# Only for a page that is itself awaited, and only on an earlier one, so that no wait is circular.
# IS TRUE makes IN a hashed look-up.
_FORK_PAGE = f"""
SELECT other.job_id FROM ingest.awaited_commits other
WHERE other.job_id < %(job)s AND other.repository_id <> %(repository)s
  AND EXISTS (SELECT FROM ingest.awaited_commits WHERE job_id = %(job)s)
  AND (SELECT bool_or((sample IN (
           SELECT unnest(shas) FROM ingest.awaited_commits WHERE job_id = %(job)s)) IS TRUE)
       FROM unnest(other.samples) sample)
  AND (SELECT {OPEN} AND host = %(host)s FROM ingest.jobs WHERE id = other.job_id)
ORDER BY other.job_id LIMIT 1
"""
_ANY_AWAITED = f"SELECT true FROM ingest.awaited_commits WHERE {_HERE} LIMIT 1"
_OPEN_PAGE = f"""
SELECT job_id FROM ingest.awaited_commits a
WHERE {_HERE} AND (SELECT {OPEN} FROM ingest.jobs WHERE id = a.job_id) ORDER BY job_id LIMIT 1
"""
_RECLAIM = f"SELECT ingest.reclaim_pages(%(repository)s, %(job)s, {Rank.SIDE})"
_TAKE_GAPS = f"""
SELECT ingest.take_gaps(%(repository)s, %(job)s, {Rank.SIDE}, %(since)s, {SPLIT_SHAS})
"""
_WHOLE = f"SELECT ingest.whole_tips(%(repository)s, {SPLIT_SHAS})"


def page_delivered(tx: Transaction, page: Job[Any]) -> None:
    tx.run(_DELIVERED, job=page.id)


def earlier_page_of_a_fork(tx: Transaction, page: Job[Any]) -> int | None:
    """One on the same host that is after many of the same commits."""
    id_: int | None = tx.value(
        _FORK_PAGE, job=page.id, repository=page.repository_id, host=page.host
    )
    return id_


class Frontier:
    """As one crawl sees it, in one transaction."""

    def __init__(self, tx: Transaction, job: Job[Any]) -> None:
        self._tx = tx
        self._since = job.options.since
        self._scope = {"repository": job.repository_id, "job": job.id, "since": self._since}

    def reset(self) -> None:
        """Every gap lies dormant until the crawl finds that it is below one of its tips."""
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

    def unstored(self, rank: int) -> list[Edge]:
        return [Edge(*row) for row in self._tx.rows(_UNSTORED, **self._scope, rank=rank)]

    def rerank(self, shas: Collection[str], rank: Rank) -> None:
        self._run(_RERANK, shas=",".join(shas), rank=int(rank))

    def has_walked(self) -> bool:
        return bool(self._tx.value(_ANY_WALKED, **self._scope))

    def walked_among(self, shas: Collection[str]) -> set[str]:
        return set(self._column(_ALREADY_WALKED, shas))

    def stored_below(self, sha: str, most: int) -> list[Node]:
        rows = self._tx.rows(_STORED_BELOW, **self._scope, sha=sha, n=most)
        return [Node(*row) for row in rows]

    def advance(self, nodes: Sequence[Node], onward: Edge | None, origin: str | None) -> set[str]:
        """Moves the frontier down through these commits, and returns those newly walked."""
        listed = {node.sha: node for node in nodes}
        beyond = {parent for node in nodes for parent in node.parents} - listed.keys()
        seen = self.walked_among([*listed, *beyond])
        walked, edges = set(), []
        gaps = dict(self._tx.rows(_AMONG, **self._scope, shas=",".join(listed)))
        stack = sorted(sha for sha, is_own in gaps.items() if is_own)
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
        self.remove(walked.intersection(gaps))
        self._run(_MARK_WALKED, shas=",".join(sorted(walked)))
        self.add(edges)
        return walked

    def remove(self, shas: Collection[str]) -> None:
        if shas:
            self._run(_REMOVE, shas=",".join(shas))

    def park(self, sha: str) -> None:
        self._run(_PARK, sha=sha)

    def parked(self) -> list[str]:
        return self._tx.column(_PARKED, **self._scope)

    def await_pages(self, pages: Mapping[int, list[str]], origin: str | None) -> None:
        if pages:
            self._run(_AWAIT, pages=as_json(pages), origin=origin)

    def settle_pages(self) -> int | None:
        """Parks what ended pages did not bring. While a page is open it only names that."""
        if not self._tx.value(_ANY_AWAITED, **self._scope):
            return None
        open_page: int | None = self._tx.value(_OPEN_PAGE, **self._scope)
        if open_page is None:
            self._run(_RECLAIM)
        return open_page

    def take_gaps_below(self, tips: Collection[str]) -> bool:
        """Takes up what earlier crawls left out. False if there is none below these tips."""
        return bool(tips) and all(self._column(_TAKE_GAPS, tips))

    def whole(self, tips: Collection[str]) -> set[str]:
        """Those with no gap anywhere below them."""
        return set(self._column(_WHOLE, tips))

    def _run(self, query: str, **parameters: object) -> int:
        return self._tx.run(query, **self._scope, **parameters)

    def _column(self, query: str, shas: Collection[str]) -> list[str]:
        return self._tx.column(query, **self._scope, shas=",".join(shas))

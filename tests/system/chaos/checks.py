"""What must hold during a chaos run, and after it."""

import threading
from collections import Counter
from contextlib import suppress

import psycopg

from tests.support.cluster import OPEN, Cluster

_VIEWS = """
SELECT table_name, string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
WHERE table_schema = 'git' AND column_name NOT IN ('ingested_at', 'last_crawled_at', 'seen_at')
GROUP BY 1
"""
_TALLIES = """
SELECT url, commits FROM ingest.repository_tallies JOIN ingest.repositories ON id = repository_id
UNION ALL SELECT 'all', commits FROM ingest.feed_counter
"""
_FEED = "SELECT repository, sha FROM git.feed(0, 2000000000)"

_LEFT_OVER = f"""
SELECT 'job', id, concat_ws(' ', kind, stage, state, error) FROM ingest.jobs
WHERE {OPEN} OR state = 'failed'
UNION ALL SELECT 'body', job_id, '' FROM ingest.staging
UNION ALL SELECT 'frontier', repository_id, sha FROM ingest.frontier
UNION ALL SELECT 'awaited', repository_id, shas[1] FROM ingest.awaited_commits
UNION ALL SELECT 'ref', repository_id, name FROM ingest.pending_refs
"""

_NEW_COMMITS = """
SELECT id, sha, (SELECT count(*) FROM ingest.file_changes WHERE commit_id = id)
FROM ingest.commits WHERE id > %s ORDER BY id
"""
_NEW_ENTRIES = """
SELECT cursor, sha, (SELECT count(*) FROM git.file_changes c WHERE c.sha = f.sha)
FROM git.feed(%s, 5000) f
"""


def snapshot(cluster: Cluster) -> Counter:
    """Every row of every view and of the feed, but for the times at which they were written."""
    queries = {name: f"SELECT {columns} FROM git.{name}" for name, columns in cluster.rows(_VIEWS)}
    return Counter(
        (name, digest)
        for name, query in (queries | {"feed": _FEED, "tallies": _TALLIES}).items()
        for digest in cluster.column(f"SELECT md5(r::text) FROM ({query}) r")
    )


def file_counts(cluster: Cluster) -> dict[str, int]:
    return {sha: files for _, sha, files in cluster.rows(_NEW_COMMITS, 0)}


def left_over(cluster: Cluster) -> list[tuple]:
    return cluster.rows(_LEFT_OVER)


class Reader(threading.Thread):
    """Looks at each commit as soon as it appears, in the table and in the feed."""

    def __init__(self, cluster: Cluster, files: dict[str, int]):
        super().__init__(daemon=True)
        self._cluster, self._files = cluster, files
        self._after = {_NEW_COMMITS: 0, _NEW_ENTRIES: 0}
        self._stopping = threading.Event()
        self.seen = 0
        self.partial: set[str] = set()

    def run(self) -> None:
        while not self._stopping.wait(0.1):
            with suppress(psycopg.OperationalError), self._cluster.connect() as connection:
                connection.execute("SET enable_seqscan = off")
                while self._look(connection) or not self._stopping.wait(0.03):
                    pass

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def _look(self, connection) -> bool:
        before = self.seen
        for query, after in self._after.items():
            for place, sha, files in connection.execute(query, [after]).fetchall():
                self._after[query], self.seen = place, self.seen + 1
                if files != self._files[sha]:
                    self.partial.add(sha)
        return self.seen > before + 1000

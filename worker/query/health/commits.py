"""The newest commits, and how many were stored when."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from worker.db.connection import Transaction

# The length of a bucket and their number: half an hour, two hours, six hours, or a day.
_WINDOWS = [(timedelta(minutes=step), n) for step, n in ((1, 30), (2, 60), (5, 72), (15, 96))]

# A commit from a clock that is years ahead would otherwise head the list for ever.
_NEWEST = """
SELECT c.sha, left(c.subject, 300), left(c.author_name, 100), c.committed_at, (
    SELECT r.url FROM ingest.repository_commits held
    JOIN ingest.repositories r ON r.id = held.repository_id
    WHERE held.commit_id = c.id ORDER BY held.repository_id LIMIT 1)
FROM ingest.commits c WHERE c.committed_at < now() + interval '1 day'
ORDER BY c.committed_at DESC LIMIT %(limit)s
"""

_FIRST_STORED = "SELECT min(minute) FROM ingest.minute_tallies"

_BUCKETS = """
SELECT start, (SELECT coalesce(sum(commits), 0)::bigint FROM ingest.minute_tallies
               WHERE minute >= start AND minute < start + %(step)s)
FROM date_bin(%(step)s, now(), 'epoch') latest,
     generate_series(latest - %(reach)s, latest, %(step)s) start
ORDER BY start
"""


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    author: str | None
    committed_at: datetime
    repository: str | None


@dataclass(frozen=True)
class Arrivals:
    step: timedelta
    buckets: list[tuple[datetime, int]]  # the start of each, and the commits stored in it


def newest(tx: Transaction, limit: int) -> list[Commit]:
    return [Commit(*row) for row in tx.rows(_NEWEST, limit=limit)]


def arrivals(tx: Transaction, now: datetime) -> Arrivals:
    """Over the shortest window that reaches back to the first commit, or else the longest."""
    age = now - (tx.value(_FIRST_STORED) or now)
    fitting = ((step, buckets) for step, buckets in _WINDOWS if age <= step * (buckets - 1))
    step, buckets = next(fitting, _WINDOWS[-1])
    return Arrivals(step, tx.rows(_BUCKETS, step=step, reach=step * (buckets - 1)))

"""The stored repositories, with what each holds and how fresh it is."""

from dataclasses import dataclass
from datetime import datetime

from worker.control import watches
from worker.db import exclusions
from worker.db.connection import Transaction
from worker.db.repositories import BEING_REMOVED

_REPOSITORIES = """
SELECT r.url, r.name, r.default_branch, coalesce(t.commits, 0), coalesce(refs.count, 0),
       (SELECT last_crawled_at FROM ingest.crawl_state(r.id))
FROM ingest.repositories r
LEFT JOIN ingest.repository_tallies t ON t.repository_id = r.id
LEFT JOIN (SELECT repository_id, count(*) FROM ingest.refs GROUP BY 1) refs
    ON refs.repository_id = r.id
ORDER BY r.url COLLATE "C"
"""

_URL = "SELECT url FROM ingest.repositories WHERE id = (SELECT ingest.repository_id(%(given)s))"

_BEING_REMOVED = """
SELECT DISTINCT split_part(url, %(mark)s, 1) FROM ingest.repositories
WHERE strpos(url, %(mark)s) > 0 ORDER BY 1
"""
# Queued work and staged answers come and go, and belong to no repository's history.
_BYTES_A_COMMIT = """
SELECT (sum(pg_total_relation_size(oid)) / greatest(
    (SELECT sum(commits) FROM ingest.repository_tallies), (SELECT commits FROM ingest.feed_counter),
    1))::float8
FROM pg_class
WHERE relnamespace = 'ingest'::regnamespace AND relkind = 'r' AND relname NOT IN ('jobs', 'staging')
"""


@dataclass(frozen=True)
class Watch:
    """What keeps a repository current: its own watch, or one of its host."""

    url: str
    all_repos: bool
    every_seconds: float | None
    cron: str | None


@dataclass(frozen=True)
class Repository:
    """A stored repository. `estimated_bytes` is its commits' share of the database."""

    url: str
    name: str
    default_branch: str | None
    commits: int
    refs: int
    last_crawled_at: datetime | None
    watch: Watch | None
    estimated_bytes: int


def listing(tx: Transaction) -> list[Repository]:
    """In the order of their URLs."""
    every, removed = watches.read(tx), exclusions.removed(tx)
    own = {watch.url: watch for watch in every if not watch.all_repos}
    hosts = [watch for watch in reversed(every) if watch.all_repos]  # a prefix before its host

    def watch_of(url: str) -> Watch | None:
        above = (watch for watch in hosts if url not in removed and watch.lets_in(url))
        if (found := own.get(url) or next(above, None)) is None:
            return None
        seconds = found.every.total_seconds() if found.every else None
        return Watch(found.url, found.all_repos, seconds, found.cron)

    each = tx.value(_BYTES_A_COMMIT)
    return [
        Repository(
            url=url,
            name=name,
            default_branch=default_branch,
            commits=commits,
            refs=refs,
            last_crawled_at=crawled_at,
            watch=watch_of(url),
            estimated_bytes=round(commits * each),
        )
        for url, name, default_branch, commits, refs, crawled_at in tx.rows(_REPOSITORIES)
    ]


def stored_url(tx: Transaction, given: str) -> str:
    """From a stored repository's name, or its URL in any spelling."""
    return str(tx.value(_URL, given=given))


def unfinished_removals(tx: Transaction) -> list[str]:
    """The URLs that they had. Each is under way, or was cut short."""
    return tx.column(_BEING_REMOVED, mark=BEING_REMOVED)


def database_bytes(tx: Transaction) -> int:
    return int(tx.value("SELECT pg_database_size(current_database())"))

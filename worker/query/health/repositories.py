"""Each repository's freshness, and the progress of its crawl."""

from dataclasses import dataclass
from datetime import datetime

from worker.control.watches import Watch
from worker.control.watches import read as read_watches
from worker.db import exclusions
from worker.db.connection import Transaction
from worker.jobs.kind import KINDS
from worker.targets import host_of, project_name

STALE_SECONDS = 30 * 60  # past due; deploy/alerts.yml has the same figure

_REPOSITORIES = "SELECT * FROM ingest.repository_states(%(walks)s, %(crawls)s)"
_BY_INDEX_ONLY = "SET LOCAL enable_seqscan = off"


@dataclass
class Repository:
    url: str
    commits: int = 0
    crawled_at: datetime | None = None
    crawling: bool = False
    crawl_done: int = 0
    crawl_found: int = 0
    crawl_listing: bool = False  # so what it has found is not yet the total
    failures: int = 0
    crawl_failed_at: datetime | None = None
    age_seconds: float | None = None  # since its last good crawl, or else since it is watched
    overdue_seconds: float | None = None  # None unless a watch is due to crawl it
    under_host_watch: bool = False  # even if that did not crawl it in its last round

    @property
    def host(self) -> str:
        return host_of(self.url)

    @property
    def name(self) -> str:
        return project_name(self.url)

    @property
    def tried_at(self) -> datetime | None:
        return max(filter(None, (self.crawled_at, self.crawl_failed_at)), default=None)

    @property
    def crawl_failed(self) -> bool:
        return self.tried_at != self.crawled_at

    @property
    def stale(self) -> bool:
        return (self.overdue_seconds or 0) > STALE_SECONDS


@dataclass(frozen=True)
class Freshness:
    repositories: list[Repository]
    overdue_indexes: dict[str, float]  # seconds, for each watch with --all-repos


def read(tx: Transaction, now: datetime) -> Freshness:
    watches = read_watches(tx)
    single = {watch.url: watch for watch in watches if not watch.all_repos}
    indexes = [watch for watch in watches if watch.all_repos]
    tx.run(_BY_INDEX_ONLY)
    # A watched repository has no row until a scheduler first starts its crawl.
    repositories = {url: Repository(url) for url in single}
    walks = [name for name, kind in KINDS.items() if kind.counts == "walked"]
    crawls = [name for name, kind in KINDS.items() if kind.refreshes_repository]
    rows = tx.records(_REPOSITORIES, walks=walks, crawls=crawls)
    repositories |= {row["url"]: Repository(**row) for row in rows}
    removed = exclusions.removed(tx)
    for url, repository in repositories.items():
        above = [w for w in indexes if w.lets_in(url)]
        repository.under_host_watch = bool(above) and url not in removed
        covering = [w for w in above if repository.under_host_watch and _lists(w, repository)]
        _date(repository, [*covering, single[url]] if url in single else covering, now)
    overdue = {w.url: _seconds_since(_due(w, w.last_success_at), now) for w in indexes}
    return Freshness(sorted(repositories.values(), key=lambda each: each.url), overdue)


def _due(watch: Watch, success: datetime | None) -> datetime:
    """When the schedule first called for another crawl."""
    return max(watch.next_after(success), watch.created_at) if success else watch.created_at


def _lists(index: Watch, repository: Repository) -> bool:
    """If the index's last reading led to no crawl of it, it has left, and cannot go stale."""
    if repository.crawling:
        return True
    read_at, tried_at = index.last_success_at, repository.tried_at
    return tried_at is not None and (read_at is None or tried_at >= read_at)


def _date(repository: Repository, watches: list[Watch], now: datetime) -> None:
    if watches:
        due = min(_due(watch, repository.crawled_at) for watch in watches)
        repository.overdue_seconds = repository.age_seconds = _seconds_since(due, now)
    if repository.crawled_at:
        repository.age_seconds = _seconds_since(repository.crawled_at, now)


def _seconds_since(time: datetime, now: datetime) -> float:
    return max((now - time).total_seconds(), 0)

"""Puts the crawls that events call for in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass

from worker.control import submit, watched
from worker.control.watched import Watched
from worker.db import repositories
from worker.db.connection import Transaction
from worker.jobs.crawl import requests
from worker.jobs.crawl.globs import Coverage
from worker.ledger.job import NewJob, Priority
from worker.targets import IndexTarget, RepositoryTarget, host_of


@dataclass(frozen=True)
class Push:
    project: str
    refs: frozenset[str]


@dataclass(frozen=True)
class Dropped:
    """Gerrit has lost events, and cannot say which."""


@dataclass(frozen=True)
class Ignored:
    reason: str


Outcome = list[int] | Ignored

# Not an error: one webhook may serve a whole Gerrit, which sends again whatever is refused.
_UNWATCHED = Ignored("No watch covers this project. To follow it: gitiles-ingest watch add URL")
_UNCOVERED = Ignored("The project's watch covers none of these refs. See its --ref.")


def announce(tx: Transaction, pushes: Sequence[Push], host: str | None) -> list[Outcome]:
    """The outcome of each push, in order. They are all of one project."""
    watches = watched.by_name(tx, pushes[0].project, host)
    jobs: list[list[int]] = [[] for _ in pushes]
    # In one order, since each crawl takes its repository's lock.
    for watch in sorted(watches, key=lambda watch: watch.url):
        covered = Coverage(watch.options.refs)
        places = [n for n, push in enumerate(pushes) if any(ref in covered for ref in push.refs)]
        if places:
            id_ = requests.hint(tx, _crawl(tx, watch), events=len(places))
            for place in places:
                jobs[place].append(id_)
    if any(jobs):
        submit.wake_scheduler(tx)
    return [sorted(set(ids)) or (_UNCOVERED if watches else _UNWATCHED) for ids in jobs]


def check_everything(tx: Transaction, host: str | None) -> Outcome:
    jobs = [_check(tx, watch) for watch in watched.on_host(tx, host)]
    return jobs or Ignored("Nothing is watched. To begin: gitiles-ingest watch add URL")


def _check(tx: Transaction, watch: Watched) -> int:
    if watch.all_repos and (id_ := requests.open_index(tx, watch.url, watch.options)):
        return id_
    target = IndexTarget(watch.url) if watch.all_repos else RepositoryTarget(watch.url)
    return submit.submit(tx, [target], watch.options)[0]


def _crawl(tx: Transaction, watch: Watched) -> NewJob:
    return NewJob(
        kind="crawl",
        repository_id=repositories.ensure(tx, [watch.url])[watch.url],
        host=host_of(watch.url),
        priority=Priority.URGENT,
        options=watch.options,
    )

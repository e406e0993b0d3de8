"""Which watches an event concerns, and the crawls that it calls for."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from msgspec.structs import replace

from worker.control import submit
from worker.control.watches import Watch, read
from worker.db import exclusions
from worker.db.connection import Transaction
from worker.errors import AmbiguousError, TargetError, UsageError
from worker.jobs import index
from worker.jobs.crawl import requests
from worker.jobs.crawl.listings import Coverage
from worker.ledger import changes
from worker.targets import child_repository, host_of, index_prefix, project_name

# A watched repository may have no row yet, so its name is found from the end of its URL.
_CANDIDATES = """
SELECT * FROM ingest.watches
WHERE all_repos OR right(url, length(%(ending)s)) = %(ending)s ORDER BY url
"""

_KNOWN = "SELECT url FROM ingest.repositories WHERE url = ANY (%(urls)s)"


class UnwatchedHostError(UsageError):
    """An event says that it is from a host on which nothing is watched."""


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
    watches = by_name(tx, pushes[0].project, host)
    jobs: list[list[int]] = [[] for _ in pushes]
    # In one order, since each crawl takes its repository's lock.
    for watch in sorted(watches, key=lambda watch: watch.url):
        covered = Coverage(watch.options.refs)
        pushed = {ref for push in pushes for ref in push.refs if ref in covered}
        if places := [place for place, push in enumerate(pushes) if push.refs & pushed]:
            id_ = requests.hint(tx, watch.url, watch.options, pushed, events=len(places))
            for place in places:
                jobs[place].append(id_)
    if any(jobs):
        changes.notify_scheduler(tx)
    return [sorted(set(ids)) or (_UNCOVERED if watches else _UNWATCHED) for ids in jobs]


def check_everything(tx: Transaction, host: str | None) -> Outcome:
    jobs = [_check(tx, watch) for watch in on_host(tx, host)]
    return jobs or Ignored("Nothing is watched. To begin: gitiles-ingest watch add URL")


def _check(tx: Transaction, watch: Watch) -> int:
    if watch.all_repos and (id_ := index.find_open(tx, watch.url, watch.options)):
        return id_
    return submit.submit(tx, [watch.target], watch.options)[0]


def on_host(tx: Transaction, host: str | None) -> list[Watch]:
    """Every watch, or those of one host, which must have some."""
    watches = [watch for watch in read(tx) if _is_on(watch, host)]
    if host and not watches:
        raise UnwatchedHostError(
            "The host in ?host= is not watched. Give it as 'gitiles-ingest watch list' shows it, "
            "with any port and no path.",
        )
    return watches


def by_name(tx: Transaction, project: str, host: str | None) -> list[Watch]:
    """The project's URL with the options of each watch that covers it, all on one host."""
    candidates = read(tx, _CANDIDATES, ending=quote(f"/{project}", safe="/+"))
    watches = [watch for watch in candidates if _is_on(watch, host)]
    named = [w for w in watches if not w.all_repos and project_name(w.url) == project]
    below = [found for w in watches if w.all_repos and (found := _below(tx, w, project))]
    if below:
        # A whole host covers any name, which counts only if no host is known to have that name.
        known = {*tx.column(_KNOWN, urls=[w.url for w in below]), *(w.url for w in named)}
        named = named + [watch for watch in below if watch.url in known] or below
    if len(hosts := sorted({host_of(watch.url) for watch in named})) > 1:
        raise AmbiguousError(
            f"The project is watched on several hosts: {', '.join(hosts)}. "
            "Add ?host=HOST to the webhook's URL to say which.",
        )
    if host and not watches:
        on_host(tx, host)
    return named


def _is_on(watch: Watch, host: str | None) -> bool:
    return not host or host_of(watch.url) == host


def _below(tx: Transaction, index: Watch, project: str) -> Watch | None:
    prefix = index_prefix(index.url)
    if not project.startswith(prefix):
        return None
    try:
        url = child_repository(index.url, project.removeprefix(prefix))
    except TargetError as error:
        raise UsageError(f"The event's project is not valid. {error}") from None
    if not exclusions.admitted(tx, index.url, [url], index.options.exclude):
        return None
    return replace(index, url=url, all_repos=False, options=index.options.for_repositories())

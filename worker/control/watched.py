"""Which watched repositories an event's project stands for."""

from dataclasses import dataclass
from urllib.parse import quote

import msgspec
from starlette.exceptions import HTTPException

from worker.db.connection import Transaction
from worker.errors import TargetError
from worker.ledger.job import Options
from worker.targets import child_repository, host_of, project_name

_ALL = "SELECT url, all_repos, options FROM ingest.watches ORDER BY url"

# A watched repository may have no row yet, so its name is found from the end of its URL.
_CANDIDATES = """
SELECT url, all_repos, options FROM ingest.watches
WHERE all_repos OR right(url, length(%(ending)s)) = %(ending)s ORDER BY url
"""

_KNOWN = "SELECT url FROM ingest.repositories WHERE url = ANY (%(urls)s)"


@dataclass(frozen=True)
class Watched:
    url: str
    all_repos: bool
    options: Options


def on_host(tx: Transaction, host: str | None) -> list[Watched]:
    """Every watch, or those of one host, which must have some."""
    watches = [watch for watch in _watches(tx, _ALL) if _is_on(watch, host)]
    if host and not watches:
        raise HTTPException(
            403,
            "The host in ?host= is not watched. Give it as 'gitiles-ingest watch list' shows it, "
            "with any port and no path.",
        )
    return watches


def by_name(tx: Transaction, project: str, host: str | None) -> list[Watched]:
    """The project's URL with the options of each watch that covers it, all on one host."""
    candidates = _watches(tx, _CANDIDATES, ending=quote(f"/{project}", safe="/+"))
    watches = [watch for watch in candidates if _is_on(watch, host)]
    named = [w for w in watches if not w.all_repos and project_name(w.url) == project]
    below = [found for w in watches if w.all_repos and (found := _below(w, project))]
    if below:
        # A whole host covers any name, which counts only if no host is known to have that name.
        known = {*tx.column(_KNOWN, urls=[w.url for w in below]), *(w.url for w in named)}
        named = named + [watch for watch in below if watch.url in known] or below
    if len(hosts := sorted({host_of(watch.url) for watch in named})) > 1:
        raise HTTPException(
            409,
            f"The project is watched on several hosts: {', '.join(hosts)}. "
            "Add ?host=HOST to the webhook's URL to say which.",
        )
    if host and not watches:
        on_host(tx, host)
    return named


def _watches(tx: Transaction, query: str, **parameters: str) -> list[Watched]:
    return [
        Watched(url, all_repos, msgspec.convert(options, Options))
        for url, all_repos, options in tx.rows(query, **parameters)
    ]


def _is_on(watch: Watched, host: str | None) -> bool:
    return not host or host_of(watch.url) == host


def _below(index: Watched, project: str) -> Watched | None:
    prefix = f"{project_name(index.url)}/".lstrip("/")
    if not project.startswith(prefix):
        return None
    try:
        url = child_repository(index.url, project.removeprefix(prefix))
    except TargetError as error:
        raise HTTPException(400, f"The event's project is not valid. {error}") from None
    return Watched(url, False, index.options)

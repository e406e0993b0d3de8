"""A file's page: its history through renames, and its people."""

import math
from collections import Counter

from msgspec import Struct
from starlette.responses import Response

from worker.db import lookup, sources
from worker.db.connection import Transaction
from worker.db.repositories import find
from worker.errors import NotStoredError
from worker.query import files
from worker.query.reading import attempt
from worker.questions import repository, resolve, search
from worker.web.pages import missing
from worker.web.pages.view import View, address
from worker.web.parameters import JobId, PageNumber, Repository, Revision

_VERSIONS = 200


class Asked(Struct):
    repo: Repository
    path: str = ""
    revision: Revision = "HEAD"  # with any path after it, as a Gitiles URL has it
    page: PageNumber = 1
    job: JobId | None = None


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    url = resolve.repository(tx, asked.repo)
    tip = resolve.revision(tx, url, asked.revision)
    if tip.sha is None or (id_ := find(tx, url)) is None:
        return _not_stored(view, asked, tx, url)
    path = files.from_the_top(f"{tip.path}/{asked.path}")
    if not path:
        return view.redirect(address("repository", repo=url))
    try:
        with attempt(tx):
            versions = files.history(tx, url, path, tip.sha)
    except NotStoredError:
        return _not_stored(view, asked, tx, url)
    # What only a fork holds has no people here.
    if not lookup.holds_all(tx, id_, lookup.Scope.of([version.sha for version in versions])):
        return _not_stored(view, asked, tx, url)
    if not versions and files.kind_of(tx, id_, path) == "folder":
        return view.redirect(address("repository", repo=url, path=path) + "#directories")
    pages = math.ceil(len(versions) / _VERSIONS) or 1
    number = min(asked.page, pages)
    shown = versions[(number - 1) * _VERSIONS : number * _VERSIONS]
    authors = files.authors(tx, url, dict.fromkeys(version.sha for version in versions))
    return view.render(
        "file.html",
        200 if versions else 404,
        url=url,
        no_gitiles=sources.without_gitiles(tx, [url]),
        path=path,
        tip=tip,
        as_of=resolve.as_of(tip),
        versions=versions,
        shown=shown,
        commits={hit.sha: hit for hit in search.as_hits(tx, [version.sha for version in shown])},
        authors=Counter(authors.values()).most_common(),
        page=number,
        pages=pages,
    )


def _not_stored(view: View, asked: Asked, tx: Transaction, url: str) -> Response:
    back = address("file", repo=url, revision=asked.revision, path=asked.path)
    offer = missing.offer(view, tx, repository.Question(url), back, asked.job, "ingest", url)
    target = f"{url}/+log/{asked.revision}/{asked.path}".rstrip("/")
    if offer.job and offer.job.state == "done":
        raise NotStoredError(f"No branch or tag of {url} leads to {asked.revision}. Check it.")
    return missing.page(view, "history", target, offer)

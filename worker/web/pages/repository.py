"""A repository's page."""

from datetime import UTC, datetime

from msgspec import Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.db.repositories import find
from worker.query import failures, files, overview
from worker.query.health import repositories
from worker.questions import resolve, search
from worker.questions.repository import Question
from worker.web.pages import missing, plot
from worker.web.pages.view import View, address
from worker.web.parameters import JobId, Repository

_REFS, _MORE_REFS, _FAILURES = 10, 2000, 100


class Asked(Struct):
    repo: Repository
    path: str = ""
    refs: bool = False
    job: JobId | None = None


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    url = resolve.repository(tx, asked.repo)
    if (id_ := find(tx, url)) is None:
        return missing.page(view, "repository", url, _crawl(view, tx, url, asked.job))
    path = files.from_the_top(asked.path)
    if (kind := files.kind_of(tx, id_, path) if path else "folder") == "file":
        return view.redirect(address("file", repo=url, path=path))
    now = datetime.now(UTC)
    (state,) = (each for each in repositories.read(tx, now).repositories if each.url == url)
    activity = overview.activity(tx, id_, state.commits)
    prefix = f"{path}/" if path else ""
    recent, failed = overview.recent(tx, id_, url, prefix), failures.newest(tx, _FAILURES, id_)
    branches, tags = overview.refs(tx, id_, _MORE_REFS if asked.refs else _REFS)
    crawled = state.crawled_at or branches.total or tags.total or (state.crawling and not asked.job)
    return view.render(
        "repository.html",
        url=url,
        now=now,
        repository=state,
        stored=Question(url).answer(tx),
        activity=activity,
        plot=plot.of_days(activity.days) if activity.days else None,
        offer=None if crawled else _crawl(view, tx, url, asked.job),
        failures=failed,
        ways_out=failures.ways_out(tx, failed),
        recent=recent,
        newest=search.as_hits(tx, recent.newest),
        sweeping=overview.SWEEPING_FILES,
        prefix=prefix,
        is_folder=kind == "folder",
        branches=branches,
        tags=tags,
    )


def _crawl(view: View, tx: Transaction, url: str, job: int | None) -> missing.Offer:
    back = address("repository", repo=url)
    return missing.offer(view, tx, Question(url), back, job, "ingest", url)

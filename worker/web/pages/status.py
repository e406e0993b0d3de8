"""The status page."""

from typing import NamedTuple
from urllib.parse import urlencode

from starlette.responses import Response

from worker.db.connection import Transaction
from worker.query import failures
from worker.query.health import backlog, commits, repositories
from worker.query.health.backlog import Backlog, Host
from worker.query.health.repositories import Repository
from worker.text import count
from worker.web.pages import plot
from worker.web.pages.view import View

_REPOSITORIES, _FAILURES, _COMMITS = 40, 10, 10


class Verdict(NamedTuple):
    tone: str
    words: str


def page(view: View, hosts: list[Host] | None, tx: Transaction) -> Response:
    now = tx.value("SELECT now()")
    work, arrivals = backlog.read(tx), commits.arrivals(tx, now)
    known = repositories.read(tx, now).repositories
    known.sort(key=_most_notable_first)
    found, failed = backlog.problems(work, hosts), failures.newest(tx, _FAILURES)
    return view.render(
        "status.html",
        now=now,
        backlog=work,
        verdict=_verdict(work, found, known),
        problems=found,
        plot=plot.of_arrivals(arrivals),
        arrivals=arrivals,
        repositories=known if "all" in view.query else known[:_REPOSITORIES],
        repository_count=len(known),
        show_all=urlencode({**view.query, "all": 1}),
        failures=failed,
        ways_out=failures.ways_out(tx, failed),
        commits=commits.newest(tx, _COMMITS),
    )


def _verdict(work: Backlog, found: list[str], known: list[Repository]) -> Verdict:
    if found:
        return Verdict("bad", "Needs attention")
    if stale := sum(repository.stale for repository in known):
        return Verdict("bad", f"{stale:,} stale")
    if work.failed:
        return Verdict("warn", count(work.failed, "failure"))
    return Verdict("good", "Working" if work.pending or work.running else "Idle")


def _most_notable_first(repository: Repository) -> tuple[int, ...]:
    # A routine crawl that has found nothing does not count, or the rows would keep jumping.
    busy = repository.crawl_found > 0
    return not repository.stale, not repository.crawl_failed, not busy, -repository.commits

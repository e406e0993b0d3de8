"""The status page."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from worker.db.connection import Database
from worker.query import failures
from worker.query.health import backlog, commits, problems, repositories
from worker.query.health.backlog import OPEN_STATES, Backlog
from worker.query.health.hosts import Host
from worker.query.health.repositories import Repository
from worker.query.health.snapshot import snapshot
from worker.targets import project_name
from worker.text import count, printable, span
from worker.web import plot

REFRESH_SECONDS = 5
_REPOSITORIES, _FAILURES, _COMMITS = 40, 10, 10

# Should markup ever slip through the escaping, the browser will neither run nor fetch anything.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",  # the page's own URL may hold the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Verdict(NamedTuple):
    tone: str
    words: str


def _as_text(value: object) -> object:
    """Escaping stops markup, but not the characters that turn the text around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("worker.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "count": count,
    "name": project_name,
    "number": "{:,}".format,
    "percent": "{:.2f}%".format,
    "span": span,
}
_templates.globals |= {"refresh_seconds": REFRESH_SECONDS, "open_states": OPEN_STATES}


def render(database: Database, hosts: list[Host] | None, query: Mapping[str, str]) -> str:
    with snapshot(database) as (tx, now):
        work = backlog.read(tx)
        failed = failures.newest(tx, _FAILURES)
        newest = commits.newest(tx, _COMMITS)
        arrivals = commits.arrivals(tx, now)
        known = repositories.read(tx, now).repositories
    known.sort(key=_most_notable_first)
    found = problems.find(work, hosts)
    return _templates.get_template("status.html").render(
        now=now,
        backlog=work,
        verdict=_verdict(work, found, known),
        problems=found,
        plot=plot.draw(arrivals),
        repositories=known if "all" in query else known[:_REPOSITORIES],
        repository_count=len(known),
        show_all=urlencode({**query, "all": 1}),
        failures=failed,
        commits=newest,
    )


def render_outage(cause: str) -> str:
    return _templates.get_template("outage.html").render(cause=cause)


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

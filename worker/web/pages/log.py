"""A range's page."""

from collections import Counter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from starlette.responses import Response

from worker.db import messages
from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.query.reading import attempt
from worker.questions import resolve
from worker.questions.log import Log, Question
from worker.render import log as render
from worker.text import command_line
from worker.web.pages import missing, nesting
from worker.web.pages.view import View, address
from worker.web.parameters import JobId, PageNumber, Repository, Revision

ROWS = 2000  # on a page
WHOLE = 20_000  # the most commits that are read at once, to count them and keep rolls together


class Asked(Struct):
    repo: Repository
    old: Revision
    new: Revision
    path: list[str] = []
    net: bool = False
    page: PageNumber = 1
    format: Literal["html", "markdown"] = "html"
    job: JobId | None = None


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    url = resolve.repository(tx, asked.repo)
    question = Question(url, asked.old, asked.new, tuple(asked.path), deps=True, net=asked.net)
    target = f"{url}/+log/{asked.old}..{asked.new}"
    back = address("log", repo=url, old=asked.old, new=asked.new, path=asked.path, net=asked.net)
    command = ("log", target, "--deps", *["--net"] * asked.net)
    offer = missing.offer(view, tx, question, back, asked.job, *command)
    try:
        with attempt(tx):
            found = replace(question, limit=_most(tx, question)).answer(tx)
    except NotStoredError:
        if asked.format == "markdown":
            raise
        return missing.page(view, "net change" if asked.net else "range", target, offer)
    if asked.format == "markdown":
        return _markdown(view, found, command)
    if found.more:
        own = replace(question, deps=False, skip=(asked.page - 1) * ROWS, limit=ROWS).answer(tx)
        nodes, pages, more = nesting.tree(tx, own), None, own.more
    else:
        paged = nesting.pages(nesting.tree(tx, found), ROWS)
        nodes, pages, more = paged[min(asked.page, len(paged)) - 1], len(paged), False
    here = {"repo": url, "old": found.old, "new": found.new}
    unopened = [each.path for each in found.dependencies if each.failed]
    return view.render(
        "log.html",
        q=f"{url}/+log/{found.old}..{found.new}",
        log=found,
        summary=f"Over {WHOLE:,} commits" if found.more else render.summary(found),
        nodes=nodes,
        here=here,
        narrowed=here | {"path": found.paths, "net": asked.net},
        page=min(asked.page, pages or asked.page),
        pages=pages,
        more=more,
        offer=offer,
        sizes=Counter(entry.dependency for entry in found.entries if entry.sha),
        unopened=unopened,
        unconfirmed=list(render.unconfirmed(found)),
        causes=render.causes(found),
        # Otherwise asking again would meet the same refusals.
        fetchable=bool(unopened) and question.can_open_more(tx),
        rederive=messages.DUE if messages.is_due(tx) else None,
    )


def _most(tx: Transaction, question: Question) -> int:
    """Where the range is known to be too large, one entry shows that as well as all."""
    span = question.span(tx)
    is_narrowed = question.net or question.paths or span.ends[1].path
    return WHOLE if is_narrowed or span.require(tx, both_ways=False).size <= WHOLE else 1


def _markdown(view: View, found: Log, command: tuple[str, ...]) -> Response:
    """Text that is copied elsewhere has no notice beside it, so it is whole or refused."""
    if found.more:
        raise UsageError(
            f"The range has over {WHOLE:,} commits. Narrow it, or run: "
            + command_line(*command, "--format=markdown")
        )
    return view.text(render.as_markdown(found))

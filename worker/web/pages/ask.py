"""The box. Text that names one thing leads to its page; any other, to what it may mean."""

import time
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import TimeLimitError
from worker.query.reading import attempt
from worker.questions import search
from worker.questions.search import Hit
from worker.web.pages import readings
from worker.web.pages.readings import Readings
from worker.web.pages.view import View
from worker.web.parameters import Repository

_HITS, _BUG_COMMITS = 50, 500
_SLOW_SECONDS = 1


class Asked(Struct):
    q: Annotated[str, Meta(max_length=4000)] = ""
    repo: Repository | None = None
    words: bool = False  # search for it, whatever else it may name
    after: str | None = None


@dataclass(frozen=True)
class _Search:
    hits: list[Hit]
    more: bool
    slow: bool  # for want of the index
    timed_out: bool


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    if not asked.q:
        return view.redirect("")
    found = Readings(asked.q) if asked.words else readings.read(tx, asked.q)
    if only := found.only_page():
        return view.redirect(only)
    # With no index a search may take seconds, which must not hold up an answer that is at hand.
    searching = found.is_empty() or (found.is_doubtful and search.is_indexed(tx))
    searched = _search(tx, asked) if searching else None
    return view.render(
        "ask.html",
        404 if found.unknown_id and not (searched and searched.hits) else 200,
        q=asked.q,
        asked=asked,
        found=found,
        commits=search.as_hits(tx, found.commits),
        bugs={key: search.as_hits(tx, [*shas][:_BUG_COMMITS]) for key, shas in found.bugs.items()},
        search=searched,
        build_index=search.BUILD_INDEX,
    )


def _search(tx: Transaction, asked: Asked) -> _Search:
    began, indexed = time.monotonic(), search.is_indexed(tx)
    try:
        with attempt(tx):
            hits = search.search(tx, asked.q, asked.repo, _HITS + 1, asked.after)
    except TimeLimitError:
        return _Search([], more=False, slow=not indexed, timed_out=True)
    slow = not indexed and time.monotonic() - began > _SLOW_SECONDS
    return _Search(hits[:_HITS], more=len(hits) > _HITS, slow=slow, timed_out=False)

"""Where a name in a page's address is ambiguous: the same page for each thing that it may mean."""

import re
from collections.abc import Callable
from urllib.parse import urlencode

from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import AmbiguousError
from worker.query import lookups
from worker.query.reading import attempt
from worker.questions import search
from worker.web.pages.view import View
from worker.web.parameters import Asked

# As ingest.resolve and ingest.repository_id word their refusals.
_NAME = re.compile(r"(Revision|Several repositories are named) '((?:[^']|'')+)'")


def or_page(
    page: Callable[[View, Asked, Transaction], Response], view: View, asked: Asked, tx: Transaction
) -> Response:
    try:
        with attempt(tx):
            return page(view, asked, tx)
    except AmbiguousError as error:
        if not (refused := _NAME.match(str(error))):
            raise
        name, is_commit = refused[2].replace("''", "'"), refused[1] == "Revision"
        if is_commit:
            meanings = list(dict.fromkeys(re.findall(r"\b[0-9a-f]{40}\b", str(error))))
        else:
            meanings = lookups.repositories_named(tx, name)
        return view.render(
            "choices.html",
            409,
            name=name,
            pages={meaning: _with(view, name, meaning, is_commit) for meaning in meanings},
            commits={hit.sha: hit for hit in search.as_hits(tx, meanings)},
        )


def _with(view: View, name: str, meaning: str, is_commit: bool) -> str:
    start = re.compile(rf"(?:^|(?<=^commit/)){re.escape(name)}(?![\w.-])")
    pairs = [
        (key, value if is_commit and key in ("repo", "path") else start.sub(meaning, value))
        for key, value in view.query.multi_items()
        if key != "token"
    ]
    route = start.sub(meaning, view.route) if view.route.startswith("commit/") else view.route
    return f"{view.root}{route}?{urlencode(pairs, safe=':/')}"

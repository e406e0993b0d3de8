"""Where a name in a page's address is ambiguous: the same page for each thing that it may mean."""

import re
from collections.abc import Callable
from urllib.parse import urlencode

from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import AmbiguousError, NotStoredError
from worker.query import lookups
from worker.query.reading import attempt
from worker.questions import search
from worker.web import errors
from worker.web.pages.view import View
from worker.web.parameters import Asked

# As ingest.resolve and ingest.repository_id word their refusals.
_NAME = re.compile(
    r"(Revision|Several repositories are named|No stored repository is named) '((?:[^']|'')+)'"
)
_OF_REPOSITORIES = ("repo", "into")


def or_page(
    page: Callable[[View, Asked, Transaction], Response], view: View, asked: Asked, tx: Transaction
) -> Response:
    try:
        with attempt(tx):
            return page(view, asked, tx)
    except (AmbiguousError, NotStoredError) as error:
        if not (refused := _NAME.match(str(error))):
            raise
        name, is_commit = refused[2].replace("''", "'"), refused[1] == "Revision"
        if is_commit:
            meanings = list(dict.fromkeys(re.findall(r"\b[0-9a-f]{40}\b", str(error))))
        else:  # also by how its name ends, as the box takes it
            meanings = lookups.repositories_named(tx, name)
        if not meanings or (is_commit and not isinstance(error, AmbiguousError)):
            raise
        return view.render(
            "choices.html",
            errors.status_of(error),
            name=name,
            pages={meaning: _with(view, name, meaning, is_commit) for meaning in meanings},
            commits={hit.sha: hit for hit in search.as_hits(tx, meanings)},
        )


def _with(view: View, name: str, meaning: str, is_commit: bool) -> str:
    # A commit's name may stand anywhere in a pasted URL, a range or a build's ID.
    before = r"(?:(?<![^/+\s])|(?<=\.\.))" if is_commit else "^"
    found = re.compile(rf"{before}{re.escape(name)}(?![\w-]|\.\w)")

    def meant(key: str, value: str) -> str:
        may_hold_it = key == "q" or (key != "path" and is_commit != (key in _OF_REPOSITORIES))
        return found.sub(lambda _: meaning, value) if may_hold_it else value

    pairs = [(key, meant(key, value)) for key, value in view.query.multi_items() if key != "token"]
    return f"{view.root}{meant('id', view.route)}?{urlencode(pairs, safe=':/')}"

"""A range's suspects for a pasted failure.

The failure is posted, and never a part of the address: a log may be long, and may hold secrets.
"""

from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.query.reading import attempt
from worker.questions import resolve
from worker.questions.suspects import Question
from worker.render import suspects as render
from worker.web.pages import missing
from worker.web.pages.view import View, address
from worker.web.parameters import JobId, Repository, Revision

_SUSPECTS = 20


class Asked(Struct):
    repo: Repository
    old: Revision
    new: Revision
    path: list[str] = []
    failure: str = ""
    fetch: bool = False
    format: Literal["html", "markdown"] = "html"
    job: JobId | None = None

    def question(self) -> Question:
        paths = tuple(self.path)
        return Question(self.repo, self.old, self.new, self.failure, paths, limit=_SUSPECTS)


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    url, question = resolve.repository(tx, asked.repo), asked.question()
    here = {"repo": url, "old": asked.old, "new": asked.new, "path": asked.path}
    target = f"{url}/+log/{asked.old}..{asked.new}"
    command = ["suspects", target, *(f"--path={path}" for path in asked.path)]
    command += ["--failure", "FILE"] * bool(asked.failure)
    offer = missing.offer(view, tx, question, address("suspects", **here), asked.job, *command)
    try:
        with attempt(tx):
            found = question.answer(tx)
    except NotStoredError:
        found = None
    if found and asked.format == "markdown":
        return view.text(render.as_markdown(found))
    return view.render(
        "suspects.html",
        200 if found else 404,
        q=target,
        here=here,
        failure=asked.failure,
        found=found,
        summary=found and render.summary(found),
        remarks=render.remarks(found) if found else [],
        offer=offer,
    )

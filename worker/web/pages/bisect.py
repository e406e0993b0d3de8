"""A bisection's page. Its address holds the marks, which are all of its state."""

from msgspec import Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.query.reading import attempt
from worker.questions import resolve
from worker.questions.bisect import Question
from worker.render import bisect as render
from worker.web.pages import missing
from worker.web.pages.view import View, address
from worker.web.parameters import JobId, Repository, Revision


class Asked(Struct):
    repo: Repository
    old: Revision
    new: Revision
    good: list[str] = []
    bad: list[str] = []
    skip: list[str] = []
    job: JobId | None = None


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    url = resolve.repository(tx, asked.repo)
    marks = {"good": asked.good, "bad": asked.bad, "skip": asked.skip}
    good, bad, skip = map(tuple, marks.values())
    question = Question(url, asked.old, asked.new, good, bad, skip)
    target = f"{url}/+log/{asked.old}..{asked.new}"
    back = address("bisect", repo=url, old=asked.old, new=asked.new, **marks)
    flags = [f"--{verdict}={id_}" for verdict, ids in marks.items() for id_ in ids]
    offer = missing.offer(view, tx, question, back, asked.job, "bisect", target, *flags)
    try:
        with attempt(tx):
            found = question.answer(tx)
    except NotStoredError:
        return missing.page(view, "range with its rolls", target, offer)

    def marked(verdict: str, ids: list[str]) -> str:
        """By the ends' IDs, so that a branch that moves on cannot change the search."""
        ends = {"repo": url, "old": found.old_sha, "new": found.new_sha}
        return view.link("bisect", **ends, **marks | {verdict: ids})

    return view.render(
        "bisect.html",
        q=target,
        found=found,
        marks=marks,
        marked=marked,
        progress=render.progress(found),
        remarks=render.remarks(found),
        offer=offer,
    )

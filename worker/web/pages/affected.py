"""A part of a fix's page: the commit that brought the flaw in, and the refs that have the flaw."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.query.reading import attempt
from worker.questions.affected import Affected, Question, RefVerdict
from worker.render import affected as render
from worker.web.pages import missing
from worker.web.pages.view import View, address


@dataclass(frozen=True)
class Part:
    offer: missing.Offer
    found: Affected | None
    summary: list[str]
    runs: list[list[RefVerdict]]


def part(
    view: View, tx: Transaction, url: str, sha: str, introduced: Sequence[str], job: int | None
) -> Part:
    question = Question(url, sha, tuple(introduced))
    back = address(f"commit/{sha}", repo=url, affected=True, introduced=introduced)
    command = ("affected", f"{url}/+/{sha}", *(f"--introduced={one}" for one in introduced))
    offer = missing.offer(view, tx, question, back, job, *command)
    with suppress(NotStoredError), attempt(tx):
        found = question.answer(tx)
        return Part(offer, found, render.summary(found), render.runs(found.refs))
    return Part(offer, None, [], [])

"""A part of a commit's page: the rolls that brought it into the repositories that pin its own."""

from contextlib import suppress
from dataclasses import dataclass

from worker.db.connection import Transaction
from worker.errors import NotStoredError, TimeLimitError
from worker.query.reading import attempt
from worker.questions import resolve
from worker.questions.carried import Carried, Question
from worker.render.carried import doubt, notes
from worker.web.pages import missing
from worker.web.pages.view import View, address

_ANSWERED, _LISTED = 3, 30  # each answer is a search of a whole history

_PARENTS = """
SELECT DISTINCT r.url
FROM ingest.dependency_urls u JOIN ingest.repositories r ON r.id = u.repository_id
WHERE u.followed = %(url)s AND r.url <> %(url)s ORDER BY 1 LIMIT %(limit)s
"""


@dataclass(frozen=True)
class Parent:
    url: str
    found: Carried | None
    offer: missing.Offer

    @property
    def doubt(self) -> str | None:
        return doubt(self.found) if self.found else None

    @property
    def notes(self) -> list[str]:
        return list(notes(self.found)) if self.found else []


@dataclass(frozen=True)
class Part:
    parents: list[Parent]
    others: list[str]  # that pin it too, and were not searched


def part(
    view: View, tx: Transaction, url: str, sha: str, chosen: str | None, job: int | None
) -> Part:
    """For the `chosen` repository, or else the first few that are known to pin this one."""
    known = tx.column(_PARENTS, url=url, limit=_LISTED)
    asked = [resolve.repository(tx, chosen)] if chosen else known[:_ANSWERED]
    parents, job = [], job if chosen else None
    for parent in asked:
        question, found = Question(parent, sha, url), None
        with suppress(NotStoredError, *[TimeLimitError] * (not chosen)), attempt(tx):
            found = question.answer(tx)
        back = address(f"commit/{sha}", repo=url, into=parent)
        command = ("carried", f"{url}/+/{sha}", "--in", parent)
        parents.append(
            Parent(parent, found, missing.offer(view, tx, question, back, job, *command))
        )
    return Part(parents, [other for other in known if other not in asked])

"""What is not stored: the command that fetches it, and the button that queues the same."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.jobs.question import load
from worker.query import job_status, jobs
from worker.query.health import backlog
from worker.query.job_status import JobStatus
from worker.questions.ask import Question
from worker.targets import host_of
from worker.text import command_line
from worker.web import parameters
from worker.web.pages.view import View

_QUESTION_OF = "SELECT revision FROM ingest.jobs WHERE id = %(id)s"


class Form(Struct):
    name: Annotated[str, Meta(pattern=r"^[a-z_]+$")]  # of the question
    fields: str
    back: Annotated[str, Meta(pattern=r"^[a-z]+(/[^/?]+)?\?[!-~]+$")]

    def question(self) -> Question[Any]:
        try:
            question: Question[Any] = load(self.name, msgspec.json.decode(self.fields))
        except msgspec.DecodeError:
            raise UsageError("The form is damaged. Load the page again.") from None
        return question

    def following(self, job: int) -> str:
        return f"{self.back}&job={job}"


@dataclass
class Offer:
    form: Form
    command: str
    allowed: bool  # the viewer may press the button
    job: JobStatus | None  # that the button has queued
    unattended: bool = False  # no worker would take it
    setback: str | None = None  # why a part of it is being tried again

    @property
    def pending(self) -> bool:
        return self.job is not None and self.job.state == "pending"


def read_form(body: bytes) -> Form:
    return parameters.read(parameters.of_form(body), Form)


def offer(
    view: View,
    tx: Transaction,
    question: Question[Any],
    back: str,
    job_id: int | None,
    *command: str,
) -> Offer:
    """`back` is the page's own address, and `command` what fetches the same in a shell."""
    # A page may have several buttons, and the job is that of the one that was pressed.
    job = _status(tx, job_id) if tx.value(_QUESTION_OF, id=job_id) == question.name else None
    form = Form(question.name, msgspec.json.encode(question).decode(), back)
    urls = question.urls(tx)
    found = Offer(form, command_line(*command), view.permit.may_fetch(tx, *urls), job)
    if job and found.pending:
        work = backlog.read(tx)
        found.unattended = not all(stage.workers for stage in work.stages)
        # It may be waiting behind someone else's job, such as a crawl that was already running.
        hosts = set(map(host_of, urls))
        others = (trouble.cause for trouble in work.troubles if trouble.host in hosts)
        found.setback = jobs.read(tx, [job.id])[0].last_error or next(others, None)
    return found


def is_pending(tx: Transaction, job_id: int | None) -> bool:
    return (job := _status(tx, job_id)) is not None and job.state == "pending"


def _status(tx: Transaction, job_id: int | None) -> JobStatus | None:
    try:
        return job_status.read(tx, [job_id])[0] if job_id else None
    except NotStoredError:
        return None  # a shared address outlives its job


def page(view: View, what: str, target: str, found: Offer) -> Response:
    return view.render("missing.html", 404, what=what, offer=found, q=target)

"""What is not stored: the command that fetches it, and the button that queues it."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from msgspec import Meta, Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.query import job_status, repositories
from worker.query.health import backlog
from worker.query.job_status import JobStatus
from worker.query.reading import attempt
from worker.targets import canonical_repository
from worker.targets.urls import looks_like_url
from worker.text import as_text, command_line
from worker.web import parameters
from worker.web.enqueue import EnqueueRequest
from worker.web.pages.view import View


class Form(Struct):
    target: str
    back: Annotated[str, Meta(pattern=r"^(commit/[^/?]+|log|repository|ask)\?[!-~]+$")]
    deps: bool = False

    def request(self) -> EnqueueRequest:
        return EnqueueRequest([self.target], deps=self.deps)

    def following(self, job: int) -> str:
        return f"{self.back}&job={job}"


@dataclass(frozen=True)
class Offer:
    form: Form
    command: str
    job: JobStatus | None  # that the button has queued
    unattended: bool  # no worker would take it

    @property
    def pending(self) -> bool:
        return self.job is not None and self.job.state == "pending"


def read_form(body: bytes) -> Form:
    return parameters.read(parse_qsl(as_text(body).read()), Form)


def repository_url(tx: Transaction, given: str) -> str:
    """A name must be that of a stored repository, but a URL need not be."""
    try:
        with attempt(tx):
            return repositories.stored_url(tx, given)
    except NotStoredError:
        if not looks_like_url(given):
            raise
        return canonical_repository(given)


def offer(tx: Transaction, form: Form, job_id: int | None, *command: str) -> Offer:
    try:
        job = job_status.read(tx, [job_id])[0].deciding if job_id else None
    except NotStoredError:
        job = None  # a shared address outlives its job
    unattended = bool(job) and not all(stage.workers for stage in backlog.read(tx).stages)
    return Offer(form, command_line(*command or ("ingest", form.target)), job, unattended)


def page(view: View, what: str, found: Offer) -> Response:
    return view.render("missing.html", 404, what=what, offer=found, q=found.form.target)

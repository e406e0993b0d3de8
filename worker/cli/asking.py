"""What the commands that ask a question share: their options, fetching, and the exit status."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any
from uuid import UUID

import click

from worker.cli import foreground, options
from worker.cli.options import Command
from worker.cli.output import print_json, say
from worker.control.submit import submit
from worker.db.connection import Transaction
from worker.errors import PermanentError, UsageError
from worker.ledger import changes
from worker.ledger.job import Options
from worker.query import job_status
from worker.query.reading import reading
from worker.questions import ask, resolve
from worker.questions.ask import Answer, Asked, Question
from worker.runtime import services
from worker.targets import DocumentTarget
from worker.text import span


@dataclass(frozen=True)
class Asking:
    """How the user wants a question asked and answered."""

    form: str
    offline: bool
    timeout: float | None

    def ask(
        self,
        question: Question[Answer],
        text: Callable[[Answer], Iterable[str]],
        json: Callable[[Answer], object] = lambda answer: answer,
        notes: Callable[[Answer], Iterable[str]] = lambda _: (),
        gap: Callable[[Answer], str | None] = lambda _: None,
    ) -> None:
        """Prints the answer. The exit status is 1 if that is not confirmed, or has a `gap`."""
        asked = self.get(question)
        if self.form == "json":
            print_json(json(asked.answer))
        else:
            for line in text(asked.answer):
                print(line)
        age = _age(asked.answer) if self.offline or asked.problem else []
        for note in (*notes(asked.answer), *(f"Note: {note}" for note in asked.notes), *age):
            say(note)
        if problem := asked.problem or gap(asked.answer):
            raise PermanentError(problem)

    def get(self, question: Question[Answer]) -> Asked[Answer]:
        with services.connect(create=bool(question.repository)) as running:
            run = None if self.offline else partial(self._fetch, running)
            return ask.ask(running.database, question, run)

    def commit(self, text: str, repo: str | None) -> tuple[str | None, str]:
        """The repository and revision of a COMMIT argument. A saved document is stored first."""
        repository, named = resolve.commit_in(text, repo, options.url_of)
        return repository, named if isinstance(named, str) else self._store(named)

    def _fetch(
        self, running: services.Services, queue: Callable[[Transaction, UUID], int]
    ) -> str | None:
        running.database.close()  # the workers are forked, and must not share its connections
        ids: list[int] = []
        with services.connect(redis=True) as own:
            outcome = foreground.run(
                own, lambda tx, mark: ids.append(queue(tx, mark)), self.timeout
            )
            with reading(own.database) as tx:
                (job,) = job_status.read(tx, ids)
        for note in outcome.notes:
            say(f"Note: {note}")
        if job.state == "pending":
            return f"Timed out; the work stays queued. {outcome.last_error or ''}".strip()
        return job.error

    def _store(self, document: DocumentTarget) -> str:
        with services.connect(redis=True, create=True) as running:
            ids: list[int] = []
            outcome = foreground.run(
                running,
                lambda tx, mark: ids.extend(submit(tx, [document], Options(), mark)),
                self.timeout,
            )
            with running.database.transaction() as tx:
                shas: list[str] = changes.read(tx, ids)[0].progress.get("stored", [])
        if outcome.failures or outcome.open_jobs:
            raise PermanentError(outcome.failures[0][1] if outcome.failures else "Timed out.")
        if len(shas) > 1:
            raise UsageError(
                f"That document's {len(shas):,} commits are stored. Show one by its ID."
            )
        if not shas:
            raise UsageError("That document lists no commit. Save one from REPO/+/ID?format=JSON.")
        return shas[0]


def question(*forms: str) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a question's command, with these formats besides text and JSON.

    The function gets an `Asking` as its first argument.
    """

    def decorate(function: Callable[..., None]) -> click.Command:
        def run(form: str, as_json: bool, offline: bool, timeout: float | None, **own: Any) -> None:
            function(Asking("json" if as_json else form, offline, timeout), **own)

        command = click.command()(function)
        command.callback = run
        for option in (_format("text", *forms, "json"), options.as_json, _offline, options.timeout):
            option(command)
        return command

    return decorate


def a_range(command: Command) -> Command:
    """Gives the command `text` and `repo`."""
    help_ = "The repository of OLD..NEW, by its URL or name."
    command = click.option("--repo", metavar="URL", help=help_)(command)
    return click.argument("text", metavar="RANGE")(command)


paths = click.option(
    "--path",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Only commits that touch this folder, file, file's name or glob; repeatable.",
)
no_deps = click.option("--no-deps", is_flag=True, help="Do not look inside rolls.")
_offline = click.option("--offline", is_flag=True, help="Ask no host: answer from what is stored.")


def _format(*forms: str) -> Callable[[Command], Command]:
    choice = click.Choice(forms, case_sensitive=False)
    return click.option("--format", "form", type=choice, default=forms[0], show_default=True)


def _age(answer: object) -> list[str]:
    if not (as_of := getattr(answer, "as_of", None)):
        return []
    time = datetime.fromisoformat(as_of)
    ago = span((datetime.now(UTC) - time).total_seconds())
    return [f"This is the stored answer, as of {time:%Y-%m-%d %H:%M:%S} UTC, {ago} ago."]

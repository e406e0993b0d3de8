"""Targets that come over HTTP: never a file, and only on hosts that the operator has named."""

import re
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from worker.control import option_values
from worker.control.submit import submit
from worker.db.connection import Database
from worker.errors import NotStoredError, TargetError
from worker.ledger.job import Options
from worker.query.reading import refusals
from worker.questions import ask, resolve
from worker.questions.ask import Question
from worker.records import Via
from worker.targets import DocumentTarget, IndexTarget, Target
from worker.targets.names import UrlOf, parse_named
from worker.web.auth import Permit

WANTED = '{"targets": ["URL or ID", ...]}, with "repo": "URL" for bare IDs'


class EnqueueRequest(Struct, forbid_unknown_fields=True):
    """Targets, with the options of the `enqueue` command."""

    targets: list[str]
    repo: Annotated[str | None, Meta(description="The repository of bare IDs and refs.")] = None
    refs: Annotated[list[str], Meta(description="Crawl only the refs that fit a glob.")] = []
    since: Annotated[str | None, Meta(description="End a crawl at this ISO date.")] = None
    patches: Annotated[bool, Meta(description="Also get line counts.")] = False
    deps: Annotated[bool, Meta(description="Also open the dependencies that are rolled.")] = False
    all_repos: Annotated[bool, Meta(description="Crawl all under a host or prefix.")] = False
    exclude: Annotated[list[str], Meta(description="Globs of names to leave out of those.")] = []
    via: Annotated[Via | None, Meta(description="Read the host in this way from now on.")] = None


class EnqueueResponse(Struct):
    """A job ID for each target, in order."""

    jobs: list[int]


def enqueue(database: Database, asked: EnqueueRequest, permit: Permit) -> list[int]:
    """A job ID for each target. If one is refused, none is queued."""
    options = _options(asked)
    with database.transaction() as tx:
        targets = _targets(asked, partial(resolve.repository, tx))
        permit.require(tx, *map(_url, targets))
        return submit(tx, targets, options)


def fetch(database: Database, question: Question[Any], permit: Permit) -> int:
    """The ID of the job that fetches what a question lacks."""
    with refusals(), database.transaction() as tx:
        permit.require(tx, *question.urls(tx))
        return ask.queue(tx, question)


def _targets(asked: EnqueueRequest, url_of: UrlOf) -> list[Target]:
    if not asked.targets:
        raise HTTPException(400, f"The list of targets is empty. Send {WANTED}.")
    targets = []
    for number, text in enumerate(asked.targets, 1):
        try:
            targets += parse_named(
                text, url_of, repo=asked.repo, all_repos=asked.all_repos, allow_files=False
            )
        except (TargetError, NotStoredError) as error:
            cause = re.sub(r"--(repo|all-repos)\b", r'"\1"', str(error))
            cause = cause.replace('"all-repos"', '"all_repos": true')
            raise HTTPException(400, f"Nothing was queued. Target {number}: {cause}") from None
    return targets


def _options(asked: EnqueueRequest) -> Options:
    try:
        return option_values.options(
            refs=asked.refs,
            since=asked.since,
            patches=asked.patches,
            deps=asked.deps,
            exclude=asked.exclude,
            all_repos=asked.all_repos,
            via=asked.via,
        )
    except ValueError as error:
        raise HTTPException(400, f"Nothing was queued. {error}") from None


def _url(target: Target) -> str:
    assert not isinstance(target, DocumentTarget)
    return target.url if isinstance(target, IndexTarget) else target.repository

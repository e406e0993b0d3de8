"""The `show` command."""

import re
from dataclasses import dataclass

import click

from worker.cli import commit_text, foreground, options
from worker.cli.output import say
from worker.control import submit
from worker.errors import PermanentError, UsageError
from worker.ledger.job import Options
from worker.query import commits
from worker.runtime import services
from worker.targets import CommitTarget, DocumentTarget, Target, canonical_repository, parse_target

_POSITION = re.compile(r"(?:Cr-Commit-Position: *)?(\S+@\{#[0-9]+\}|[#r]?[0-9]+)")
_ID = re.compile(r"[0-9a-fA-F]{4,40}(?:[~^][0-9]*)*")
_NAME = re.compile(r"\w[\w.+/-]*(?:[~^][0-9]*)*")


@dataclass(frozen=True)
class _Wanted:
    repository: str | None
    revision: str | None  # to look for among what is stored
    target: "Target | None"  # to ingest if it is not there


@click.command()
@click.argument("text", metavar="TARGET")
@options.repo
@click.option("--all-refs", is_flag=True, help="List every ref that contains it, however many.")
@options.timeout
def show(text: str, repo: str | None, all_refs: bool, timeout: float | None) -> None:
    """Print one commit with its files, its links and the refs that contain it.

    TARGET is a commit's URL, ID, short ID, position or saved document, or with --repo a ref's name.
    A commit that is not stored is fetched first, if its repository is given.

    \b
    Examples:
      gitiles-ingest show https://go.googlesource.com/go/+/refs/tags/go1.22.0
      gitiles-ingest show a10e42f219
      gitiles-ingest show '#1200345' --repo https://chromium.googlesource.com/chromium/src
    """
    wanted = _read(text.strip(), repo)
    with services.connect(create=wanted.target is not None) as running:
        with running.database.transaction() as tx:
            sha = wanted.revision and commits.find(tx, wanted.repository, wanted.revision)
        if not sha:
            running.database.close()  # the workers are forked, and must not share its connections
            sha = _fetch(wanted, timeout)
        with running.database.transaction() as tx:
            found = commits.read(tx, wanted.repository, sha)
    for line in commit_text.lines(found, all_refs=all_refs):
        print(line)


def _read(text: str, repo: str | None) -> _Wanted:
    if _ID.fullmatch(text) and not repo:
        return _Wanted(None, text, None)
    if (position := _POSITION.fullmatch(text)) and text.isprintable() and not _ID.fullmatch(text):
        return _Wanted(canonical_repository(repo) if repo else None, position[1], None)
    try:
        targets = parse_target(text, repo=repo)
    except UsageError:
        if not (repo and _NAME.fullmatch(text)):
            raise
        targets = parse_target(f"{canonical_repository(repo)}/+/{text}")
    match targets:
        case [CommitTarget() as commit]:
            return _Wanted(commit.repository, commit.revision, commit)
        case [DocumentTarget() as document]:
            return _Wanted(document.repository, None, document)
    raise UsageError(
        "`show` takes one commit, such as REPO/+/ID. For more, use `ingest` and `sql`."
    )


def _fetch(wanted: _Wanted, timeout: float | None) -> str:
    if (target := wanted.target) is None:
        raise PermanentError(
            f"{wanted.revision} names no stored commit. To fetch an ID, add --repo URL; "
            "a position is known only once its commit is ingested."
        )
    ids: list[int] = []
    with services.connect(redis=True) as running:
        outcome = foreground.run(
            running,
            lambda tx, mark: ids.extend(submit.submit(tx, [target], Options(), mark)),
            timeout,
        )
        with running.database.transaction() as tx:
            shas = commits.stored_by(tx, ids[0])
            if wanted.revision and not shas:  # another job brought it, or it has not come
                sha = commits.find(tx, wanted.repository, wanted.revision)
                shas = [sha] if sha else []
    for note in outcome.notes:
        say(f"Note: {note}")
    if outcome.failures:
        raise PermanentError(outcome.failures[0][1])
    if outcome.open_jobs:
        raise PermanentError(f"Timed out; the commit stays queued. {outcome.setback or ''}".strip())
    if len(shas) > 1:
        raise UsageError(f"That document's {len(shas):,} commits are stored. Show one by its ID.")
    if not shas:
        raise UsageError("That document lists no commit. Save one from REPO/+/ID?format=JSON.")
    return shas[0]

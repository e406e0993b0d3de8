"""The `carried` command."""

import click
import msgspec

from worker.cli import lookup, options
from worker.cli.output import print_json, print_lines
from worker.control import dependencies
from worker.db.connection import Database
from worker.errors import PermanentError
from worker.ledger.job import Options
from worker.query import carried as rolls
from worker.query import commits
from worker.query.carried import Carried
from worker.query.log_text import SHORT_ID
from worker.query.reading import reading
from worker.runtime import services
from worker.targets import RepositoryTarget, canonical_repository, is_id


@click.command()
@click.argument("text", metavar="COMMIT")
@click.option(
    "--in",
    "parent",
    required=True,
    metavar="REPOSITORY",
    help="The repository that rolls the dependency: a URL, or a stored one's name.",
)
@options.repo
@options.as_json
@options.timeout
def carried(text: str, parent: str, repo: str | None, as_json: bool, timeout: float | None) -> None:
    """List the rolls that brought a dependency's commit in, or took it out.

    COMMIT is anything that `show` takes. The search follows the default branch, and fetches what
    it lacks. It reads only some versions of a long history: docs/dependencies.md says which.

    \b
    Example:
      gitiles-ingest carried 113784c9cf --in https://chromium.googlesource.com/angle/angle
    """
    url, revision = canonical_repository(options.repository_url(parent) or ""), text.strip().lower()
    if repo or not is_id(revision):  # else the dependencies are asked for it
        with lookup.commit(text, repo, timeout) as found:
            revision = found.sha
    with services.connect(create=True) as running:
        answer = _stored(running.database, url, revision)
        if answer is None or answer.problem or not answer.has_it:
            answer = _fetched(running.database, url, revision, answer, timeout)
    if as_json:
        print_json(msgspec.to_builtins(answer))
    else:
        print_lines(*_lines(answer))
    if answer.problem:
        raise PermanentError(f"The answer is in doubt: {answer.problem}")


def _stored(database: Database, url: str, revision: str) -> Carried | None:
    with reading(database) as tx:
        sha = rolls.is_crawled(tx, url) and commits.find(tx, None, revision)
        return rolls.read(tx, url, sha) if sha else None


def _fetched(
    database: Database, url: str, revision: str, stored: Carried | None, timeout: float | None
) -> Carried:
    """A tip that lacks the commit may only be out of date, so that is crawled again."""
    with reading(database) as tx:
        branch = rolls.default_branch(tx, url)
        crawled = not rolls.is_crawled(tx, url) or (stored is not None and not stored.has_it)
    if crawled:
        lookup.fetch(
            database, [RepositoryTarget(url)], Options(refs=(branch or "refs/heads/*",)), timeout
        )
    outcome = lookup.run(
        database, lambda tx, mark: dependencies.search_rolls(tx, mark, url, revision), timeout
    )
    if (answer := _stored(database, url, revision)) is None:
        causes = [cause for _, cause in outcome.failures]
        raise PermanentError(next(iter(causes), f"{url} moved meanwhile. Ask again."))
    return (
        answer if crawled or answer.has_it else _fetched(database, url, revision, answer, timeout)
    )


def _lines(answer: Carried) -> list[str]:
    sha = answer.sha[:SHORT_ID]
    if answer.rolls:
        return [
            f"{roll.sha[:SHORT_ID]}  {'in ' if roll.added else 'out'}  "
            f"{(roll.committed_at or '').partition('T')[0]}  {roll.dependency}  {roll.subject}"
            for roll in answer.rolls
        ]
    if answer.problem:
        return []
    if answer.is_dependency:
        return [f"No roll has brought {sha} into {answer.repository}."]
    return [
        f"No dependency of {answer.repository} is a repository that holds {sha}.",
        "If one is the same project at another URL, give the commit by that URL.",
    ]

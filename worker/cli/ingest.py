"""The commands that put work in the ledger."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import click

from worker.cli import foreground, options
from worker.cli.output import say
from worker.control import submit
from worker.errors import NotStoredError, UsageError
from worker.ledger import leases
from worker.ledger.job import Options
from worker.pipeline.queues import wake_workers
from worker.runtime import services
from worker.targets import (
    BadLine,
    HistoryTarget,
    IndexTarget,
    RepositoryTarget,
    Target,
    parse_target,
    read_list,
)
from worker.text import count

_IDS_ON_A_TERMINAL = 20
_BAD_LINES_SHOWN = 100


@click.command()
@options.targets
@options.timeout
def ingest(timeout: float | None, **given: Any) -> int:
    """Store commits, ranges or whole repositories, and wait for them.

    A TARGET is a Gitiles URL of a commit, a range, a ref's log or a repository; an ID with --repo;
    or a saved Gitiles JSON document, or a folder of them.

    \b
    Examples:
      gitiles-ingest ingest https://go.googlesource.com/example
      gitiles-ingest ingest https://go.googlesource.com/go/+log/go1.22.0..go1.22.1
      gitiles-ingest ingest --repo https://go.googlesource.com/go --from-file ids.txt
    """
    wanted = _read(**given)
    with services.connect(redis=True, create=True) as running:
        outcome = foreground.run(
            running,
            lambda tx, mark: submit.submit(tx, wanted.targets, wanted.options, mark),
            timeout,
        )
    return foreground.report(outcome, wanted.bad_lines, wanted.targets)


@click.command()
@options.targets
def enqueue(**given: Any) -> int:
    """Queue targets for running workers, and print their job IDs.

    It takes the same targets as `ingest`.

    \b
    Example:
      git log --format=%H -500 | gitiles-ingest enqueue --repo https://host/repo --from-file -
    """
    wanted = _read(**given)
    with services.connect(start=False) as running:
        with running.database.transaction() as tx:
            ids = submit.submit(tx, wanted.targets, wanted.options)
            served = leases.anyone_serves(tx, "store")  # every job ends there
        wake_workers(running.settings, running.database)
    if len(ids) <= _IDS_ON_A_TERMINAL or not sys.stdout.isatty():
        sys.stdout.writelines(f"{id_}\n" for id_ in ids)
    next_step = (
        "Follow the work with: gitiles-ingest status"
        if served
        else "No worker is running to store them. Run: gitiles-ingest up"
    )
    say(f"Queued {count(len(set(ids)), 'target')}." + f" {next_step}" * bool(ids))
    return int(wanted.bad_lines > 0)


@dataclass
class Asked:
    targets: list[Target]
    options: Options
    bad_lines: int = 0


def _read(
    *,
    texts: Sequence[str],
    lists: Sequence[BinaryIO],
    repo: str | None,
    all_repos: bool,
    refs: tuple[str, ...],
    since: int | None,
    patches: bool,
    deps: bool,
    exclude: tuple[str, ...],
) -> Asked:
    """A wrong argument refuses the whole call. A wrong line of a list costs only itself."""
    if not (texts or lists or repo):
        raise UsageError("Nothing to ingest. Give a URL, an ID with --repo, or --from-file FILE.")
    if not (texts or lists):
        raise UsageError(
            "--repo only says where IDs are. To crawl it, give its URL as the target; "
            "to read IDs from a pipe, add --from-file -"
        )
    if "-" in texts:
        raise UsageError("To read targets from standard input, write: --from-file -")
    options.require_index(exclude, all_repos)
    try:
        repo = options.repository_url(repo)
    except NotStoredError as error:
        raise UsageError(f"--repo is neither a URL nor a stored name. {error}") from None
    targets = [t for text in texts for t in parse_target(text, repo=repo, all_repos=all_repos)]
    asked = Asked(targets, Options(refs, since, patches, deps, exclude))
    for stream in lists:
        _read_list(asked, stream, repo, all_repos)
    if asked.bad_lines > _BAD_LINES_SHOWN:
        say(f"... and {count(asked.bad_lines - _BAD_LINES_SHOWN, 'more line')} with no target.")
    crawled = RepositoryTarget | HistoryTarget | IndexTarget
    if (refs or since is not None) and not any(isinstance(t, crawled) for t in targets):
        say("Note: --ref and --since limit crawls, and none of these targets is one.")
    return asked


def _read_list(asked: Asked, stream: BinaryIO, repo: str | None, all_repos: bool) -> None:
    empty = True
    for item in read_list(stream, repo=repo, all_repos=all_repos):
        empty = False
        if not isinstance(item, BadLine):
            asked.targets.append(item)
            continue
        asked.bad_lines += 1
        if asked.bad_lines <= _BAD_LINES_SHOWN:
            say(f"{stream.name}, line {item.number}: {item.reason}")
    if empty:
        say(f"Note: {stream.name} lists no target.")

"""The command `ingest`, and reading its targets."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, BinaryIO

import click

from worker.cli import options
from worker.cli.output import say
from worker.errors import NotStoredError, UsageError
from worker.ledger.job import Options
from worker.records import Via
from worker.runtime.embedded import Servers
from worker.settings import Settings
from worker.targets import (
    BadLine,
    HistoryTarget,
    IndexTarget,
    RepositoryTarget,
    Target,
    read_list,
)
from worker.targets.names import parse_named, with_url
from worker.text import count

_FOREGROUND, _SERVICES = "worker.cli.foreground", "worker.runtime.services"
_FOR_THE_SCHEMA = (_SERVICES, "alembic.command")
_BAD_LINES_SHOWN = 100


@click.command()
@options.targets
@options.timeout
def ingest(timeout: float | None, **given: Any) -> int:
    """Store commits, ranges or whole repositories, and wait for them.

    A TARGET is the URL of a commit, a range, a ref's log or a repository, on Gitiles or any other
    Git host; an ID with --repo; or a saved Gitiles JSON document, or a folder of them.

    \b
    Examples:
      gitiles-ingest ingest https://go.googlesource.com/example
      gitiles-ingest ingest https://go.googlesource.com/go/+log/go1.22.0..go1.22.1
      gitiles-ingest ingest https://github.com/iree-org/iree --patches
      gitiles-ingest ingest --repo https://go.googlesource.com/go --from-file ids.txt
    """
    wanted = read_targets(**given)
    with _servers_started_meanwhile():
        foreground = import_module(_FOREGROUND)
        outcome = foreground.run_targets(wanted.targets, wanted.options, timeout)
    status: int = foreground.report(outcome, wanted.bad_lines, wanted.targets)
    return status


@contextmanager
def _servers_started_meanwhile() -> Iterator[None]:
    """Loading the pipeline takes a second, and creating the embedded database as long."""
    settings = Settings.from_environment()
    with ExitStack() as stack:
        if settings.database_url is None:
            servers = Servers(settings.home)
            with ThreadPoolExecutor(1) as loader:  # which has ended before anything forks
                needed = _FOR_THE_SCHEMA if servers.is_new() else ()
                loading = [loader.submit(import_module, module) for module in needed]
                loader.submit(import_module, _FOREGROUND)
                loader.submit(_load_certificates)
                stack.enter_context(servers.use())
                if loading:
                    wait(loading)
                    stack.enter_context(import_module(_SERVICES).connect()).database.close()
        yield


def _load_certificates() -> None:
    """If a setting is wrong, the same check says so later."""
    import_module("worker.sources.network").check_network_settings()


@dataclass
class Asked:
    targets: list[Target]
    options: Options
    bad_lines: int = 0


def read_targets(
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
    via: Via | None,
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
        repo = with_url(repo, options.url_of)
    except NotStoredError as error:
        raise UsageError(f"--repo is neither a URL nor a stored name. {error}") from None
    targets = [
        t
        for text in texts
        for t in parse_named(text, options.url_of, repo=repo, all_repos=all_repos)
    ]
    asked = Asked(targets, Options(refs, since, patches, deps, exclude, via))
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

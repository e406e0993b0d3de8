"""What `ingest` or `enqueue` was asked for, read from its arguments and lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

from worker.cli.output import say
from worker.errors import UsageError
from worker.ledger.job import Options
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

_BAD_LINES_SHOWN = 100


@dataclass
class Asked:
    targets: list[Target]
    options: Options
    bad_lines: int = 0


def read(
    *,
    texts: Sequence[str],
    lists: Sequence[BinaryIO],
    repo: str | None,
    all_repos: bool,
    refs: tuple[str, ...],
    since: int | None,
    patches: bool,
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
    targets = [t for text in texts for t in parse_target(text, repo=repo, all_repos=all_repos)]
    asked = Asked(targets, Options(refs, since, patches))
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

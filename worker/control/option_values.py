"""The values of a crawl's options, as every way in takes them. A wrong one is a ValueError."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import TypeVar, get_args

from worker.ledger.job import Options
from worker.records import Via

Value = TypeVar("Value")


def options(
    *,
    refs: Iterable[str],
    since: str | None,
    patches: bool,
    deps: bool,
    exclude: Sequence[str],
    all_repos: bool,
    via: Via | None,
) -> Options:
    if via not in (None, *get_args(Via)):
        raise ValueError('"via" is "gitiles" or "git".')
    if exclude and not all_repos:
        raise ValueError('"exclude" leaves repositories out of "all_repos". Give both, or neither.')
    return Options(
        refs=tuple(_named("refs", ref_glob, glob) for glob in refs),
        since=None if since is None else _named("since", moment, since),
        patches=patches,
        deps=deps,
        exclude=tuple(_named("exclude", repository_glob, glob) for glob in exclude),
        via=via,
    )


def moment(text: str) -> int:
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError("give a date such as 2024-01-31 or 2024-01-31T09:00+01:00.") from None
    return math.ceil(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def ref_glob(text: str) -> str:
    glob = text.strip()
    if not re.fullmatch(r"[^\x00-\x20\x7f~^:\\\ud800-\udfff]{1,512}", glob) or ".." in glob:
        raise ValueError("give a ref's name or a pattern, such as main or 'refs/branch-heads/*'.")
    return f"{glob}*" if glob.endswith("/") else glob


def repository_glob(text: str) -> str:
    glob = text.strip().lstrip("/").removesuffix(".git")
    if not (0 < len(glob) <= 1024 and glob.isprintable()) or "://" in glob:
        raise ValueError("give a repository's name, not its URL, or a pattern such as 'tools/*'.")
    return f"{glob}*" if glob.endswith("/") else glob


def _named(name: str, read: Callable[[str], Value], text: str) -> Value:
    try:
        return read(text)
    except ValueError as error:
        raise ValueError(f'For "{name}", {error}') from None

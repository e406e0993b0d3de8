"""A stored repository's name, wherever its URL may go."""

import re
from collections.abc import Callable

from worker.errors import NotStoredError, TargetError
from worker.targets.kinds import Target
from worker.targets.parse import parse_target
from worker.targets.urls import looks_like_url

UrlOf = Callable[[str], str]  # raises NotStoredError for a name that nothing has


def is_name(text: str) -> bool:
    """A host alone is no repository's address, so `socket.io` is a name."""
    text = text.strip().strip("/")
    is_address = looks_like_url(text) and "/" in text
    return bool(re.fullmatch(r"[\w.+ /-]+", text)) and not (
        is_address or re.search(r"/\+|\.\.", text)
    )


def with_url(repo: str | None, url_of: UrlOf) -> str | None:
    return url_of(repo) if repo and is_name(repo) else repo


def parse_named(
    text: str,
    url_of: UrlOf,
    *,
    repo: str | None = None,
    all_repos: bool = False,
    allow_files: bool = True,
) -> list[Target]:
    """As `parse_target`. A file or an ID that is spelt like a name comes first."""
    name, view, rest = text.strip().partition("/+")
    repo = None if view and is_name(name) else with_url(repo, url_of)
    try:
        return parse_target(text, repo=repo, all_repos=all_repos, allow_files=allow_files)
    except TargetError as refusal:
        if not is_name(name):
            raise
        try:
            return parse_target(url_of(name) + view + rest, allow_files=False)
        except NotStoredError as unknown:
            raise unknown if view else refusal from None

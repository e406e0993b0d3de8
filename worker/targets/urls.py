"""From a URL to the target that it names."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from worker import limits
from worker.targets import hosts, pages, repositories, revisions
from worker.targets.kinds import CommitTarget, HistoryTarget, IndexTarget, RepositoryTarget, Target
from worker.targets.pasted import Refusal, require_plain, unwrap

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,30})://")
_SSH = re.compile(r"[\w.-]+@[\w.-]+:(?![0-9]+/)")
_BARE_HOST = re.compile(
    r"""(?:[^/@\s]*@)?
        (?: (?: localhost | [0-9]+(?:\.[0-9]+){3} | \[[0-9a-f:.]+\] | (?:[\w-]+\.)+[a-z]{2,} )
            (?::[0-9]+)? | [a-z][\w-]*:[0-9]+ ) (?:[/?\#]|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_FILE_NAME = re.compile(r"\.(?:json|jsonl|txt|csv|tsv|xlsx|html?|md|log|gz)$", re.IGNORECASE)
_VIEW = re.compile(r"/\+([^/]*)/?")
# A plus that was encoded twice, or was read as a space.
_MANGLED_PLUS = re.compile(r"/(?:%2[bB]| )(?=(?:log|show|diff|refs)?/)")
# As DEPS files pin a dependency.
_PINNED = re.compile(r"\.git@|@(?=[0-9a-fA-F]{7,40}$|refs/)")
_ARCHIVE = re.compile(r"\.(?:tar(?:\.gz|\.bz2|\.xz)?|tgz|tbz2|txz|zip)$")
_PLAIN_COMMIT = re.compile(
    r"(https?://[A-Za-z0-9_.:/-]{1,1000})/\+/([0-9a-f]{7,40})(?:\^!|%5E%21)?/?(?:\?format=JSON)?"
)
_COMMIT_VIEWS = {"", "show", "diff", "blame", "doc", "raw", "archive"}


class _Url(NamedTuple):
    origin: str
    path: str  # Decoded, and up to the view.
    view: str | None  # "log" for +log, "" for a lone +.
    rest: str


def looks_like_url(text: str) -> bool:
    if _SCHEME.match(text) or _SSH.match(text):
        return True
    return bool(_BARE_HOST.match(text)) and ("/+" in text or not _FILE_NAME.search(text))


def url_target(text: str, all_repos: bool = False) -> Target:
    url = _split(text)
    if url.view is None and all_repos and not url.path.endswith(".git"):
        return IndexTarget(_index(url))
    repository = _repository(url.origin, url.path)
    if url.view is None or url.view == "refs":
        return RepositoryTarget(repository)
    if url.view == "log":
        return _log_target(repository, url.rest)
    if url.view not in _COMMIT_VIEWS:
        raise Refusal("not a page that names commits. Use REPO/+/REVISION or REPO/+log/A..B.")
    if not url.rest:
        raise Refusal("the revision is missing after the '+'. Add it, or end at the repository.")
    rest = _ARCHIVE.sub("", url.rest) if url.view == "archive" else url.rest
    return revisions.commit_or_range(repository, revisions.split_path(rest)[0].partition(":")[0])


def canonical_repository(text: str) -> str:
    """The one name of the repository that a URL is in. Raises TargetError if there is none."""
    return _canonical(text, is_asked=True)


def repository_label(text: str) -> str:
    """The same for a saved document, whose repository is never asked and may be anywhere."""
    return _canonical(text, is_asked=False)


def gitiles_form(text: str) -> str:
    """The address of a forge's page as Gitiles would have it, with any file's path."""
    with suppress(Refusal):
        if "/+" not in text and (url := _split(text)).view is not None:
            return f"{_repository(url.origin, url.path)}/+{url.view}/{quote(url.rest)}"
    return text


def plain_commit(text: str) -> CommitTarget | None:
    """A short cut for the usual form, of which a list may hold millions."""
    parts = _PLAIN_COMMIT.fullmatch(text)
    # Digits alone may be the number of a code review.
    if parts and not parts[2].isdigit() and (repository := _plain_repository(parts[1])):
        return CommitTarget(repository, parts[2])
    return None


def require_short(text: str) -> None:
    if len(text) > limits.LINE_CHARACTERS:
        raise Refusal(f"longer than {limits.LINE_CHARACTERS} characters. Give one target.")


@lru_cache(maxsize=4096)
def _plain_repository(text: str) -> str | None:
    try:
        url = _split(f"{text}/+/HEAD")
        return _repository(url.origin, url.path)
    except Refusal:
        return None


@lru_cache(maxsize=256)
def _canonical(text: str, is_asked: bool) -> str:
    try:
        require_short(text)
        url = _split(unwrap(text), is_asked)
        return _repository(url.origin, url.path)
    except Refusal as refusal:
        raise refusal.about(text) from None


def _split(text: str, is_asked: bool = True) -> _Url:
    scheme, rest = _split_scheme(text)
    rest, _, fragment = rest.partition("#")
    authority, _, path = rest.partition("?")[0].partition("/")
    origin = hosts.origin_of(scheme, authority)
    require_plain(text)
    if " " in text:
        raise Refusal("it holds a space. Give one URL, with any space in it written as %20.")
    path = repositories.clean_path(_MANGLED_PLUS.sub("/+", _decoded(path), count=1))
    if is_asked:
        hosts.require_git_host(origin, path, fragment)
        path = pages.as_on_gitiles(repositories.host_of(origin), path)
    if view := _VIEW.search(path):
        url = _Url(origin, path[: view.start()], view[1], path[view.end() :])
    elif pin := _PINNED.search(path):
        url = _Url(origin, path[: pin.start()], "", path[pin.end() :])
    else:
        url = _Url(origin, path, None, "")
    if "@" in url.path:  # A password with a slash in it ends the host early.
        raise Refusal(hosts.CREDENTIALS)
    return url


def _split_scheme(text: str) -> tuple[str, str]:
    scheme = _SCHEME.match(text)
    if scheme and scheme[1].lower() in ("http", "https"):
        return scheme[1], text[scheme.end() :]
    if scheme or _SSH.match(text) or not _BARE_HOST.match(text):
        raise Refusal("not an HTTP URL. Give the repository's web address, https://HOST/REPO.")
    return "", text


def _decoded(path: str) -> str:
    try:
        return unquote(path, errors="strict")
    except UnicodeError:
        raise Refusal("a percent escape in it is not UTF-8. Copy the address again.") from None


@lru_cache(maxsize=256)
def _repository(origin: str, path: str) -> str:
    if not pages.is_forge(origin + path):  # where `a` is someone's name
        path = repositories.without_authentication(path)
    path = repositories.without_dot_git(path)
    if not repositories.project_path(path):
        raise Refusal("a host, not a repository. Add the repository's path, or use --all-repos.")
    return repositories.join(origin, path)


def _index(url: _Url) -> str:
    path = "" if url.path == "/a" else repositories.without_authentication(url.path)
    return repositories.join(url.origin, path)


def _log_target(repository: str, rest: str) -> Target:
    revision, path = revisions.split_path(rest or "HEAD")
    target = revisions.commit_or_range(repository, revision)
    if path and isinstance(target, CommitTarget):
        raise Refusal("the log of one path. Take the path off to ingest the whole log.")
    if isinstance(target, CommitTarget) and not revision.endswith("^!"):
        return HistoryTarget(repository, target.revision)
    return target

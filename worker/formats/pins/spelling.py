"""Paths, URLs and revisions as pins hold them: plain, bounded, and free of credentials."""

import posixpath
import re

from worker import limits
from worker.formats.pins.records import Pin, UnreadableError
from worker.text import printable

_ID = re.compile(r"[0-9a-fA-F]{7,40}")
# Up to the last @, since a password may hold a slash.
_LOGIN = re.compile(r"^([A-Za-z][A-Za-z0-9+.-]*://)(?:[^/]*@|[^/@]*:(?![0-9]*/).*@)")
_ABSOLUTE = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://[^/]*|[^/:]+:)(.*)", re.DOTALL)
_GERRIT_PLUGIN = "/plugins/gitiles/"
# As git check-ref-format has it, since the name goes into a URL.
_NO_NAME = re.compile(r"[ ~^:?*\[\\{}<>]|\.\.|//|^[/.-]|/\.|[/.]$")


def plain(text: str) -> str:
    if len(text) > limits.PIN_CHARACTERS:
        raise UnreadableError(f"holds a value of more than {limits.PIN_CHARACTERS:,} characters")
    return printable(text.strip())


def plain_path(text: str) -> str:
    return posixpath.normpath(plain(text))


def plain_url(text: str) -> str:
    return _LOGIN.sub(r"\1", plain(text))


def is_absolute(url: str) -> bool:
    return _ABSOLUTE.fullmatch(url) is not None


def repository_key(url: str) -> str:
    return url.rstrip("/").removesuffix(".git")


def absolute(parent: str, url: str) -> str:
    return below(parent, url) if url.startswith(("./", "../", "/")) else url


def below(url: str, relative: str) -> str:
    """Takes the URL for a folder, as Git does. No number of `..` leaves its host's repositories."""
    origin, path = parts.groups() if (parts := _ABSOLUTE.fullmatch(url)) else ("", url)
    server, plugin, project = path.partition(_GERRIT_PLUGIN)
    if project and not relative.startswith("/"):
        origin, path = origin + server + plugin.rstrip("/"), project
    joined = posixpath.normpath(posixpath.join("/", path, relative)).strip("/")
    return origin + ("" if origin.endswith(":") else "/") + joined


def pin_at(source: str, url: str, revision: str, *, floats: bool = False) -> Pin:
    """An ID or a tag says which commit was checked out. The host must say what a bare name is.

    `floats`: nothing but that name holds the dependency in place.
    """
    revision = plain(revision)
    if is_id(revision):
        return Pin(source, url, revision.lower())
    if _NO_NAME.search(revision):
        return Pin(source, url, problem=f"it is pinned at {revision}, which is no ID or ref")
    if revision.startswith("refs/tags/"):
        return Pin(source, url, revision)
    if revision and revision != "HEAD" and not revision.startswith(("refs/", "origin/")):
        return Pin(source, url, revision, floats=floats)
    return following(source, url, revision)


def is_id(revision: str) -> bool:
    return _ID.fullmatch(revision) is not None


def following(source: str, url: str, revision: str) -> Pin:
    followed = f"the branch {revision.removeprefix('refs/heads/')}" if revision else "a branch"
    return Pin(
        source,
        url,
        problem=f"it follows {followed}, which pins no commit; pin it to an ID or a tag, "
        "or ask for a range of its own repository",
        floats=True,
    )


def require_few(count: int) -> None:
    if count > limits.DEPENDENCIES:
        raise UnreadableError(f"names more than the limit of {limits.DEPENDENCIES:,} dependencies")

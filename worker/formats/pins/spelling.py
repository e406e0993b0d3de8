"""Paths, URLs and revisions as pins hold them: plain, bounded, and free of credentials."""

import posixpath
import re

from worker import limits
from worker.formats.pins.records import Pin, Source, UnreadableError
from worker.text import printable

_ID = re.compile(r"[0-9a-fA-F]{7,40}")
# Up to the last @, since a password may hold a slash.
_LOGIN = re.compile(r"^([A-Za-z][A-Za-z0-9+.-]*://)(?:[^/]*@|[^/@]*:(?![0-9]*/).*@)")
_ABSOLUTE = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*://[^/]*|[^/:]+:)(.*)", re.DOTALL)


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


def below(url: str, relative: str) -> str:
    """Takes the URL for a folder, as Git does. No number of `..` leaves its host."""
    origin, path = parts.groups() if (parts := _ABSOLUTE.fullmatch(url)) else ("", url)
    joined = posixpath.normpath(posixpath.join("/", path, relative)).strip("/")
    return origin + ("" if origin.endswith(":") else "/") + joined


def pin_at(source: Source, url: str, revision: str) -> Pin:
    """Only an ID or a tag says which commit was checked out."""
    revision = plain(revision)
    if _ID.fullmatch(revision):
        return Pin(source, url, revision.lower())
    if revision.startswith("refs/tags/"):
        return Pin(source, url, revision)
    followed = f"the branch {revision.removeprefix('refs/heads/')}" if revision else "a branch"
    return Pin(
        source,
        url,
        problem=f"it follows {followed}, which pins no commit; pin it to an ID or a tag, "
        "or ask for a range of its own repository",
    )


def require_few(count: int) -> None:
    if count > limits.DEPENDENCIES:
        raise UnreadableError(f"names more than the limit of {limits.DEPENDENCIES:,} dependencies")

"""What a word or a table's cell holds, judged by its look, and what a heading calls it."""

import re
from enum import Enum, auto

from worker.targets import urls
from worker.targets.kinds import RepositoryTarget
from worker.targets.parse import MANGLED_ID
from worker.targets.pasted import unwrap
from worker.targets.refusals import Refusal
from worker.targets.revisions import is_id

_DIGITS = re.compile(r"[0-9]{4}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])")
_COMMIT_WORDS = {"commit", "sha", "hash", "hashe", "hexsha", "revision", "rev", "oid", "target"}
_REPOSITORY_WORDS = {"repo", "repository", "repositorie", "remote"}
_LINK_WORDS = {"url", "link", "address", "project"}
_FILLER_WORDS = {"id", "git", "gitile", "full", "short", "long", "abbreviated", "name", "list"}
_OTHER_WORDS = {"parent", "tree", "blob", "change", "bug", "author", "checksum", "md"}


class Content(Enum):
    ID = auto()
    NUMBER = auto()  # Perhaps an ID with no letter in it; perhaps a date.
    COMMIT_URL = auto()
    REPOSITORY_URL = auto()
    OTHER = auto()


class Heading(Enum):
    COMMIT = auto()
    REPOSITORY = auto()
    LINK = auto()
    ID = auto()
    NOT_THE_COMMIT = auto()
    UNKNOWN = auto()


def content_of(cell: str) -> Content:
    text = unwrap(cell)
    if is_id(text):
        return Content.NUMBER if text.isdigit() and len(text) < 40 else Content.ID
    if MANGLED_ID.fullmatch(text):
        return Content.NUMBER
    try:
        target = urls.url_target(text)
    except Refusal:
        return Content.OTHER
    return Content.REPOSITORY_URL if isinstance(target, RepositoryTarget) else Content.COMMIT_URL


def heading_of(cell: str) -> Heading:
    words = {word.lower().removesuffix("s") for word in _WORD.findall(cell)}
    if words & _OTHER_WORDS:
        return Heading.NOT_THE_COMMIT
    if _DIGITS.search(cell):
        return Heading.UNKNOWN
    if words - _COMMIT_WORDS - _REPOSITORY_WORDS - _LINK_WORDS - _FILLER_WORDS:
        return Heading.UNKNOWN
    if words & _COMMIT_WORDS:
        return Heading.COMMIT
    if words & _REPOSITORY_WORDS:
        return Heading.UNKNOWN if "id" in words else Heading.REPOSITORY
    if words & _LINK_WORDS:
        return Heading.LINK
    return Heading.ID if "id" in words else Heading.UNKNOWN

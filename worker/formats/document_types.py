"""Tell Gitiles' JSON documents apart, so that an error can say which one came."""

from contextlib import suppress
from enum import Enum

import msgspec

from worker.errors import WrongDocumentError
from worker.formats.bodies import Fields, first_byte


class Kind(Enum):
    COMMIT = "a commit"
    LOG = "a log page"
    TREE = "a tree (a folder's listing)"
    FILE = "a file"
    REFS = "a list of refs"
    INDEX = "an index of repositories"
    REPOSITORY = "one repository's description"
    EMPTY = "an empty object"
    UNKNOWN = "JSON of an unknown kind"


_MARKS = {
    "commit": Kind.COMMIT,
    "log": Kind.LOG,
    "entries": Kind.TREE,
    "path": Kind.FILE,
    "clone_url": Kind.REPOSITORY,
    "parents": Kind.COMMIT,
}
_ENTRY_MARKS = {
    "value": Kind.REFS,
    "target": Kind.REFS,
    "name": Kind.INDEX,
    "clone_url": Kind.INDEX,
}

_NEXT_STEPS = {
    Kind.TREE: "for the commit, end the URL at the revision, with no final slash",
    Kind.FILE: "for the commit, end the URL at the revision, with no path",
    Kind.REFS: "to crawl them, give the repository's URL",
    Kind.INDEX: "to crawl them, give the host's URL with --all-repos",
    Kind.REPOSITORY: "to crawl it, give the repository's URL",
}


def kind_of(fields: Fields) -> Kind:
    if not fields:
        return Kind.EMPTY
    for name, kind in _MARKS.items():
        # A branch or a repository may be called "log", but then its value is an object.
        if name in fields and first_byte(fields[name]) != b"{":
            return kind
    with suppress(ValueError):
        entry = msgspec.json.decode(next(iter(fields.values())), type=Fields)
        for name, kind in _ENTRY_MARKS.items():
            if name in entry:
                return kind
    return Kind.UNKNOWN


def wrong_kind(found: Kind, wanted: Kind) -> WrongDocumentError:
    step = _NEXT_STEPS.get(found, "check the URL or the file")
    return WrongDocumentError(f"the document is {found.value}, not {wanted.value}; {step}")


def malformed(what: str, error: ValueError) -> WrongDocumentError:
    reason = "its text is not UTF-8" if isinstance(error, UnicodeError) else str(error)
    if len(reason) > 160:  # msgspec quotes a bad value whole, and ends with the field's path
        reason = f"{reason[:80]}...{reason[-60:]}"
    return WrongDocumentError(
        f"{what} is malformed ({reason}); compare it with the host's own ?format=JSON answer"
    )

"""Saved Gitiles documents: finding them in a folder, and reading one."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from worker import limits
from worker.errors import TargetError, TooLargeError
from worker.targets.pasted import visible
from worker.text import as_text

_HEAD_BYTES = 1024
_DOCUMENT = re.compile(r"""\s*(?:\)\]\}'|\{\s*"(?:commit|log|tree)")""")
_COMPANION = re.compile(
    r"""^(?:readme|licen[cs]e|copying|notice|notes|changelog|makefile|thumbs\.db|desktop\.ini)
        (?:\.[a-z]+)?$ | :Zone\.Identifier$ | ~$
        | \.(?:md|rst|py|pyc|ipynb|sh|ps1|bat|sql|css|js|csv|tsv|xlsx?|docx?|rtf|pdf|png|jpe?g|gif
              |svg|toml|ya?ml|ini|patch|diff|url|webloc)$""",
    re.VERBOSE | re.IGNORECASE,
)
_DOCUMENT_NAME = re.compile(r"[.=]json|(?<![0-9a-z])(?=[0-9]*[a-f])[0-9a-f]{7,40}\b", re.IGNORECASE)
# What a failed download leaves: nothing, part of the JSON, a web page, base64 or an error.
_BROKEN_DOCUMENT = re.compile(
    r"""\A\s*(?:\Z|[)\]{<\0]|\[\s*[{"]|dHJlZS|HTTP/|[45][0-9][0-9]\b
               |not.found|error|unauthenticated|forbidden|permission.denied|resource.exhausted)
        | "(?:commit|tree|parents|committer|tree_diff)"\s*:""",
    re.VERBOSE | re.IGNORECASE,
)


def read_document(path: Path) -> bytes:
    """The file's text as UTF-8, with no byte-order mark."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            _require_within_limit(path, size)
            # A pipe has no size, so the read itself is bounded too.
            data = file.read(size or limits.BODY_BYTES + 1)
        _require_within_limit(path, len(data))
        return as_text(data, "strict").read().encode()
    except UnicodeError:
        raise TargetError(
            f"{_name(path)} is cut off, or is not UTF-8 or UTF-16 text. Save it again as UTF-8."
        ) from None
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def find_documents(path: Path) -> list[Path]:
    """A file that was named is taken as it is; a folder is searched."""
    try:
        if not path.is_dir():
            return [path]
        found = sorted(file for file in _files(path) if _may_be_document(file))
    except OSError as error:
        raise _unreadable(Path(error.filename or path), error) from None
    if not found:
        raise TargetError(
            f"The folder {_name(path)} holds no saved documents. "
            "Save some there from REPO/+/ID?format=JSON."
        )
    return found


def _files(top: Path) -> Iterator[Path]:
    folders, seen = [top], set()
    while folders:
        folder = folders.pop()
        if (real := folder.resolve()) in seen:  # Links can lead in a circle.
            continue
        seen.add(real)
        for entry in sorted(folder.iterdir(), reverse=True):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                folders.append(entry)
            elif entry.is_file() or not entry.exists():
                yield entry


def _may_be_document(path: Path) -> bool:
    """In doubt, yes: a broken document must fail where its owner can see it."""
    try:
        with path.open("rb") as file:
            data = file.read(_HEAD_BYTES)
    except OSError:
        data = b""
    head = as_text(data).read()
    if _DOCUMENT.match(head):
        return True
    if _COMPANION.search(path.name):
        return False
    return bool(_DOCUMENT_NAME.search(path.name) or _BROKEN_DOCUMENT.search(head))


def _require_within_limit(path: Path, size: int) -> None:
    if size > limits.BODY_BYTES:
        raise TooLargeError(
            f"{_name(path)} is larger than the limit of {limits.BODY_BYTES // limits.MIB} MiB "
            "for a document. Save the log in smaller pages."
        )


def _unreadable(path: Path, error: OSError | ValueError) -> TargetError:
    cause = error.strerror if isinstance(error, OSError) else error
    return TargetError(f"Cannot read {_name(path)}: {cause}. Check the path and its permissions.")


def _name(path: Path) -> str:
    # wget names a file after its URL, query and all.
    return visible(str(path).partition("?")[0])

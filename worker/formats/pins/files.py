"""One version of a pin file, from its bytes. Any bytes give a record."""

from worker import limits
from worker.formats.pins.gclient import deps
from worker.formats.pins.gitmodules import gitmodules
from worker.formats.pins.manifests import manifest
from worker.formats.pins.records import DEPS, GITMODULES, PinFile, UnreadableError
from worker.formats.pins.spelling import plain
from worker.text import as_text

TOO_LARGE = PinFile(
    problem=f"is larger than the limit of {limits.PIN_FILE_BYTES // limits.MIB} MiB"
)


def syntax_of(path: str, *, is_link: bool = False) -> str:
    """With the blob's ID, it names a version."""
    if is_link:
        return "link"
    return path if path in (GITMODULES, DEPS) else "manifest"


def pin_file(syntax: str, content: bytes) -> PinFile:
    if len(content) > limits.PIN_FILE_BYTES:
        return TOO_LARGE
    read = {GITMODULES: gitmodules, DEPS: deps, "manifest": manifest, "link": _link}[syntax]
    try:
        return read(as_text(content).read())
    except UnreadableError as error:
        return PinFile(problem=str(error))


def _link(text: str) -> PinFile:
    return PinFile(link=plain(text))

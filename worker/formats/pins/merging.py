"""The three sources of one commit's pins, as one set."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from worker.formats.pins import manifests
from worker.formats.pins.files import syntax_of
from worker.formats.pins.layouts import GITLINK, ROOT_FILES, SYMLINK, Layout
from worker.formats.pins.records import (
    DEPS,
    GITMODULES,
    MANIFEST,
    Nested,
    Pin,
    PinFile,
    PinSet,
    Source,
    UnreadableError,
)
from worker.formats.pins.spelling import below, require_few
from worker.text import printable


class Version(NamedTuple):
    syntax: str
    blob: str


class Unread(Exception):
    """The pins depend on these files, by path; or, with none, on a listing of the whole tree."""

    def __init__(self, files: dict[str, Version]) -> None:
        self.files = files


def versions(layout: Layout) -> dict[str, Version]:
    return {
        path: Version(syntax_of(path, is_link=mode == SYMLINK), blob)
        for path, (mode, blob) in layout.entries.items()
        if mode != GITLINK
    }


def pin_set(url: str, layout: Layout, stored: Callable[[Version], PinFile | None]) -> PinSet:
    """For the repository at `url`. Raises Unread if it takes more than has been read."""
    present = versions(layout)
    if unread := {p: v for p, v in present.items() if p in ROOT_FILES and not stored(v)}:
        raise Unread(unread)

    def read(path: str) -> PinFile:
        if path not in present:
            if not layout.whole:
                raise Unread({})
            return PinFile(problem="is not an XML file of this commit")
        if not (file := stored(present[path])):
            raise Unread({path: present[path]})
        return file

    modules, deps = (read(path) if path in present else PinFile() for path in (GITMODULES, DEPS))
    found = PinSet(_with_gitlinks(url, layout, modules, deps, has_deps=DEPS in present))
    _note(found, "gitlink", GITMODULES, modules)
    _note(found, "DEPS", DEPS, deps)
    try:
        if MANIFEST in present:
            found.pins = manifests.projects(url, read) | found.pins
    except UnreadableError as error:
        _note(found, "manifest", MANIFEST, PinFile(problem=str(error)))
    try:
        require_few(len(found.pins))
    except UnreadableError as error:
        return PinSet(problems={pin.source: f"the commit {error}" for pin in found.pins.values()})
    return found


def _note(found: PinSet, source: Source, name: str, file: PinFile) -> None:
    if problem := file.problem or (file.link is not None and "is a symbolic link"):
        found.problems[source] = f"{name} {problem}"


def _with_gitlinks(
    url: str, layout: Layout, modules: PinFile, deps: PinFile, *, has_deps: bool
) -> dict[str, Pin]:
    """Where both pin a path, gclient obeys DEPS. That spares Chromium a listing of its tree."""
    gitlinks = {printable(p): sha for p, (mode, sha) in layout.entries.items() if mode == GITLINK}
    ruled = {} if deps.gitlinks_rule else {p: pin for p, pin in deps.pins.items() if pin.revision}
    if not layout.whole and (modules.problem or modules.urls.keys() - ruled.keys()):
        raise Unread({})
    pins = {
        path: replace(pin, url=_absolute(url, pin.url), submodule=path in modules.urls)
        for path, pin in deps.pins.items()
    }
    for path in gitlinks.keys() - ruled.keys():
        remote = _absolute(url, modules.urls.get(path)) or pins.get(path, Pin("DEPS")).url
        nested: Nested = "none" if has_deps else "gitlinks"
        pins[path] = Pin("gitlink", remote, gitlinks[path], nested=nested, submodule=True)
    for path in deps.recursed:
        if path in pins:
            pins[path].nested = "all"
    return pins


def _absolute(parent: str, url: str | None) -> str | None:
    return below(parent, url) if url and url.startswith(("./", "../", "/")) else url

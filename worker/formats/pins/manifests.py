"""A manifest of the repo tool: its elements, and the projects that they add up to."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from xml.parsers import expat

from worker import limits
from worker.formats.pins.records import MANIFEST, Element, Pin, PinFile, UnreadableError
from worker.formats.pins.spelling import (
    below,
    is_absolute,
    pin_at,
    plain,
    plain_path,
    plain_url,
    require_few,
)

_TAGS = (
    *("remote", "default", "project", "include"),
    *("extend-project", "remove-project", "submanifest"),
)
_ATTRIBUTES = ("name", "path", "dest-path", "remote", "revision", "fetch")


def manifest(text: str) -> PinFile:
    """XML of another kind has no elements that count."""
    elements: list[Element] = []
    inside: list[tuple[str, int | None]] = []  # open tags, each with its place if it was kept

    def start(tag: str, attributes: dict[str, str]) -> None:
        around, parent = inside[-1] if inside else ("", None)
        counts = tag in _TAGS and (
            (around, len(inside)) == ("manifest", 1)
            or (around == tag == "project" and parent is not None)
        )
        inside.append((tag, len(elements) if counts else None))
        if counts:
            kept = {name: plain_url(attributes[name]) for name in _ATTRIBUTES if name in attributes}
            elements.append(Element(tag, kept, parent))
            require_few(len(elements))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: inside.pop()
    parser.EntityDeclHandler = _refuse_entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        raise UnreadableError(f"is not well-formed XML at line {error.lineno}") from None
    return PinFile(elements=elements)


def _refuse_entity(*_: object) -> None:
    raise UnreadableError("declares an XML entity, which is never expanded")


@dataclass
class _Project:
    name: str
    path: str
    remote: str | None
    revision: str | None


def projects(url: str, read: Callable[[str], PinFile]) -> dict[str, Pin]:
    """The pins of the manifest repository at `url`, whose files `read` gives by path."""
    remotes: dict[str | None, dict[str, str]] = {}
    default: dict[str, str] = {}
    found: list[_Project] = []
    for number, (tag, given) in enumerate(_flattened(MANIFEST, read, None, []), 1):
        require_few(number)
        if tag == "remote":
            remotes[given.get("name")] = given
        elif tag == "default":
            default |= given
        elif tag == "project":
            found.append(
                _Project(given["name"], given["path"], given.get("remote"), given.get("revision"))
            )
        elif tag == "remove-project":
            found = [project for project in found if not _is_meant(project, given)]
        elif tag == "extend-project":
            for project in found:
                if _is_meant(project, given):
                    project.path = plain_path(given.get("dest-path", project.path))
                    project.remote = given.get("remote", project.remote)
                    project.revision = given.get("revision", project.revision)
        else:
            raise UnreadableError("has a submanifest, which is not read")
    return {
        p.path: _pin(p, remotes.get(p.remote or default.get("remote")), default, url) for p in found
    }


def _flattened(
    path: str, read: Callable[[str], PinFile], revision: str | None, seen: list[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Elements in order, with includes spliced in and what a project inherits filled in."""
    if path in seen or len(seen) >= limits.MANIFEST_FILES:
        raise UnreadableError(
            f"includes {path} twice, or more than the limit of {limits.MANIFEST_FILES} files"
        )
    seen.append(path)
    file = read(path)
    if file.problem:
        raise UnreadableError(f"includes {path}, which " * (path != MANIFEST) + file.problem)
    if file.link is not None:
        target = plain_path(posixpath.join(posixpath.dirname(path), file.link))
        yield from _flattened(target, read, revision, seen)
    filled: list[dict[str, str]] = []
    for element in file.elements:
        given = element.attributes
        if element.tag in ("project", "include") and not given.get("name"):
            raise UnreadableError(f"has a <{element.tag}> with no name in {path}")
        if element.tag == "project":
            given = _inherited(given, {} if element.parent is None else filled[element.parent])
            given = ({"revision": revision} if revision else {}) | given
        filled.append(given)
        if element.tag == "include":
            included = plain_path(given["name"])
            yield from _flattened(included, read, given.get("revision", revision), seen)
        else:
            yield element.tag, given


def _inherited(given: dict[str, str], parent: dict[str, str]) -> dict[str, str]:
    path = posixpath.join(parent.get("path", ""), given.get("path") or given["name"])
    name = posixpath.join(parent.get("name", ""), given["name"])
    return given | {"name": plain(name), "path": plain_path(path)}


def _is_meant(project: _Project, given: dict[str, str]) -> bool:
    if "name" in given and given["name"] != project.name:
        return False
    return given["path"] == project.path if "path" in given else "name" in given


def _pin(
    project: _Project, remote: dict[str, str] | None, default: dict[str, str], url: str
) -> Pin:
    if not remote or "fetch" not in remote:
        return Pin("manifest", problem="the manifest does not define its remote; add that remote")
    # Unlike Git, repo takes the manifest's own URL for a file, not a folder.
    fetch = remote["fetch"]
    base = fetch if is_absolute(fetch) else below(below(url, ".."), fetch)
    revision = project.revision or remote.get("revision") or default.get("revision", "")
    pin = pin_at("manifest", f"{base.rstrip('/')}/{project.name}", revision)
    pin.nested = "gitlinks"
    return pin

"""A manifest of the repo tool: its elements, and the projects that they add up to."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from xml.parsers import expat

from msgspec import Struct

from worker import limits
from worker.formats.pins.checkouts import Checkout, Format
from worker.formats.pins.records import Pin, UnreadableError
from worker.formats.pins.spelling import (
    below,
    following,
    is_absolute,
    is_id,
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
_EXTENDED = ("remote", "revision")
_ANY_XML = r".*\.xml"


class Element(Struct, array_like=True, gc=False):
    """`parent` is the place of the project that it lies in."""

    tag: str
    attributes: dict[str, str]
    parent: int | None = None


Read = Callable[[str], list[Element]]


class Manifest(Format[list[Element]]):
    source, files, content = "manifest", ("default.xml",), list[Element]
    folder = ".repo/manifests"

    def parse(self, text: str) -> list[Element]:
        return _elements(text)

    def sync(self, sha: str, others: Mapping[str, str]) -> list[str]:
        return ["repo", "sync", "--detach", "--no-manifest-update"]

    def pins(self, checkout: Checkout, path: str) -> dict[str, Pin]:
        return _projects(checkout.url, path, cache(lambda at: checkout.read(self, at, _ANY_XML)))


def _elements(text: str) -> list[Element]:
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
            kept = {a: plain_url(value) for a in _ATTRIBUTES if (value := attributes.get(a))}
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
    return elements


def _refuse_entity(*_: object) -> None:
    raise UnreadableError("declares an XML entity, which is never expanded")


class _Projects:
    """Each element costs the same, however many projects of one name it changes."""

    def __init__(self) -> None:
        self._at: dict[str, dict[str, str]] = {}
        self._paths: defaultdict[str, set[str]] = defaultdict(set)
        # For a path or a name, and an attribute: the element that last set it, and the value.
        self._set: dict[tuple[str, str, str], tuple[int, str]] = {}

    def add(self, number: int, project: dict[str, str]) -> None:
        self.remove({"path": (path := project["path"])})
        self._at[path] = project
        self._paths[project["name"]].add(path)
        self._set |= {("path", path, attribute): (number, "") for attribute in _EXTENDED}

    def remove(self, given: dict[str, str]) -> None:
        for path in list(self._meant(given)):
            self._paths[self._at.pop(path)["name"]].remove(path)

    def extend(self, number: int, given: dict[str, str]) -> None:
        meant, by = self._meant(given), "path" if "path" in given else "name"
        if meant:
            self._set |= {(by, given[by], a): (number, given[a]) for a in _EXTENDED if a in given}
        if meant and "dest-path" in given:
            if len(meant) > 1:
                raise UnreadableError(f"moves several projects named {given['name']} to one path")
            project, extended = self._extended(*meant)
            self.remove(given)
            self.add(number, project | {"path": (path := plain_path(given["dest-path"]))})
            self._set |= {("path", path, a): (number, value) for a, value in extended.items()}

    def __iter__(self) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
        """Each as it was declared, and what has been changed of it."""
        return map(self._extended, self._at)

    def _meant(self, given: dict[str, str]) -> set[str]:
        if "path" not in given:
            return self._paths[given.get("name", "")]
        name = self._at.get(given["path"], {}).get("name")
        return {given["path"]} if name and given.get("name", name) == name else set()

    def _extended(self, path: str) -> tuple[dict[str, str], dict[str, str]]:
        project = self._at[path]
        latest = {
            a: max(self._set["path", path, a], self._set.get(("name", project["name"], a), (0, "")))
            for a in _EXTENDED
        }
        return project, {attribute: value for attribute, (_, value) in latest.items() if value}


def _projects(url: str, start: str, read: Read) -> dict[str, Pin]:
    """The pins of the manifest repository at `url`, whose files `read` gives by path."""
    remotes: dict[str | None, dict[str, str]] = {}
    default: dict[str, str] = {}
    found = _Projects()
    for number, (tag, given) in enumerate(_flattened([start], read, None, set()), 1):
        require_few(number)
        if tag == "remote":
            remotes[given.get("name")] = given
        elif tag == "default":
            default |= given
        elif tag == "project":
            found.add(number, given)
        elif tag == "remove-project":
            found.remove(given)
        elif tag == "extend-project":
            found.extend(number, given)
        elif tag == "submanifest":
            raise UnreadableError("has a submanifest, which is not read")
    pins = {}
    for project, extended in found:
        # The revision comes from the remote that it was declared with, even if that is changed.
        declared = project.get("remote", default.get("remote"))
        sources = (extended, project, remotes.get(declared, {}), default)
        revision = next((source["revision"] for source in sources if "revision" in source), "")
        fetch = remotes.get(extended.get("remote", declared), {}).get("fetch")
        pins[project["path"]] = _pin(url, fetch, project["name"], revision)
    return pins


def _flattened(
    chain: list[str], read: Read, revision: str | None, seen: set[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The last file's elements, with includes spliced in and what a project inherits filled in."""
    seen.add(path := chain[-1])
    if path in chain[:-1]:
        raise UnreadableError(f"includes {path} within itself")
    if len(seen) > limits.MANIFEST_FILES:
        raise UnreadableError(f"includes more than the limit of {limits.MANIFEST_FILES} files")
    try:
        elements = read(path)
    except UnreadableError as error:
        raise UnreadableError(f"includes {path}, which " * bool(chain[1:]) + str(error)) from None
    filled: list[dict[str, str]] = []
    for element in elements:
        given = element.attributes
        if element.tag in ("project", "include") and not given.get("name"):
            raise UnreadableError(f"has a <{element.tag}> with no name in {path}")
        if element.tag == "project":
            given = _inherited(given, {} if element.parent is None else filled[element.parent])
            given = ({"revision": revision} if revision else {}) | given
        filled.append(given)
        yield element.tag, given  # an include too, so that it counts against the limit
        if element.tag == "include":
            included = [*chain, plain_path(given["name"])]
            yield from _flattened(included, read, given.get("revision", revision), seen)


def _inherited(given: dict[str, str], parent: dict[str, str]) -> dict[str, str]:
    path = posixpath.join(parent.get("path", ""), given.get("path") or given["name"])
    name = posixpath.join(parent.get("name", ""), given["name"])
    return given | {"name": plain(name), "path": plain_path(path)}


def _pin(url: str, fetch: str | None, name: str, revision: str) -> Pin:
    if not fetch:
        return Pin("manifest", problem="the manifest does not define its remote; add that remote")
    # Unlike Git, repo takes the manifest's own URL for a file, not a folder.
    base = fetch if is_absolute(fetch) else below(url, f"../{fetch}" if fetch[0] != "/" else fetch)
    # To repo, a bare name is always a branch's.
    at = pin_at if is_id(revision) or revision.startswith("refs/") else following
    pin = at("manifest", f"{base.rstrip('/')}/{name}", revision)
    pin.nested = "gitlinks"
    return pin

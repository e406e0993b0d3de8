"""A go.mod file: the modules that it requires, as it replaces them."""

import re
from collections.abc import Iterator

from msgspec import Struct

from worker.formats.pins.checkouts import Checkout, Format
from worker.formats.pins.records import Pin, UnreadableError
from worker.formats.pins.spelling import pin_at, plain, plain_url, require_few

_SOURCE = "go.mod"
_WORD = re.compile(r"[()]|[^\s()\"`]+")  # no module's path or version needs its quotes
_PSEUDO = re.compile(r"v[0-9]+\.[0-9]+\.[0-9]+-(?:.*\.)?[0-9]{14}-([0-9a-f]{12})")
_MAJOR = re.compile(r"/v(?:[2-9]|[1-9][0-9]+)$")
# Where a module's path itself says which part of it is the repository.
_HOSTS = [
    (re.compile(pattern + r"(?:/(.+))?"), url)
    for pattern, url in (
        (r"golang\.org/x/([^/]+)", "https://go.googlesource.com/{}"),
        (r"([^/]+/.+?)\.git", "https://{}"),
        (r"((?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)/[^/]+/[^/]+)", "https://{}"),
    )
]


class Requirement(Struct, array_like=True):
    module: str
    version: str


Requirements = dict[str, Requirement]  # by the path that the code imports


class GoMod(Format[Requirements]):
    source, files, content = _SOURCE, ("go.mod",), dict[str, Requirement]
    has_places = False

    def parse(self, text: str) -> Requirements:
        required: Requirements = {}
        replaced: dict[tuple[str, ...], list[str]] = {}
        for number, words in _directives(text):
            match words:
                case ["require", module, version]:
                    required[module] = Requirement(module, version)
                case ["replace", *sides] if "=>" in sides[1:3] and len(sides) <= 5:
                    arrow = sides.index("=>")
                    replaced[tuple(sides[:arrow])] = sides[arrow + 1 :]
                case ["require" | "replace", *_]:
                    raise UnreadableError(f"has a malformed {words[0]} at line {number}")
            require_few(len(required) + len(replaced))
        for module, was in list(required.items()):
            match replaced.get((module, was.version), replaced.get((module,))):
                case [other, version]:
                    required[module] = Requirement(other, version)
                case [_]:  # a folder of the checkout, which has no history of its own
                    del required[module]
        return required

    def pins(self, checkout: Checkout, path: str) -> dict[str, Pin]:
        return {name: _pin(each) for name, each in checkout.read(self, path).items()}


def _directives(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line of a block comes with the block's verb before it."""
    block: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not (code := line.partition("//")[0].strip()):
            continue
        words = _WORD.findall(plain(code.expandtabs(1)))
        if words[:1] in (["<<<<<<<"], [">>>>>>>"]):
            raise UnreadableError(f"has a merge conflict at line {number}")
        if words[-1:] == ["("]:
            block = words[:1]
        elif words[-1:] == [")"]:
            block = []
        elif words:
            yield number, block + words
    if block:
        raise UnreadableError(f"has a {block[0]} block that is not closed")


def _pin(required: Requirement) -> Pin:
    module, version = (
        _MAJOR.sub("", required.module),
        required.version.removesuffix("+incompatible"),
    )
    url, folder, unfollowed = plain_url(f"https://{module}"), None, None
    for pattern, form in _HOSTS:
        if found := pattern.fullmatch(module):
            url, folder = form.format(found[1]), found[2]
            break
    else:
        # Go would ask that host where the module lives.
        unfollowed = (
            f"its module path names no known host; lead {url} to its repository with "
            "GITILES_INGEST_MIRRORS"
        )
    if pseudo := _PSEUDO.fullmatch(version):
        version = pseudo[1]
    elif re.match(r"v[0-9]+\.", version):
        version = f"refs/tags/{folder}/{version}" if folder else f"refs/tags/{version}"
    pin = pin_at(_SOURCE, plain_url(url), version)
    pin.unfollowed = unfollowed
    return pin

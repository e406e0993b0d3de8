"""Bazel's external repositories: archives of a commit or a tag, and Git's own rules."""

import posixpath
import re
from functools import cache
from urllib.parse import unquote

from msgspec import Struct

from worker import limits
from worker.formats.pins import starlark
from worker.formats.pins.checkouts import Checkout, Format
from worker.formats.pins.records import Pin, UnreadableError
from worker.formats.pins.spelling import following, pin_at, plain_path, plain_url, require_few
from worker.formats.pins.starlark import LOADED

_SOURCE = "bazel"
_TOP = ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel", "WORKSPACE.bzlmod")
_DEEP = ("third_party/*/workspace.bzl", "third_party/*/third_party/*/workspace.bzl")
_KEYWORDS = {"", "name", "module_name", "url", "urls", "remote", "commit", "tag", "branch"}
_NO_REPOSITORY = re.compile("^download|_file$|_jar$")
_LONGEST_URL = 300  # the patterns below cost its square
_ARCHIVE = r"\.(?:zip|tgz|tar(?:\.(?:gz|bz2|xz|zst))?)"
_ARCHIVES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<url>.+?)/\+archive/(?P<revision>[0-9a-f]{{40}})(?:/.*)?{_ARCHIVE}",  # Gitiles
        rf"(?P<url>.+?)/-/archive/(?P<revision>.+)/[^/]+{_ARCHIVE}",  # GitLab
        rf"(?P<url>.+?)/\+archive/(?P<revision>.+?){_ARCHIVE}",
        rf"(?P<url>\w+://[^/]+/[^/]+/[^/]+)/archive/(?P<revision>.+?){_ARCHIVE}",  # GitHub, Gitea
        rf"(?P<url>.+?)/archive/(?P<revision>[0-9a-f]{{40}}){_ARCHIVE}",
        rf"(?P<url>\w+://bitbucket\.org/[^/]+/[^/]+)/get/(?P<revision>.+?){_ARCHIVE}",
        r"(?P<url>\w+://github\.com/[^/]+/[^/]+)/(?:tar\.gz|zip|tarball|zipball)/(?P<revision>.+)",
    )
]
_USEFUL = re.compile(
    r"[0-9a-f]{7,40}|[\w/-]{0,20}[0-9]+\.[0-9][\w.+-]{0,20}|\w+://[^?]{1,200}"
)  # no secret
# A cache keeps a copy under the original's host and path.
_CACHE = re.compile(
    r"(?<=://)(?:(?:[^/]+/)*?(?:[\w.-]*mirror[\w.-]*)/(?=[\w-]+(?:\.[\w-]+)+/)|codeload\.)"
)


class Repository(Struct, omit_defaults=True):
    name: str = ""
    urls: list[str] = []  # of an archive
    git: dict[str, str] = {}  # or the arguments of a rule that clones


class File(Struct, omit_defaults=True):
    repositories: list[Repository] = []
    includes: list[str] = []
    constants: dict[str, str] = {}


class Bazel(Format[File]):
    source, files, content = _SOURCE, _TOP + _DEEP, File
    has_places = False

    def parse(self, text: str) -> File:
        calls, names = starlark.read(text, _KEYWORDS)
        require_few(len(names))
        strings = {name: plain_url(v) for name, v in names.items() if isinstance(v, str)}
        file = File(constants={name: v for name, v in strings.items() if _USEFUL.fullmatch(v)})
        size = 0
        for function, given in calls:
            texts = {key: plain_url(v) for key, v in given.items() if isinstance(v, str)}
            name = texts.get("name") or texts.get("module_name", "")
            if function == "include" and "" in texts:
                file.includes.append(texts[""])
            elif "remote" in given and given.keys() & {"commit", "tag", "branch"}:
                file.repositories.append(Repository(name, git=texts))
            elif given.keys() & {"url", "urls"} and not _NO_REPOSITORY.search(function):
                urls = given.get("urls") or given.get("url") or []
                urls = [urls] if isinstance(urls, str) else urls
                urls = [plain_url(url).partition("?")[0] for url in urls[:4]]  # it may hold a token
                file.repositories.append(Repository(name, urls))
                size += sum(map(len, urls))
            require_few(len(file.repositories) + len(file.includes))
            if (size := size + sum(map(len, texts.values()))) > limits.PIN_FILE_BYTES:
                raise UnreadableError("builds more text than a file of pins may hold")
        return file

    def starts(self, checkout: Checkout) -> list[str]:
        """Chromium's third_party is too large to list for nothing."""
        top = checkout.matching(_TOP)
        return top + (checkout.matching(_DEEP) if top or not checkout.found.pins else [])

    def pins(self, checkout: Checkout, path: str) -> dict[str, Pin]:
        pins: dict[str, Pin] = {}
        read, paths = cache(lambda at: checkout.read(self, at)), [path]

        def filled(near: str, text: str) -> str:
            def value(name: re.Match[str]) -> str:
                other = _path_of(name[1], near)
                constants = read(other).constants if other and checkout.has(other) else {}
                return constants.get(name[2], name[0])

            return plain_url(LOADED.sub(value, text, 4))

        for place, at in enumerate(paths):
            try:
                file = read(at)
            except UnreadableError as error:
                raise UnreadableError(f"includes {at}, which " * bool(place) + str(error)) from None
            included = {_path_of(label, at) for label in file.includes}
            paths += sorted(other for other in included - {*paths} if other)
            if len(paths) > limits.MANIFEST_FILES:
                raise UnreadableError(f"includes more than {limits.MANIFEST_FILES} files")
            for repository in file.repositories:
                # A macro that takes its name from its caller goes by its folder.
                is_wrapper = not (repository.name or repository.urls or repository.git)
                name = filled(at, repository.name) or posixpath.dirname(at)
                if name and not (is_wrapper and len(file.repositories) > 1):
                    git = {key: filled(at, value) for key, value in repository.git.items()}
                    pins.setdefault(name, _pin([filled(at, url) for url in repository.urls], git))
            require_few(len(pins))
        return pins


def _path_of(label: str, near: str) -> str | None:
    """None for a file of another repository."""
    package, _, name = label.removeprefix("@").partition(":")
    if label.startswith(":"):
        return plain_path(posixpath.join(posixpath.dirname(near), name))
    return plain_path(f"./{package[2:]}/{name}") if package.startswith("//") else None


def _pin(urls: list[str], git: dict[str, str]) -> Pin:
    known = {key: value for key, value in git.items() if value and not LOADED.search(value)}
    urls = [url for url in urls if len(url) <= _LONGEST_URL and not LOADED.search(url)]
    urls.sort(key=lambda url: bool(_CACHE.search(url)))
    pin = None
    if "remote" in known and "commit" in known:
        pin = pin_at(_SOURCE, known["remote"], known["commit"])
    elif "remote" in known and "tag" in known:
        pin = pin_at(_SOURCE, known["remote"], f"refs/tags/{known['tag']}")
    elif "remote" in known and "branch" in known:
        pin = following(_SOURCE, known["remote"], known["branch"])
    elif urls:
        problem = "it is a release's archive, which names no commit"
        release = Pin(_SOURCE, urls[0], problem=problem, label=urls[0])
        pin = next(filter(None, map(_in_archive, urls)), release)
    pin = pin or Pin(_SOURCE, problem="only Bazel could work out where it is; write a rule for it")
    pin.harmless = not pin.revision
    return pin


def _in_archive(url: str) -> Pin | None:
    original = _CACHE.sub("", url, 1)
    for pattern in _ARCHIVES:
        if found := pattern.fullmatch(original):
            return pin_at(_SOURCE, found["url"], unquote(found["revision"]))
    return None

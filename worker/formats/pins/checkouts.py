"""What a format declares, and what it may ask of the commit whose pins it reads."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from worker.formats.pins.layouts import GITLINK, SYMLINK, Layout, pattern_of
from worker.formats.pins.records import Pin, PinFile, PinSet, UnreadableError
from worker.formats.pins.spelling import plain_path

Content = TypeVar("Content")

LINK = "link"  # the syntax of a symbolic link
_MOST_LINKS = 8


class Format(Generic[Content]):
    source: str  # its name in git.pins
    files: tuple[str, ...]  # the paths that it starts from; a * stays within one name
    content: type[Content]
    version = 1  # raise it with any change to what it gives, and stored pins are read again
    has_places = True  # its paths are folders of the checkout, and not only names
    needs_file = True  # else it reads a commit that has none of its files too
    folder = ""  # where its tool keeps the repository itself, if not at the top of the checkout
    syncs_pins = False  # its tool can put a dependency at another commit than its pin

    @property
    def syntax(self) -> str:
        """With a blob's ID, it names what `parse` gave."""
        return f"{self.source}/{self.version}"

    def parse(self, text: str) -> Content:
        """At a bounded cost, whatever the text. Raises UnreadableError."""
        raise NotImplementedError

    def starts(self, checkout: "Checkout") -> list[str]:
        return checkout.matching(self.files)

    def pins(self, checkout: "Checkout", path: str) -> dict[str, Pin]:
        """Those that one file gives, by their paths. Raises UnreadableError."""
        raise NotImplementedError

    def sync(self, sha: str, others: Mapping[str, str]) -> list[str]:
        """If it `has_places`: the command that checks the pins out. `others` are by URL."""
        raise NotImplementedError


class Version(NamedTuple):
    syntax: str
    blob: str


class Unread(Exception):
    """The pins depend on these files; or on a listing of a folder, with "" for the whole tree."""

    def __init__(self, files: Iterable[tuple[str, Version]] = (), folder: str = "") -> None:
        self.files, self.folder = list(files), folder


class Unwatched(Exception):
    """The pins depend on a file that layouts do not keep. This pattern would keep it."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern


class Checkout:
    """One commit of the repository at `url`, and what the formats have `found` in it so far."""

    def __init__(
        self,
        url: str,
        layout: Layout,
        stored: Callable[[Version], PinFile | None],
        *,
        may_learn: bool,
    ) -> None:
        self.url, self.layout, self._stored, self._may_learn = url, layout, stored, may_learn
        self.found = PinSet()
        # A tool that checks dependencies out may have a say in the gitlinks. Without a revision,
        # its pin leaves that to the gitlink of the same path.
        self.gitlinks_nest = True
        self.for_gitlinks: dict[str, Pin] = {}

    def matching(self, globs: Iterable[str]) -> list[str]:
        """The files that fit, in the order of the globs."""
        paths: list[str] = []
        for glob in globs:
            self.require_listed(posixpath.dirname(glob.partition("*")[0]))
            fits = re.compile(pattern_of(glob)).fullmatch
            entries = self.layout.entries.items()
            paths += sorted(path for path, (mode, _) in entries if mode != GITLINK and fits(path))
        return paths

    def has(self, path: str, kin: str | None = None) -> bool:
        """`kin` is a pattern for this path and its like, which are then all kept."""
        if not re.fullmatch(self.layout.watch.read, path):
            if not self._may_learn:
                raise UnreadableError(f"leads to {path}, past the limit on such files")
            raise Unwatched(kin if kin and re.fullmatch(kin, path) else re.escape(path))
        if path not in self.layout.entries and "/" in path:
            if kin and not self.layout.whole:
                raise Unread
            self.require_listed(posixpath.dirname(path))
        return self.layout.entries.get(path, (GITLINK, ""))[0] != GITLINK

    def require_listed(self, folder: str) -> None:
        if not self.layout.covers(folder):
            raise Unread(folder=folder)

    def require_read(self, files: Iterable[tuple[Format[Any], str]]) -> None:
        """Asks for all of them at once."""
        versions = [(path, self._version(format_, path)) for format_, path in files]
        if unread := [(path, version) for path, version in versions if not self._stored(version)]:
            raise Unread(unread)

    def read(self, format_: Format[Content], path: str, kin: str | None = None) -> Content:
        """Through any symbolic links."""
        for _ in range(_MOST_LINKS):
            if not self.has(path, kin):
                raise UnreadableError("is not a file of this commit")
            version = self._version(format_, path)
            if not (file := self._stored(version)):
                raise Unread([(path, version)])
            if file.problem:
                raise UnreadableError(file.problem)
            if version.syntax != LINK:
                return msgspec.convert(file.content, format_.content)
            path = plain_path(posixpath.join(posixpath.dirname(path), file.content))
        raise UnreadableError("is a symbolic link that leads to no file")

    def note(self, source: str, path: str, problem: object) -> None:
        """Only the first of a source is kept."""
        self.found.problems.setdefault(source, f"{path} {problem}")
        self.found.files.setdefault(source, path)

    def _version(self, format_: Format[Any], path: str) -> Version:
        mode, blob = self.layout.entries[path]
        return Version(LINK if mode == SYMLINK else format_.syntax, blob)

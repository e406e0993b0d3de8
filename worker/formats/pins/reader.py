"""The formats and rules that apply to one repository, and the one set of pins that they give."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from worker import limits
from worker.formats.pins.checkouts import LINK, Checkout, Format, Version
from worker.formats.pins.layouts import GITLINK, Layout, Watch, pattern_of
from worker.formats.pins.records import Pin, PinFile, PinSet, UnreadableError
from worker.formats.pins.registry import FORMATS, SUSPECTED, UNREAD
from worker.formats.pins.rules import Rule, Search
from worker.formats.pins.spelling import plain, repository_key, require_few
from worker.text import as_text, printable

TOO_LARGE = PinFile(
    problem=f"is larger than the limit of {limits.PIN_FILE_BYTES // limits.MIB} MiB"
)
_BY_SOURCE = {format_.source: format_ for format_ in FORMATS}
_NAMED_AT_MOST = 10

Stored = Callable[[Version], PinFile | None]


def pin_file(syntax: str, content: bytes) -> PinFile | None:
    """Any bytes give a record. None if only another release knows the syntax."""
    pattern = syntax.partition(" ")[2]
    parsers = {format_.syntax: format_.parse for format_ in (*FORMATS, Search(pattern))}
    if not (parse := plain if syntax == LINK else parsers.get(syntax)):
        return None
    if len(content) > limits.PIN_FILE_BYTES:
        return TOO_LARGE
    try:
        return PinFile(msgspec.to_builtins(parse(as_text(content).read())))
    except UnreadableError as error:
        return PinFile(problem=str(error))


class Learnt(Struct, omit_defaults=True):
    """The files of a repository that only its pins, or a parent's, have shown to matter."""

    patterns: list[str] = []
    instead: dict[str, str] = {}  # by path, the source that a parent reads from it

    @property
    def has_room(self) -> bool:
        return len(self.patterns) + len(self.instead) < limits.LEARNT_FILES


class Reader:
    def __init__(self, url: str, rules: Sequence[Rule] = (), learnt: Learnt | None = None) -> None:
        self.url, self._rules, self.learnt = url, rules, learnt or Learnt()
        self._chosen = [(_BY_SOURCE[rule.format], rule.file) for rule in rules if rule.format]
        self._searches = [Search(rule.pattern, rule) for rule in rules if rule.pattern]
        self._globs = [glob for format_ in FORMATS for glob in format_.files]
        self._globs += dict.fromkeys(rule.file for rule in rules)
        patterns = [*map(pattern_of, self._globs), *map(re.escape, sorted(self.learnt.instead))]
        self.watch = Watch(
            "|".join(patterns + self.learnt.patterns),
            "|".join(map(pattern_of, UNREAD + SUSPECTED)),
        )
        # Pins that another reader stored are read again. SQL compares the part before the colon.
        code = [format_.syntax for format_ in (*FORMATS, Search(""))]
        self.name = f"{_digest(code)}:{_digest([rules, self.learnt.instead])}"

    def having_learnt(self, pattern: str | None, instead: Mapping[str, str]) -> "Reader":
        patterns = {*self.learnt.patterns, pattern or ""} - {""}
        learnt = Learnt(sorted(patterns), self.learnt.instead | dict(instead))
        return Reader(self.url, self._rules, learnt)

    def pin_set(self, layout: Layout, stored: Stored) -> PinSet:
        """Raises Unread or Unwatched if it takes more than has been read."""
        checkout = self._checkout(layout, stored)
        checkout.require_read(
            (format_, path)
            for format_ in FORMATS
            for path in checkout.matching(glob for glob in format_.files if "/" not in glob)
        )
        for format_ in FORMATS:
            chosen = checkout.matching(file for by, file in self._chosen if by is format_)
            _read(checkout, format_, list(dict.fromkeys(chosen + format_.starts(checkout))))
        for search in self._searches:
            _read(checkout, search, search.starts(checkout))
        found = _bounded(checkout.found)
        _mark_twins(found)
        found.notice = self._notice(found, layout)
        places = {at: (p.url, p.source, p.nested, p.submodule) for at, p in found.pins.items()}
        found.shape = _digest([places, found.problems, found.in_step])
        for path, source in self.learnt.instead.items():
            found.instead[path] = self._instead(layout, stored, path, source)
        return found

    def _checkout(self, layout: Layout, stored: Stored) -> Checkout:
        return Checkout(self.url, layout, stored, may_learn=self.learnt.has_room)

    def _instead(self, layout: Layout, stored: Stored, path: str, source: str) -> PinSet | None:
        checkout = self._checkout(layout, stored)
        if not checkout.has(path):
            return None
        for format_ in FORMATS:
            if format_.source == source or not format_.needs_file:
                starts = [path] if format_.source == source else format_.starts(checkout)
                _read(checkout, format_, starts)
        return _bounded(checkout.found)

    def _notice(self, found: PinSet, layout: Layout) -> str | None:
        is_empty = not (found.pins or found.problems)
        pattern = "|".join(map(pattern_of, UNREAD + SUSPECTED * is_empty))
        unread = sorted(
            printable(path)
            for path, (mode, _) in layout.entries.items()
            if mode != GITLINK and re.fullmatch(pattern, path) and path not in self._globs
        )
        words = [f"No pins were found. Looked for gitlinks and {', '.join(self._globs)}."]
        words *= is_empty
        if unread:
            more = " and more" * (len(unread) > _NAMED_AT_MOST)
            words.append(
                f"Not read, and may hold pins: {', '.join(unread[:_NAMED_AT_MOST])}{more}."
            )
        if words:
            words.append(
                "To read another file, set GITILES_INGEST_PIN_RULES to a TOML file with a [[pin]] "
                f"that has its `file`, and either its `format` ({', '.join(_BY_SOURCE)}) or a "
                "`pattern`, `url` and `path`."
            )
        return " ".join(words) or None


def _read(checkout: Checkout, format_: Format[Any], paths: list[str]) -> None:
    checkout.require_read((format_, path) for path in paths)
    for path in paths or [""] * (not format_.needs_file):
        try:
            pins = format_.pins(checkout, path)
        except UnreadableError as error:
            checkout.note(format_.source, printable(path), error)
            continue
        for at, pin in pins.items():
            if isinstance(format_, Search) or at not in checkout.found.pins:
                checkout.found.pins[at] = pin
        if len(checkout.found.pins) > limits.DEPENDENCIES:
            return


def _bounded(found: PinSet) -> PinSet:
    try:
        require_few(len(found.pins))
    except UnreadableError as error:
        return PinSet(problems={pin.source: f"the commit {error}" for pin in found.pins.values()})
    return found


def _mark_twins(found: PinSet) -> None:
    """A build file often repeats what is checked out, and a log should list each commit once."""
    names_only = {format_.source for format_ in FORMATS if not format_.has_places}
    first: dict[tuple[str, str], Pin] = {}
    for pin in sorted(found.pins.values(), key=lambda pin: pin.source in names_only):
        if pin.url and pin.revision:
            other = first.setdefault((repository_key(pin.url), pin.revision), pin)
            pin.twin = other is not pin and pin.source in names_only


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]

"""Rules of one's own, for files that no built-in format reads."""

import re
import tomllib
from collections.abc import Collection
from itertools import islice
from typing import Any

from msgspec import Struct

from worker import limits
from worker.formats.pins.checkouts import Checkout, Format
from worker.formats.pins.records import Pin, UnreadableError
from worker.formats.pins.spelling import (
    absolute,
    is_absolute,
    pin_at,
    plain,
    plain_path,
    plain_url,
    require_few,
)
from worker.text import printable

_HEADER = re.compile(r"""\s*\[\[\s*["']?pin["']?\s*\]\]""")

Matches = list[dict[str, str]]


class Rule(Struct, frozen=True):
    """It has a `pattern`, or names the built-in `format` of its file."""

    file: str
    repository: str = ""
    format: str = ""
    pattern: str = ""
    url: str = ""  # it and `path` may hold {name}, for a group of the pattern
    path: str = ""


class RuleError(ValueError):
    """Its message continues a sentence that starts with the file's name."""


class Search(Format[Matches]):
    source, content = "rule", list[dict[str, str]]

    def __init__(self, pattern: str, rule: Rule = Rule("")) -> None:  # noqa: B008  it is frozen
        self._pattern, self._rule, self.files = pattern, rule, (rule.file,)

    @property
    def syntax(self) -> str:
        return f"{super().syntax} {self._pattern}"

    def parse(self, text: str) -> Matches:
        # The limit is on CPU time, so a busy machine does not change the verdict.
        found = _compiled(self._pattern).finditer(text, timeout=limits.PATTERN_SECONDS)
        matches, size = [], 0
        try:
            for match in islice(found, limits.DEPENDENCIES + 1):
                matches.append({name: plain_url(t) for name, t in match.groupdict("").items()})
                size += sum(len(name) + len(value) for name, value in matches[-1].items())
                if size > limits.PIN_FILE_BYTES:
                    raise UnreadableError("gives its rule's pattern too much text")
        except TimeoutError:
            raise UnreadableError(
                f"takes its rule's pattern more than the limit of {limits.PATTERN_SECONDS} s"
            ) from None
        require_few(len(matches))
        return matches

    def pins(self, checkout: Checkout, path: str) -> dict[str, Pin]:
        pins: dict[str, Pin] = {}
        for groups in checkout.read(self, path):
            url = absolute(checkout.url, plain_url(_filled(self._rule.url or "{url}", groups)))
            at = plain_path(_filled(self._rule.path or "{path}", groups))
            pins.setdefault(at, pin_at(self.source, url, groups["revision"], floats=True))
        if not pins:
            raise UnreadableError("has no match for its rule's pattern")
        return pins


def _filled(template: str, groups: dict[str, str]) -> str:
    return plain(re.sub(r"\{(\w+)\}", lambda name: groups[name[1]], template))


def _compiled(pattern: str) -> Any:
    import regex

    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"`pattern` is not a regular expression: {error}") from None


def parse(text: str, formats: Collection[str]) -> list[tuple[int, Rule]]:
    """Each with its line. Raises RuleError."""
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        end = f"at line {len(text.splitlines())}"
        raise RuleError(f"is not TOML: {str(error).replace('at end of document', end)}") from None
    lines = text.split("\n")
    tables = document.pop("pin", [])
    if document or not (isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        key = next(iter(document), "pin")
        line = _line_of(key, lines, 1, len(lines))
        raise RuleError(f"has `{printable(key)}` at line {line}; each rule must start with [[pin]]")
    headers = [number for number, line in enumerate(lines, 1) if _HEADER.match(line)]
    if len(headers) != len(tables):  # they are written inline
        headers = [_line_of("pin", lines, 1, len(lines))] * len(tables)
    rules = []
    for table, first, last in zip(tables, headers, [*headers[1:], len(lines)], strict=False):
        try:
            rules.append((_line_of("repository", lines, first, last), _rule(table, formats)))
        except ValueError as error:
            line = _line_of(str(error).split("`")[1], lines, first, last)
            raise RuleError(f"has a faulty rule at line {line}: {printable(str(error))}") from None
    return rules


def _line_of(key: str, lines: list[str], first: int, last: int) -> int:
    sets = re.compile(rf"""[\s\["']*{re.escape(key)}\b""").match
    return next((n for n in range(first, last + 1) if sets(lines[n - 1])), first)


def _rule(table: dict[str, Any], formats: Collection[str]) -> Rule:
    """Each error names first the key that it is about."""
    for key, value in table.items():
        if key not in Rule.__struct_fields__:
            raise ValueError(f"`{key}` is not one of {', '.join(Rule.__struct_fields__)}")
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise ValueError(f"`{key}` must be text, in quotes")
        if len(value.encode()) > limits.RULE_BYTES:
            raise ValueError(f"`{key}` is longer than the limit of {limits.RULE_BYTES:,} bytes")
    given = {key: value if key == "pattern" else value.strip() for key, value in table.items()}
    file = plain_path(given.get("file", "").replace("\\", "/")).lstrip("/")
    if file in ("", ".") or "*" in file or ".." in file.split("/"):
        raise ValueError("`file` must be the path of one file in the repository")
    rule = Rule(**given | {"file": file})
    if not rule.format:
        _check_search(rule)
    elif rule.format not in formats:
        raise ValueError(f"`format` must be one of {', '.join(formats)}")
    elif rule.pattern or rule.url or rule.path:
        raise ValueError("`format` takes no pattern, url or path beside it")
    return rule


def _check_search(rule: Rule) -> None:
    if not rule.pattern:
        raise ValueError("`pattern` is missing; give one, or the file's format")
    # Compiling writes each counted repeat out.
    repeats = 1
    for number in re.findall(r"[)\]}]\??\{([0-9]+)", rule.pattern.replace("]{", "] {")):
        repeats *= max(int(number), 1)
    if repeats > 10_000 or re.search(r"\{[0-9]{5}", rule.pattern):
        raise ValueError("`pattern` repeats something too many times")
    groups = _compiled(rule.pattern).groupindex
    if "revision" not in groups:
        raise ValueError("`pattern` needs a group (?P<revision>...)")
    for key, template in (("url", rule.url), ("path", rule.path)):
        if not template and key not in groups:
            raise ValueError(f"`{key}` is missing; give it, or a group (?P<{key}>...)")
        for name in re.findall(r"\{(\w+)\}", template):
            if name not in groups:
                raise ValueError(f"`{key}` uses {{{name}}}, which is no group of the pattern")
    if plain_url(rule.url) != rule.url:
        raise ValueError("`url` must hold no credentials")
    if rule.url and not (is_absolute(rule.url) or rule.url.startswith(("./", "../", "/", "{"))):
        raise ValueError("`url` must be a repository's URL, such as https://host/name")

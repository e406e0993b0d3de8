"""A .gitmodules file, in the syntax of Git's configuration."""

import re

from worker.formats.pins.records import PinFile, UnreadableError
from worker.formats.pins.spelling import plain_path, plain_url, require_few

_TOKEN = re.compile(
    r"""\s++ | [#;].*+
      | \[ (?P<section>[\w.-]++) (?:[ \t]++ "(?P<name>(?>[^"\\\n]|\\.)*+)")? \]
      | (?P<key>[A-Za-z][A-Za-z0-9-]*+) [ \t]*+
        (?: = (?P<value>(?> [^"\\\n#;] | \\[\s\S] | "(?>[^"\\\n]|\\[\s\S])*+" )*+) )?
        (?=[\n#;]|\Z)""",
    re.VERBOSE,
)
_MARK = re.compile(r'"|\\(.)', re.DOTALL)
_ESCAPES = {None: "", "\n": "", "n": "\n", "t": "\t", "b": "\b"}


def gitmodules(text: str) -> PinFile:
    modules: dict[str, dict[str, str]] = {}
    settings: dict[str, str] = {}
    place = 0
    while place < len(text):
        if not (token := _TOKEN.match(text, place)):
            line = text.count("\n", 0, place) + 1
            raise UnreadableError(f"is not in Git's configuration syntax at line {line}")
        place = token.end()
        if token["section"]:
            section, _, dotted = token["section"].lower().partition(".")
            name = token["name"] or dotted
            settings = modules.setdefault(name, {}) if section == "submodule" else {}
        elif token["value"]:
            settings[token["key"].lower()] = _unquoted(token["value"].strip())
    require_few(len(modules))
    whole = (module for module in modules.values() if module.get("path") and module.get("url"))
    return PinFile(urls={plain_path(m["path"]): plain_url(m["url"]) for m in whole})


def _unquoted(value: str) -> str:
    return _MARK.sub(lambda mark: _ESCAPES.get(mark[1], mark[1]), value)

"""Gitlinks, with their URLs from a .gitmodules file in the syntax of Git's configuration."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from worker.formats.pins.checkouts import Checkout, Format, Unread
from worker.formats.pins.layouts import GITLINK
from worker.formats.pins.records import Pin, UnreadableError
from worker.formats.pins.spelling import absolute, plain, plain_path, plain_url, require_few
from worker.text import printable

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

Modules = dict[str, dict[str, str]]  # by path, each one's settings


class Gitlinks(Format[Modules]):
    source, files, content = "gitlink", (".gitmodules",), dict[str, dict[str, str]]
    needs_file = False

    def parse(self, text: str) -> Modules:
        return _modules(text)

    def sync(self, sha: str, others: Mapping[str, str]) -> list[str]:
        return ["git", "submodule", "update", "--init", "--recursive"]

    def pins(self, checkout: Checkout, path: str) -> dict[str, Pin]:
        """Where another format pins every submodule, as in Chromium, the tree is not listed."""
        found, layout, modules = checkout.found.pins, checkout.layout, {}
        try:
            modules = checkout.read(self, path) if path else {}
        except UnreadableError as error:
            checkout.note(self.source, path, error)
        for at in found.keys() & modules.keys():
            found[at].submodule = True
        ruled = {at for at, pin in found.items() if pin.revision and not pin.floats}
        ruled -= checkout.for_gitlinks.keys()
        if not layout.whole and (self.source in checkout.found.problems or modules.keys() - ruled):
            raise Unread
        for name, (mode, sha) in layout.entries.items():
            if mode == GITLINK and (at := printable(name)) not in ruled:
                base = Pin(self.source, nested="gitlinks" if checkout.gitlinks_nest else "none")
                base = checkout.for_gitlinks.get(at) or found.get(at, base)
                url = absolute(checkout.url, modules[at]["url"]) if at in modules else base.url
                found[at] = replace(
                    Pin(self.source, url, sha, submodule=True),
                    **{
                        name: getattr(base, name)
                        for name in ("nested", "file", "handed", "unless", "from_root")
                    },
                )
        return {}


def _modules(text: str) -> Modules:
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
    return {
        plain_path(module.pop("path")): {plain(key): plain_url(v) for key, v in module.items()}
        for module in whole
    }


def _unquoted(value: str) -> str:
    return _MARK.sub(lambda mark: _ESCAPES.get(mark[1], mark[1]), value)

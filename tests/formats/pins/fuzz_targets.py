"""What the fuzzer makes pin files from, and what it requires of their pins."""

from contextlib import suppress
from functools import partial

import msgspec

from tests.formats.pins.test_bazel import MACRO
from tests.formats.pins.test_gomod import GO_MOD
from tests.formats.pins.test_rules import RULE
from tests.formats.pins.test_sources import DEPS, MODULES, A, pins_of
from tests.support.fuzzing import NUMBER, Target
from worker import limits
from worker.errors import UsageError
from worker.formats.pins.rules import Rule
from worker.jobs.dependencies.readers import load_rules
from worker.settings import RulesFile
from worker.text import printable

STORED_BYTES = 100 * limits.MIB  # Postgres takes 256 in one value

# § stands for the count in a repeated line.
DEPS_LINES = f"""vars = {{
'long': 'https://git.example.org/a/b',
'v§': '{{long}}{{v0}}' + Var('long'),
'broken': '{{long}}{{long}}' + Var('missing'),
'c§': 'c0 and not on or c§',
'on': 'not off and os == "linux"',
}}
deps = {{
'src/a§': Var('long') + '/§@{A}',
'src/b§': '{{broken}}',
'src/c§': {{'url': '{{long}}/%s@{A}' % 'c', 'condition': 'on or (a and not b)'}},
}}
recursedeps = [
'src/a§',
('src/c§', 'DEPS.more'),
]
a
"""
MODULE_LINES = """[submodule "a§"] path = a/§
url = ../a§.git
[submodule.b§] path = "b\\\\§"
url = https://me:secret@git.example.org/b ; why
"""
MANIFEST_LINES = f"""<manifest>
<remote name="o§" fetch="../a" revision="{A}"/>
<default remote="o0"/>
<project name="a" path="b§"/>
<project name="c§">
<project name="d§"/>
</project>
<include name="more.xml"/>
<extend-project name="a" revision="refs/tags/§"/>
<extend-project name="c§" dest-path="e/§"/>
<remove-project name="a" path="b§"/>
<!-- why -->
</manifest>
"""
BAZEL_LINES = f"""load("//:WORKSPACE", "v0", w§ = "v§")
v§ = "https://github.com/a/b"
v0 = v0 + v0
l§ = [v0, "{{}}/{{b}}".format(v0, b = w§)] + l0
archive(name = "a§", urls = ["%s/archive/{A}.zip" % v§] + l§)
archive(name = "b§", url = "https://mirror/mirror/a/b/-/archive/§/+archive/c/archive/d")
git_repository(name = "c§", remote = v§, commit = w§)
include("//:WORKSPACE")
def f§(a = v0):
  if a: archive(name = "d§", urls = mirror_urls(a))
"""
GO_LINES = """require (
a.example/§.git/b/v2 v2.0.0-0.20240101120000-0123456789ab // why
)
replace a§ v1.0.0 => "b§" v1.0.§
"""
SEARCHED_LINES = f"- name: a§\n  revision: {A}\n- name: b\n"
SEARCH = Rule(
    "west.yml", pattern=r"name: (?P<path>\S+)(?s:.*?)revision: (?P<revision>\S+)", url="../{path}"
)
COMMON = [*"\"'/@:,=\\\n\0# a.", "..", "../", "://", "\r", "\u202e", "é"]
DEPS_TOKENS = [*"{}[]()+%-", "{long}", "{{", "\\ud800", "'''", "not ", "f'{", "Var(", "a,", "%s"]
XML_TOKENS = [
    *"<>&",
    "&#27;",
    "<a>",
    "</a>",
    ' a§="b"',
    '<project name="a">',
    "<!DOCTYPE a [",
    "]>",
]


def check(path: str, content: bytes) -> None:
    """Pins or a problem that names the file, and nothing that Postgres or a terminal trips on."""
    found = pins_of({path: content, "more.xml": "<manifest/>"}, {"b": A}, rules=[SEARCH])
    assert all(problem.startswith((path, "the commit")) for problem in found.problems.values())
    assert len(msgspec.json.encode(found)) < STORED_BYTES
    for at, pin in found.pins.items():
        assert pin.revision or pin.problem
        text = f"{at}{pin.url}{pin.revision}{pin.problem}"
        assert printable(text) == text


def check_rules(content: bytes) -> None:
    with suppress(UsageError):
        load_rules.__wrapped__(RulesFile("rules.toml", content))


def _target(path: str, samples: list[str], tokens: list[str]) -> Target:
    def encoded(texts: list[str]) -> list[bytes]:
        return [text.encode().replace("§".encode(), NUMBER) for text in texts]

    return Target(
        partial(check, path), encoded(samples), encoded(COMMON + tokens), limits.PIN_FILE_BYTES
    )


TARGETS = {
    "DEPS": _target("DEPS", [DEPS, DEPS_LINES], DEPS_TOKENS),
    "gitmodules": _target(".gitmodules", [MODULES, MODULE_LINES], [*"[];\t", "\\\n", "[a]"]),
    "manifest": _target("default.xml", [MANIFEST_LINES], XML_TOKENS),
    "bazel": _target(
        "WORKSPACE", [MACRO, BAZEL_LINES], [*DEPS_TOKENS, "<a b>", "mirror/", "/archive/"]
    ),
    "go.mod": _target("go.mod", [GO_MOD, GO_LINES], [*"()`\t", "=>", "//", ".git", "require "]),
    "rule": _target("west.yml", [SEARCHED_LINES], ["name: ", "revision: "]),
    "rules": Target(
        check_rules, [RULE.encode()], [bytes([c]) for c in b"[]{}()'\"=.*+?9\\\n"], limits.MIB
    ),
}

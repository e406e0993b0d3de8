"""What can be told of source code in any language, from its text alone."""

import re

_TEST = re.compile(
    r"(?:^|/)(?:\w*tests?|testing|testdata|test_\w+|\w+_test_\w+|fuzz\w*)/"
    r"|(?:^|/)test_[^/]*$|(?:[_.-](?:unit|browser|perf)?tests?|(?-i:Tests?)|_fuzzer)\.\w+$",
    re.IGNORECASE,
)
_PROSE = re.compile(
    r"\.(?:md|rst|adoc)$|(?:^|/)(?:AUTHORS|OWNERS|README\w*|CHANGELOG\w*|docs?/.*)$"
)
_BUILD = re.compile(
    r"\.(?:gni?|gypi?|cmake|bzl|bazel|bp|mk|gradle)$"
    r"|(?:^|/)(?:BUILD|CMakeLists\.txt|Makefile[\w.]*|configure(?:\.\w+)?|meson\.build|Cargo\.toml)$"
)
_COMMENT = re.compile(r"\s*(?://|/\*|\*(?:\s|/|$)|#(?:\s|$))")
_NAME = re.compile(r"[A-Za-z_]\w{2,}")
_DEFINES = re.compile(r"\b(?:def|func|fn|fun|function)\s")
_CONDITION = re.compile(r"\s*(?:\}\s*)?(?:else\s+|el)?if\b")
_FUNCTION_LINES = 500
_CONTINUES = ("{", ")", ":", "#", "//")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path))


def is_code(path: str) -> bool:
    return not (is_test(path) or is_prose(path))


def is_build_file(path: str) -> bool:
    return bool(_BUILD.search(path))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def names(lines: list[str]) -> set[str]:
    """The identifiers in them, comments aside."""
    return set(_NAME.findall("\n".join(line for line in lines if not is_comment(line))))


def squeezed(text: str) -> str:
    """Without white space, so that it compares equal however it is indented or wrapped."""
    return "".join(text.split())


def function_bodies(lines: list[str], name: str) -> list[range]:
    """The line numbers, from 1, of each definition of a function, told by indentation."""
    opening = re.compile(rf"[^=.]*?(?<![\w>]){re.escape(name)}\s*[(\[]")
    starts = [
        number
        for number, line in enumerate(lines)
        if name in line
        and opening.match(line[:500])
        and not is_comment(line)
        and (_DEFINES.search(line) or not line.rstrip().endswith(";"))
    ]
    least = min((_indent(lines[number]) for number in starts), default=0)
    bodies = []
    for start in (number for number in starts if _indent(lines[number]) == least):
        end = start + 1
        while end < len(lines) and (
            not (text := lines[end].strip())
            or _indent(lines[end]) > least
            or text.startswith(_CONTINUES)
        ):
            end += 1
        bodies.append(range(start + 1, end + 1))
    return bodies


def is_condition(line: str) -> bool:
    return bool(_CONDITION.match(line))


def conditions(lines: list[str], number: int) -> list[str]:
    """The `if` lines that a line lies within, innermost first, told by indentation."""
    found, depth = [], _indent(lines[number - 1])
    for line in reversed(lines[max(0, number - _FUNCTION_LINES) : number - 1]):
        if _indent(line) < depth and line.strip()[:1] not in ("", "{", "#", "/", "*", ")"):
            depth = _indent(line)
            found += [line.strip()] * is_condition(line)
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())

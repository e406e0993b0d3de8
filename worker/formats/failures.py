"""The files, lines and symbols that a pasted failure names: a stack, a build's or a test's output.

There is no parser for each tool. Tools agree on how they write a place, and differ little in how
they say that it is a frame, an error or a remark, so each line is read by the same few patterns.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

_LONGEST_LINE = 1000  # a longer one is read in pieces
_PIECE = re.compile(rf"\S.{{0,{_LONGEST_LINE - 1}}}(?!\S)|\S{{{_LONGEST_LINE}}}")
_FLAG = re.compile(r" (?:-\S++|/[DI]\S++)")  # of which a compiler's command line has hundreds
_MOST_CLUES = 300

# Colours, also where a paste has spelled out or lost the escape character, and other controls.
_TERMINAL_CODE = re.compile(
    r"(?:\x1b|\\x1b|\\033|\\u001b|\^\[|␛)\[[0-9;?]{0,20}[A-Za-z]|\[[0-9][0-9;]{0,19}m"
    "|[\x00-\x08\x0e-\x1f\ud800-\udfff]"
)
_MAY_BE_SECRET = re.compile(
    r"https?://\S++|(?:authorization|cookie): .*+|(?:token|password|secret|api_?key)=\S++",
    re.IGNORECASE,
)
_SOURCE = (
    "c|cc|cpp|cxx|c\\+\\+|h|hh|hpp|hxx|inc|inl|m|mm|s|asm|cu|go|py|pyi|java|kt|rs|js|mjs|ts|tsx|"
    "dart|swift|rb|sh|cs|proto|mojom|idl|td|mlir|wgsl|glsl|hlsl|gn|gni|gyp|gypi|bzl|bazel|bp|mk|"
    "cmake|txt|json|xml|yaml|yml|toml|html|css|md|sql|y|l|def"
)
_PATH = re.compile(r"[\w@+~./-]+")
_IS_FILE = re.compile(
    rf"\w\.(?:{_SOURCE})$|(?:^|/)(?-i:BUILD|DEPS|Makefile|WORKSPACE)$", re.IGNORECASE
)
_HAS_ENDING = re.compile(r"\w\.[a-z]\w{0,11}$")
_IS_OBJECT = re.compile(r"(?<=\w)\.(?:o|obj)$")
_LINE_NUMBER = re.compile(r"""(?::|\(|["']?, line | @ )([0-9]{1,7})\b""")

_NATIVE_FRAME = re.compile(r"(?:^|[\s\]])#([0-9]{1,4})\s")
_JAVA_FRAME = re.compile(r"\bat (?:[\w.]+/+)?((?:\w+\.)+)[\w$]+\.([\w$<>]+)\((\w+\.\w+)")
_PYTHON_FRAME = re.compile(r'File "[^"]+", line [0-9]+(?:, in (\w+))?')
_GO_FRAME = re.compile(r"\.go:[0-9]+(?: \+0x[0-9a-f]+)?\s*$")
_UNNUMBERED_FRAME = re.compile(r"\[0x[0-9A-Fa-f]+\+[0-9]+\]|\+ ?0x[0-9a-f]+|^\s*at \S")
_CALL = re.compile(r"(?<![\w/])(~?[A-Za-z_]\w*)(?:<[^()]{0,200}>)?(?: ?\(| \[0x)")
_FUNCTION_AFTER = re.compile(r"^\S* ?\((\w+)\):|^\S*\s+\(?(\w+)\(\)")
_REMARK = re.compile(r"\bnote\b|required from|instantiated from", re.IGNORECASE)
_ASIDE = re.compile(r"included from|^\s*from \S+[,:]$|^\W*\[[0-9]+/[0-9]+\] ")
_LIBRARY = re.compile(
    r"(?:^|/)(?:usr/(?:include|lib)|site-packages|dist-packages|lib/python[\d.]*|compiler-rt|"
    r"libc\+\+\w*|libcxx\w*|c\+\+|sysdeps|[\w.]+\.sdk|gtest|gmock|googletest|googlemock|_pytest|"
    r"src/(?:runtime|testing|reflect)/\w+\.go|(?:java|javax|jdk|sun|org/junit)/\w+/\w+\.java|"
    r"base/(?:debug|test|check\w*\.cc|logging\.cc)|test_?(?:utils?|support|runner|main|suite))\b",
    re.IGNORECASE,
)

_IS_LINKING = re.compile(
    r"undefined (?:symbol|reference)|unresolved external|duplicate symbol|LNK[0-9]"
)
_IS_COMPILING = re.compile(r"\[-W|\b(?:error|warning) C[0-9]{4}|fatal error|[0-9]\)? ?: +error: ")
_IS_ABSENT = re.compile(
    r"undefined|undeclared|unresolved|not (?:found|declared|defined)|no (?:member|attribute)"
    r"|unknown type|cannot (?:find|import)|is not a member"
)

_IDENTIFIER = re.compile(r"(?<![\w/])[A-Za-z_]\w{2,200}")
_IS_CODE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z0-9]_[A-Za-z0-9]")
_QUOTED = re.compile(r"""(?<!\w)['`"\u2018\u2019\u201c]([\w:~.]{3,200})['`"\u2019\u201d(]""")
_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*")

# Nearer frames weigh more, and what only leads to an error weighs less than the error.
_FRAME_DECAY, _LATER_STACK, _REMARK_WEIGHT, _ASIDE_WEIGHT, _LIBRARY_WEIGHT = 0.3, 0.7, 0.7, 0.4, 0.2


@dataclass(frozen=True)
class Place:
    path: str  # with forward slashes and any build folders, as the tool wrote it
    line: int | None
    function: str | None
    weight: float
    frame: int | None = None
    is_object: bool = False  # `path` is an object file's, less its ending
    text: str = ""  # the failure's line


@dataclass(frozen=True)
class Failure:
    places: list[Place] = field(default_factory=list)
    symbols: dict[str, float] = field(default_factory=dict)  # each with its weight
    words: frozenset[str] = frozenset()
    text: str = ""
    absent: frozenset[str] = frozenset()  # the symbols that it says do not exist
    stage: Literal["compile", "link"] | None = None  # if it is the build that failed


def cleaned(pasted: str) -> str:
    """Fit to be queued: with no controls, and none of the URLs and headers that hold passwords."""
    return _MAY_BE_SECRET.sub("?", _TERMINAL_CODE.sub("", pasted))


def failure(pasted: str) -> Failure:
    """Any text gives one, perhaps with nothing in it."""
    lines = [
        piece
        for line in cleaned(pasted).splitlines()
        for piece in _PIECE.findall(_FLAG.sub("", line) if len(line) > _LONGEST_LINE else line)
    ]
    places: dict[tuple[str, int | None], Place] = {}
    symbols: dict[str, float] = {}
    absent: set[str] = set()
    prose = []
    for line, above, (weight, frame) in zip(lines, ["", *lines], _weigh(lines), strict=False):
        found, rest = _places(line, above)
        is_library = bool(found) and all(_LIBRARY.search(place.path) for place in found)
        for place in found:
            share = _LIBRARY_WEIGHT if _LIBRARY.search(place.path) else 1
            known = places.get(key := (place.path, place.line))
            if not known or known.weight < weight * share:
                places[key] = replace(place, weight=weight * share, frame=frame, text=line)
        if is_library and frame is not None:
            continue
        prose.append(rest)
        quoted = [name for text in _QUOTED.findall(rest) for name in _IDENTIFIER.findall(text)]
        for name in quoted + [name for name in _IDENTIFIER.findall(rest) if _IS_CODE.search(name)]:
            symbols[name] = max(symbols.get(name, 0), weight)
        if _IS_ABSENT.search(rest):  # any scope comes before the name, and any arguments after it
            names = _QUOTED.findall(rest)[:1] or _IDENTIFIER.findall(rest.partition("(")[0])[-1:]
            absent.update(name.rpartition(":")[2] for name in names)
    text = "\n".join(lines)
    return Failure(
        sorted(places.values(), key=lambda place: -place.weight)[:_MOST_CLUES],
        dict(sorted(symbols.items(), key=lambda item: -item[1])[:_MOST_CLUES]),
        words(" ".join(prose)),
        text,
        frozenset(absent),
        "link" if _IS_LINKING.search(text) else "compile" if _IS_COMPILING.search(text) else None,
    )


def words(text: str) -> frozenset[str]:
    """In lower case and the singular, with `fooBar` and `foo_bar` as two."""
    return frozenset(w.lower().removesuffix("s") for w in _WORD.findall(text) if len(w) > 2)


def _weigh(lines: list[str]) -> Iterator[tuple[float, int | None]]:
    """Each line's weight, and its depth if it is a stack's frame."""
    stacks = depth = 0
    python_depths = _python_depths(lines)
    for number, line in enumerate(lines):
        native = _NATIVE_FRAME.search(line)
        if number in python_depths:
            yield 1 / (1 + _FRAME_DECAY * python_depths[number]), python_depths[number]
        elif native or _GO_FRAME.search(line) or _UNNUMBERED_FRAME.search(line):
            if native and int(native[1]) == 0 and depth:
                stacks, depth = stacks + 1, 0
            weight = (_LATER_STACK if stacks else 1) / (1 + _FRAME_DECAY * depth)
            yield weight, int(native[1]) if native else depth
            depth += not _LIBRARY.search(line.replace("\\", "/"))
        else:
            if depth and line.lstrip().startswith(("goroutine ", "Caused by", "Thread ")):
                stacks, depth = stacks + line.lstrip().startswith(("goroutine", "Thread")), 0
            aside, remark = _ASIDE.search(line), _REMARK.search(line)
            yield _ASIDE_WEIGHT if aside else _REMARK_WEIGHT if remark else 1, None


def _python_depths(lines: list[str]) -> dict[int, int]:
    """By line, since Python alone prints its nearest frame last. A frame's source follows it."""
    depths, depth = {}, 0
    for number in reversed(range(len(lines))):
        if "Traceback (most recent" in lines[number]:
            depth = 0
        elif _PYTHON_FRAME.search(lines[number]):
            depths[number] = depth
            depths.setdefault(number + 1, depth)
            depth += not _LIBRARY.search(lines[number].replace("\\", "/"))
    return depths


def _places(line: str, above: str) -> tuple[list[Place], str]:
    """Also what is left of the line without them."""
    line = re.sub(r"\\+", "/", line)
    java = _JAVA_FRAME.search(line)
    places, rest, end = [], [], 0
    for match in _PATH.finditer(line):
        path, after = match[0].rstrip("."), line[match.end() :]
        number = _LINE_NUMBER.match(after)
        is_object = bool(_IS_OBJECT.search(path))
        # A bare `a.b` may be code, unless it has a line's number or a source's ending. A line
        # that holds nothing else is from a list.
        is_listed = path == line.strip()
        is_placed = _HAS_ENDING.search(path) and (number or is_listed or "/" in path)
        is_source = _IS_FILE.search(path) and (number or after[:1] != "(")
        if not (is_placed or is_source or is_object or (is_listed and "/" in path)):
            continue
        function = _function(line[: match.start()], after, above if _GO_FRAME.search(line) else "")
        if java and path == java[3]:
            path, function = java[1].replace(".", "/") + path, java[2]
        path = _IS_OBJECT.sub("", path)
        places.append(Place(path, number and int(number[1]), function, 1, None, is_object))
        rest.append(line[end : match.start()])
        end = match.end()
    return places, " ".join([*rest, line[end:]])


def _function(before: str, after: str, above: str) -> str | None:
    if named := re.match(r'", line [0-9]+, in (\w+)', after) or _FUNCTION_AFTER.match(after):
        return named[named.lastindex or 1]
    if above:  # Go names it on the line above, after any receiver
        return next(iter(re.findall(r"(\w+)(?:\.func[\d.]+|\[\.\.\.\])?\([^()]*\)$", above)), None)
    if not (_NATIVE_FRAME.search(before) or _UNNUMBERED_FRAME.search(before)):
        return None
    call = _CALL.search(before.replace("(anonymous namespace)", ""))
    last = re.search(r"(\w+)\s+(?:at\s+)?$", before[-200:])
    return call[1] if call else last[1] if last and not last[1].startswith("0x") else None

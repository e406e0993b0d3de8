"""A gclient DEPS file. It has Python's syntax, and is only ever read as a tree, never run."""

import ast
import re
from collections import Counter

from msgspec.structs import replace

from worker import limits
from worker.formats.pins import python_syntax
from worker.formats.pins.records import Pin, PinFile, UnreadableError
from worker.formats.pins.spelling import pin_at, plain, plain_path, plain_url, require_few

_VARIABLE = re.compile(r"(\{\{|\}\}|\{[^{}]+\})")
# A bare name may be a branch's or a tag's. One that holds a version is taken for a tag's.
_VERSION = re.compile(r"(?!refs/|origin/).*[0-9]\.[0-9].*|v[0-9]+")
_URL_AT_REVISION = re.compile(
    r"((?:[\w+.-]+://[^/]*|[\w.-]+@[\w.-]+:)?[^@]*)(?:.*@(.*))?", re.DOTALL
)
_DEEPEST = 50  # sums and variables within each other

Entries = list[tuple[ast.expr, ast.expr]]


def deps(text: str) -> PinFile:
    names, problems = _assignments(python_syntax.parse(text))
    strings = _Strings(names.get("vars"))
    entries = _entries(names.get("deps"))
    for _, for_system in _entries(names.get("deps_os")):
        entries += _entries(for_system)
    require_few(len(entries))
    pins: dict[str, Pin] = {}
    for key, value in entries:
        try:
            if pin := _pin(value, strings):
                pins.setdefault(plain_path(strings.text(key)), pin)
        except UnreadableError as error:
            problems.append(str(error))
    recursed = _recursed(names.get("recursedeps"), strings)
    own = None if _constant(names.get("use_relative_paths")) else _own_folder([*pins] or recursed)
    return PinFile(
        pins={_inside(own, path): replace(pin, rooted=bool(own)) for path, pin in pins.items()},
        recursed=[_inside(own, path) for path in recursed],
        gitlinks_rule=_constant(names.get("git_dependencies")) == "SUBMODULES",
        problem=next(iter(problems), None),
    )


def _assignments(module: ast.Module) -> tuple[dict[str, ast.expr], list[str]]:
    """Any other statement might change the pins if it ran, so it is reported."""
    names, problems = {}, []
    for statement in module.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = value
            case ast.Expr(value=ast.Constant()):
                pass
            case _:
                problems.append(str(_code(statement)))
    return names, problems


def _code(node: ast.stmt | ast.expr) -> UnreadableError:
    return UnreadableError(f"has code at line {node.lineno}, which is never run")


def _constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _entries(node: ast.expr | None) -> Entries:
    if node is None:
        return []
    if not isinstance(node, ast.Dict) or None in node.keys:
        raise _code(node)
    return [(key, value) for key, value in zip(node.keys, node.values, strict=True) if key]


class _Strings:
    """Works out the expressions that gclient allows for text."""

    def __init__(self, variables: ast.expr | None) -> None:
        self._nodes = {_constant(name): value for name, value in _entries(variables)}
        self._known: dict[str, str | UnreadableError] = {}

    def text(self, node: ast.expr, depth: int = 0) -> str:
        if depth > _DEEPEST:
            raise UnreadableError(f"nests too deeply, or in a circle, at line {node.lineno}")
        match node:
            case ast.Constant(value=str(text)):
                return self._filled(text, node, depth)
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                return _bounded(self.text(left, depth + 1) + self.text(right, depth + 1))
            case ast.Call(func=ast.Name(id="Var"), args=[ast.Constant(value=str(name))]):
                return self._variable(name, node, depth)
            case ast.Call(func=ast.Name(id="Str"), args=[ast.Constant(value=str(text))]):
                return _bounded(text)
        raise _code(node)

    def _filled(self, text: str, node: ast.expr, depth: int) -> str:
        # Not str.format, which would reach attributes and pad to any width.
        filled = ""
        for place, part in enumerate(_VARIABLE.split(_bounded(text))):
            if place % 2:
                part = part[0] if part in ("{{", "}}") else self._variable(part[1:-1], node, depth)
            filled = _bounded(filled + part)
        return filled

    def _variable(self, name: str, node: ast.expr, depth: int) -> str:
        if name not in self._nodes:
            raise UnreadableError(f"uses an undefined variable at line {node.lineno}")
        if name not in self._known:
            try:
                self._known[name] = self.text(self._nodes[name], depth + 1)
            except UnreadableError as error:  # thousands of entries may use it
                self._known[name] = error
        if isinstance(value := self._known[name], str):
            return value
        raise UnreadableError(str(value))


def _bounded(text: str) -> str:
    return text if len(text) <= limits.PIN_CHARACTERS else plain(text)  # which refuses it


def _pin(value: ast.expr, strings: _Strings) -> Pin | None:
    """None for what has no commits: a CIPD package, a file in a bucket, an entry that is off."""
    if isinstance(value, ast.Dict):
        fields = {_constant(name): field for name, field in _entries(value)}
        if "url" not in fields or _constant(fields.get("dep_type")) not in (None, "git"):
            return None
        value = fields["url"]
    if isinstance(value, ast.Constant) and value.value is None:
        return None
    try:
        parts = _URL_AT_REVISION.match(strings.text(value))
        assert parts is not None
        url, revision = parts[0].removesuffix(f"@{parts[2]}"), parts[2] or ""
        tagged = f"refs/tags/{revision}" if _VERSION.fullmatch(revision) else revision
        return pin_at("DEPS", plain_url(url), tagged)
    except UnreadableError as error:
        return Pin("DEPS", problem=f"DEPS {error}; pin it with plain text and variables")


def _recursed(node: ast.expr | None, strings: _Strings) -> list[str]:
    if node is None:
        return []
    if not isinstance(node, ast.List | ast.Tuple):
        raise _code(node)
    # An entry may be a pair, of a path and a file's name.
    paths = (e.elts[0] if isinstance(e, ast.List | ast.Tuple) and e.elts else e for e in node.elts)
    return [plain_path(strings.text(path)) for path in paths]


def _own_folder(paths: list[str]) -> str | None:
    """The file does not name it, but most of its paths start with it, unless it is `.`."""
    firsts = Counter(path.partition("/")[0] for path in paths if "/" in path)
    own = max(firsts, key=lambda first: (firsts[first], first == "src"), default=None)
    return own if own and "third_party" not in firsts and 2 * firsts[own] >= len(paths) else None


def _inside(own: str | None, path: str) -> str:
    if own is None:
        return path
    return path.removeprefix(f"{own}/") if path.startswith(f"{own}/") else f"../{path}"

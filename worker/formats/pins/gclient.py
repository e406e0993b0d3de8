"""A gclient DEPS file. It has Python's syntax, and is only ever read as a tree, never run."""

import ast
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from worker.formats.pins import python_syntax
from worker.formats.pins.checkouts import Checkout, Format
from worker.formats.pins.gclient_text import Conditions, Texts, code, joined
from worker.formats.pins.gitmodules import Gitlinks, Modules
from worker.formats.pins.python_syntax import constant
from worker.formats.pins.records import Pin, Template, UnreadableError, Variable
from worker.formats.pins.spelling import (
    absolute,
    below,
    pin_at,
    plain,
    plain_path,
    plain_url,
    require_few,
)
from worker.text import printable

_NAME = "DEPS"
_URL_AT_REVISION = re.compile(
    r"((?:[\w+.-]+://[^/]*|[\w.-]+@[\w.-]+:)?[^@]*)(?:.*@(.*))?", re.DOTALL
)
_SUBVERSION = re.compile(r"^svn[+:]|[/.]svn[/.]|/(?:trunk|branches|tags)(?:/|$)")

Entries = list[tuple[ast.expr, ast.expr]]


class Deps(Struct, omit_defaults=True):
    pins: dict[str, Pin] = {}  # by their paths as written
    recursed: dict[str, str | None] = {}  # the paths whose own pins count, with any named file
    variables: dict[str, str | bool] = {}
    handed: str | None = None
    relative: bool = False
    gitlinks: str | None = None  # its git_dependencies
    problem: str | None = None


class Gclient(Format[Deps]):
    source, files, content = _NAME, (_NAME,), Deps
    syncs_pins = True

    def parse(self, text: str) -> Deps:
        return _deps(text)

    def sync(self, sha: str, others: Mapping[str, str]) -> list[str]:
        revisions = [sha, *(f"{url}@{other}" for url, other in others.items())]
        return ["gclient", "sync", *(word for one in revisions for word in ("--revision", one))]

    def pins(self, checkout: Checkout, path: str) -> dict[str, Pin]:
        checkout.gitlinks_nest = False
        deps, found, modules = checkout.read(self, path), checkout.found, _modules(checkout)
        if deps.problem:
            checkout.note(self.source, path, deps.problem)
        own = None if deps.relative else _own_folder(deps, checkout.layout.folders, modules)
        pins = {
            _inside(own, at): replace(pin, url=pin.url and _absolute(checkout.url, pin.url))
            for at, pin in deps.pins.items()
        }
        recursed = {_inside(own, at): file for at, file in deps.recursed.items()}
        conditions = Conditions(deps.variables)
        if deps.gitlinks == "SUBMODULES":
            checkout.for_gitlinks |= pins
            for at, settings in modules.items():
                pin = checkout.for_gitlinks.setdefault(at, Pin(self.source))
                pin.unless = conditions.of(settings.get("gclient-condition", "")).false_if
                if settings.get("gclient-recursedeps") == "true":
                    recursed.setdefault(at, None)
        for at, file in recursed.items():
            pin = pins.get(at) or checkout.for_gitlinks.setdefault(at, Pin(self.source))
            pin.nested, pin.handed = self.source, deps.handed
            pin.file = None if (file or path) == _NAME else file or path
        if recursed:
            found.variables |= {
                name: _variable(value, deps, conditions) for name, value in deps.variables.items()
            }
        found.folder, found.in_step = own, deps.gitlinks in ("SYNC", "SUBMODULES")
        return pins


def _modules(checkout: Checkout) -> Modules:
    with suppress(UnreadableError):  # which their own format reports
        for path in (gitlinks := Gitlinks()).starts(checkout):
            return checkout.read(gitlinks, path)
    return {}


def _absolute(parent: str, url: str) -> str:
    return below(parent, f"..{url}") if url.startswith("/") else absolute(parent, url)


def _own_folder(deps: Deps, folders: Collection[str], modules: Modules) -> str | None:
    """The name that the repository is checked out under, which the file does not give."""
    paths = [*deps.pins] or [*deps.recursed]
    firsts = Counter(path.partition("/")[0] for path in paths if "/" in path)
    own = max(firsts, key=lambda first: (firsts[first], first == "src"), default=None)
    if not own or own in (".", "..", *deps.pins) or any(path in modules for path in paths):
        return None
    inner = [path.removeprefix(f"{own}/") for path in paths if path.startswith(f"{own}/")]
    if any(path in modules for path in inner):
        return own
    # Breakpad is checked out as src, and has a src of its own for its dependencies.
    if own in folders and not any(path.partition("/")[0] in folders for path in inner):
        return None
    return own if "third_party" not in firsts and 2 * firsts[own] >= len(paths) else None


def _inside(own: str | None, path: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{own}") if own else path


def _variable(value: str | bool, deps: Deps, conditions: Conditions) -> Variable:
    if isinstance(value, bool):
        return Variable(holds=value)
    is_condition = " " in value or value in ("True", "False") or value in deps.variables
    return Variable(value, conditions.of(value).alone if is_condition else None)


def _deps(text: str) -> Deps:
    module = python_syntax.parse(text)
    names, problems = _assignments(module)
    nodes = {str(constant(name)): value for name, value in _entries(names.get("vars"))}
    require_few(len(nodes))
    texts = Texts(nodes)
    deps = Deps(
        variables=_values(nodes, texts),
        recursed=_recursed(names.get("recursedeps"), texts),
        relative=bool(constant(names.get("use_relative_paths"))),
        gitlinks=plain(str(constant(names.get("git_dependencies")) or "")) or None,
    )
    entries = _entries(names.get("deps"))
    for _, for_system in _entries(names.get("deps_os")):
        entries += _entries(for_system)
    require_few(len(entries))
    conditions, logins = Conditions(deps.variables), set[str | None]()
    for key, value in entries:
        try:
            if pin := _pin(value, texts, conditions, logins):
                path = plain_path(joined(place := texts.parts(key)))
                pin.from_root = not deps.relative
                pin.place = _template(place) or ([(path, None)] if pin.from_root else None)
                deps.pins.setdefault(path, pin)
        except UnreadableError as error:
            problems.append(str(error))
    deps.variables = {name: v for name, v in deps.variables.items() if name not in logins}
    deps.problem = next(iter(problems), None)
    if deps.recursed:
        deps.handed = _handed(module, deps.variables)
    return deps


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
                problems.append(str(code(statement)))
    return names, problems


def _entries(node: ast.expr | None) -> Entries:
    if node is None:
        return []
    if not isinstance(node, ast.Dict) or None in node.keys:
        raise code(node)
    return [(key, value) for key, value in zip(node.keys, node.values, strict=True) if key]


def _values(nodes: dict[str, ast.expr], texts: Texts) -> dict[str, str | bool]:
    values: dict[str, str | bool] = {}
    for name, node in nodes.items():
        with suppress(UnreadableError):  # which an entry that uses it reports
            value = constant(node)
            values[plain(name)] = (
                value if isinstance(value, bool) else plain_url(texts.variable(name, node))
            )
    return values


def _handed(module: ast.Module, variables: dict[str, str | bool]) -> str:
    """A text that the file itself never uses may be a revision for a dependency to use."""
    strings = (node.value for node in ast.walk(module) if isinstance(node, ast.Constant))
    words = Counter(word for text in strings for word in re.findall(r"[\w.-]+", str(text)))
    unused = [item for item in variables.items() if words[item[0]] < 2 and isinstance(item[1], str)]
    return hashlib.sha256(repr(sorted(unused)).encode()).hexdigest()[:12]


def _pin(
    value: ast.expr, texts: Texts, conditions: Conditions, logins: set[str | None]
) -> Pin | None:
    """None for what has no commits: a CIPD package, a file in a bucket, an entry that is off.

    `logins` gains the variables that may hold a password.
    """
    fields = {}
    if isinstance(value, ast.Dict):
        fields = {constant(name): field for name, field in _entries(value)}
        if "url" not in fields or constant(fields.get("dep_type")) not in (None, "git"):
            return None
        value = fields["url"]
    if isinstance(value, ast.Constant) and value.value is None:
        return None
    try:
        pin = _at(joined(parts := texts.parts(value)))
        pin.address = _template(parts)
        logins.update(name for _, name in parts if not pin.address)
    except UnreadableError as error:
        pin = Pin(_NAME, problem=f"{_NAME} {error}; pin it with plain text and variables")
    if "condition" in fields:
        with suppress(UnreadableError):
            pin.unless = conditions.of(joined(texts.parts(fields["condition"]))).false_if
    return pin


def _at(address: str) -> Pin:
    parts = _URL_AT_REVISION.match(address)
    assert parts is not None
    url = plain_url(parts[0].removesuffix(f"@{parts[2]}")).rstrip("/")
    revision = (parts[2] or "").rpartition(":")[2]  # before it may stand the ref to fetch
    if re.fullmatch("[0-9]{0,9}", revision) and _SUBVERSION.search(url) and url[-4:] != ".git":
        problem = "it is in Subversion, not in Git, so it has no commits to list"
        return Pin(_NAME, url, problem=problem, label=revision or None)
    return pin_at(_NAME, url, revision, floats=True)


def _template(parts: Template) -> Template | None:
    """None if no parent could change it, or if it holds what must not be stored."""
    text = joined(parts)
    is_plain = text == printable(text) == plain_url(text)
    names = [name for _, name in parts if name]
    return parts if names and is_plain and all(name == printable(name) for name in names) else None


def _recursed(node: ast.expr | None, texts: Texts) -> dict[str, str | None]:
    if node is None:
        return {}
    if not isinstance(node, ast.List | ast.Tuple):
        raise code(node)
    require_few(len(node.elts))
    recursed = {}
    for entry in node.elts:
        pair = entry.elts if isinstance(entry, ast.List | ast.Tuple) and entry.elts else [entry]
        path, *file = (plain_path(joined(texts.parts(part))) for part in pair[:2])
        recursed[path] = next(iter(file), None)
    return recursed

"""The calls and constants of a Starlark file, as far as they can be told without running it."""

import ast
import re
from collections import ChainMap
from collections.abc import Iterator
from typing import NamedTuple

from worker import limits
from worker.formats.pins import python_syntax
from worker.formats.pins.python_syntax import constant

# None is what cannot be told. A name from another file stands as <LABEL NAME> until that is read.
Value = str | list[str] | None
LOADED = re.compile(r"<([^<> ]+) (\w+)>")

_FIELD = re.compile(r"\{\{|\}\}|\{(\w*)\}")
_PERCENT = re.compile(r"%(.?)", re.DOTALL)
_DEEPEST = 50
_MOST_ITEMS = 16

Names = ChainMap[str, Value]


class Call(NamedTuple):
    function: str
    arguments: dict[str, Value]  # the first that has no keyword is under ""


def read(text: str, keywords: set[str]) -> tuple[list[Call], dict[str, Value]]:
    """The calls that are statements, with those of their arguments; and the file's constants."""
    names: Names = ChainMap()
    return list(_calls(python_syntax.parse(text).body, names, keywords, 0)), dict(names)


def _calls(body: list[ast.stmt], names: Names, keywords: set[str], depth: int) -> Iterator[Call]:
    functions = []
    for statement in body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = _value(value, names)
            case ast.AugAssign(target=ast.Name(id=name)):
                names[name] = None
            case ast.Expr(ast.Call(ast.Name(id="load"), [ast.Constant(label), *_]) as call):
                aliases = [(constant(node), node) for node in call.args[1:]]
                for alias, node in aliases + [(k.arg, k.value) for k in call.keywords]:
                    names[str(alias)] = _bounded(f"<{label!s:.500} {constant(node)}>")
            case ast.Expr(ast.Call(ast.Name(id=function) | ast.Attribute(attr=function)) as call):
                given = [(k.arg, k.value) for k in call.keywords] + [("", a) for a in call.args[:1]]
                arguments = {
                    k: _value(v, names) for k, v in given if k is not None and k in keywords
                }
                yield Call(function, arguments)
            case ast.FunctionDef():
                functions.append(statement)
            case ast.If() if depth < _DEEPEST:
                yield from _calls(statement.body + statement.orelse, names, keywords, depth + 1)
    for definition in functions:  # they run later, and so see all of the file's constants
        parameters = definition.args.args
        own: dict[str, Value] = dict.fromkeys(parameter.arg for parameter in parameters)
        for parameter, default in zip(
            parameters[::-1], definition.args.defaults[::-1], strict=False
        ):
            own[parameter.arg] = _value(default, names)
        yield from _calls(definition.body, names.new_child(own), keywords, depth + 1)


def _value(node: ast.expr, names: Names, depth: int = 0) -> Value:
    def of(inner: ast.expr) -> Value:
        return _value(inner, names, depth + 1) if depth < _DEEPEST else None

    value: Value = None
    match node:
        case ast.Constant(value=str(text)):
            value = text
        case ast.Name(id=name):
            value = names.get(name)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            value = [item for item in map(of, items[:_MOST_ITEMS]) if isinstance(item, str)]
        case ast.BinOp(left, ast.Add(), right):
            value = _sum(of(left), of(right))
        case ast.BinOp(left, ast.Mod(), right):
            items = right.elts if isinstance(right, ast.Tuple) else [right]
            value = _percent(of(left), [*map(of, items[:_MOST_ITEMS])])
        case ast.Call(ast.Attribute(template, "format"), arguments, keywords):
            fields = {str(place): of(item) for place, item in enumerate(arguments)}
            value = _format(of(template), fields | {str(k.arg): of(k.value) for k in keywords})
        case ast.Call(ast.Name(id=function), [url]) if re.search("urls?$|mirror", function):
            value = of(url)  # such as tf_mirror_urls, which adds a cache's copy
    return _bounded(value)


def _bounded(value: Value) -> Value:
    if isinstance(value, list):
        return value[:_MOST_ITEMS]
    return value if value is not None and len(value) <= limits.PIN_CHARACTERS else None


def _sum(left: Value, right: Value) -> Value:
    if isinstance(left, str) and isinstance(right, str):
        return left + right
    lists = [side for side in (left, right) if isinstance(side, list)]
    return [item for side in lists for item in side] if lists else None


def _percent(template: Value, values: list[Value]) -> Value:
    rest = iter(values)
    if not isinstance(template, str) or template.count("%") > _MOST_ITEMS:
        return None
    pieces: list[Value] = [*_PERCENT.split(template)]
    pieces[1::2] = [next(rest, None) if m == "s" else m if m == "%" else None for m in pieces[1::2]]
    return _joined(pieces)


def _format(template: Value, fields: dict[str, Value]) -> Value:
    """Not str.format, which would reach attributes and pad to any width."""
    if not isinstance(template, str) or template.count("{") > _MOST_ITEMS:
        return None
    pieces: list[Value] = []
    end = unnamed = 0
    for field in _FIELD.finditer(template):
        filled = field[0][0] if field[1] is None else fields.get(field[1] or str(unnamed))
        pieces += [template[end : field.start()], filled]
        end, unnamed = field.end(), unnamed + (field[1] == "")
    return _joined([*pieces, template[end:]])


def _joined(pieces: list[Value]) -> str | None:
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(texts) if len(texts) == len(pieces) else None

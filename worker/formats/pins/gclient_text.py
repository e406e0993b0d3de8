"""gclient's expressions for text and for conditions, in a form that a parent can still change."""

import ast
import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from worker import limits
from worker.formats.pins import python_syntax
from worker.formats.pins.python_syntax import constant
from worker.formats.pins.records import Template, UnreadableError
from worker.formats.pins.spelling import plain

_ALWAYS = "1 == 1"
_VARIABLE = re.compile(r"(\{\{|\}\}|\{[^{}]+\})")
_PERCENT = re.compile(r"(%.?)", re.DOTALL)
_DEEPEST = 50  # sums and variables within each other
_MOST_PARTS = 32
_CONDITION_CHARACTERS = 300_000  # in one file; further ones are not judged
# gclient sets these for the machine, whatever a file says.
_PLATFORM = re.compile(
    "host_(?:os|cpu)|checkout_(?:android|chromeos|fuchsia|ios|linux|mac|win"
    "|arm|arm64|x86|x64|mips|mips64|ppc|s390|riscv64|loong64)"
)


def code(node: ast.stmt | ast.expr) -> UnreadableError:
    return UnreadableError(f"has code at line {node.lineno}, which is never run")


def joined(parts: Template) -> str:
    return "".join(text for text, _ in parts)


class Texts:
    def __init__(self, variables: Mapping[str, ast.expr]) -> None:
        self._nodes = variables
        self._known: dict[str, str | UnreadableError] = {}

    def parts(self, node: ast.expr, depth: int = 0) -> Template:
        if depth > _DEEPEST:
            raise UnreadableError(f"nests too deeply, or in a circle, at line {node.lineno}")
        match node:
            case ast.Constant(value=str(text)):
                return self._filled(text, node, depth)
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                return _bounded(self.parts(left, depth + 1) + self.parts(right, depth + 1))
            case ast.BinOp(op=ast.Mod(), left=left, right=right):
                return self._formatted(left, right, depth + 1)
            case ast.Call(func=ast.Name(id="Var"), args=[ast.Constant(value=str(name))]):
                return [(self.variable(name, node, depth), name)]
            case ast.Call(func=ast.Name(id="Str"), args=[ast.Constant(value=str(text))]):
                return _bounded([(text, None)])
        raise code(node)

    def variable(self, name: str, node: ast.expr, depth: int = 0) -> str:
        if name not in self._nodes:
            raise UnreadableError(f"uses an undefined variable at line {node.lineno}")
        if name not in self._known:
            try:
                self._known[name] = joined(self.parts(self._nodes[name], depth + 1))
            except UnreadableError as error:  # thousands of entries may use it
                self._known[name] = error
        if isinstance(value := self._known[name], str):
            return value
        raise UnreadableError(str(value))

    def _filled(self, text: str, node: ast.expr, depth: int) -> Template:
        # Not str.format, which would reach attributes and pad to any width.
        parts: Template = []
        size = 0
        for place, part in enumerate(_VARIABLE.split(joined(_bounded([(text, None)])))):
            if place % 2 and part not in ("{{", "}}"):
                parts.append((self.variable(part[1:-1], node, depth), part[1:-1]))
            elif part:
                parts.append((part[0] if place % 2 else part, None))
            if part and (size := size + len(parts[-1][0])) > limits.PIN_CHARACTERS:
                break
        return _bounded(parts)

    def _formatted(self, left: ast.expr, right: ast.expr, depth: int) -> Template:
        values = right.elts if isinstance(right, ast.Tuple) else [right]
        pieces = _PERCENT.split(joined(self.parts(left, depth)), _MOST_PARTS)
        marks = pieces[1::2]
        if marks.count("%s") != len(values) or set(marks) - {"%s", "%%"}:
            raise UnreadableError(f"has a % that does not fit its values at line {left.lineno}")
        parts: Template = []
        rest = iter(values)
        for place, piece in enumerate(pieces):
            if place % 2 and piece == "%s":
                parts += self.parts(next(rest), depth)
            else:
                parts.append(("%" if place % 2 else piece, None))
        return _bounded(parts)


def _bounded(parts: Template) -> Template:
    if len(text := joined(parts)) > limits.PIN_CHARACTERS:
        plain(text)  # which refuses it
    return parts if len(parts) <= _MOST_PARTS else [(text, None)]


class Verdict(NamedTuple):
    """Two jsonpath predicates on a parent's variables. None never holds."""

    true_if: str | None = None
    false_if: str | None = None
    alone: bool | None = None  # with no parent


class Conditions:
    """What depends on the machine, or on a comparison, is neither true nor false."""

    def __init__(self, variables: Mapping[str, str | bool]) -> None:
        self._variables = variables
        self._known: dict[str, Verdict] = {}
        self._room = _CONDITION_CHARACTERS

    def of(self, condition: str | bool, depth: int = 0) -> Verdict:
        if isinstance(condition, bool):
            return Verdict(_ALWAYS, None, True) if condition else Verdict(None, _ALWAYS, False)
        if condition not in self._known and self._room > 0:
            self._room -= len(condition)
            self._known[condition] = Verdict()  # for a circle
            try:
                match python_syntax.parse(plain(condition)).body:
                    case [ast.Expr(value=node)]:
                        self._known[condition] = self._judge(node, depth)
            except UnreadableError:
                pass
        return self._known.get(condition, Verdict())

    def _judge(self, node: ast.expr, depth: int) -> Verdict:
        if depth > _DEEPEST:
            return Verdict()
        if isinstance(value := constant(node), bool):
            return self.of(value)
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                true_if, false_if, alone = self._judge(operand, depth + 1)
                return Verdict(false_if, true_if, None if alone is None else not alone)
            case ast.BoolOp(op=op, values=values):
                trues, falses, each = zip(*(self._judge(v, depth + 1) for v in values), strict=True)
                decides = isinstance(op, ast.Or)
                alone = decides if decides in each else None if None in each else not decides
                if isinstance(op, ast.And):
                    return Verdict(_all(*trues), _any(*falses), alone)
                return Verdict(_any(*trues), _all(*falses), alone)
            case ast.Name(id=name) if not _PLATFORM.fullmatch(name):
                own = self.of(self._variables.get(name, ""), depth + 1)
                given = f"$.{json.dumps(name)}"
                return Verdict(
                    _any(f"{given}.holds == true", _all(f"!exists({given})", own.true_if)),
                    _any(f"{given}.holds == false", _all(f"!exists({given})", own.false_if)),
                    own.alone,
                )
        return Verdict()


def _all(*predicates: str | None) -> str | None:
    if None in predicates:
        return None
    return _join(" && ", [p for p in predicates if p and p != _ALWAYS] or [_ALWAYS])


def _any(*predicates: str | None) -> str | None:
    return _ALWAYS if _ALWAYS in predicates else _join(" || ", [p for p in predicates if p])


def _join(operator: str, predicates: list[str]) -> str | None:
    """One that is too long is dropped, which leaves the dependency in."""
    if not predicates or sum(map(len, predicates)) > limits.PIN_CHARACTERS:
        return None
    return f"({operator.join(predicates)})" if predicates[1:] else predicates[0]

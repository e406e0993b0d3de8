"""Files in Python's syntax, as trees. They are never run, and the cost of parsing is bounded."""

import ast
import re
import warnings
from itertools import islice

from worker import limits
from worker.formats.pins.records import UnreadableError

# A string that is not closed goes as far as it can, so that nothing is scanned twice.
_STRING = r"""(?s: '{3} (?>[^'\\]|\\.|'(?!''))*+ (?:'{3})? | "{3} (?>[^"\\]|\\.|"(?!""))*+ (?:"{3})?
                 | ' (?>[^'\\\n]|\\.)*+ '? | " (?>[^"\\\n]|\\.)*+ "? )"""
_TOKEN = re.compile(rf"\#.* | (?i:(r?[ft]|[ft]r))? ({_STRING}) | [^\W\d]\w* | \d+ | \S", re.VERBOSE)
_BYTES_A_TOKEN = 1500  # in the parser


def parse(text: str) -> ast.Module:
    if sum(1 for _ in islice(_TOKEN.finditer(text), limits.PIN_TOKENS + 1)) > limits.PIN_TOKENS:
        raise UnreadableError(f"has more than the limit of {limits.PIN_TOKENS:,} words and signs")
    # The code inside an f-string was not counted, so the string becomes a call's argument.
    text, tokens = _TOKEN.subn(lambda token: f"f(r{token[2]})" if token[1] else token[0], text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in patterns
            return ast.parse(text)
    except SyntaxError as error:
        raise UnreadableError(f"is not in Python's syntax at line {error.lineno or 1}") from None
    except (ValueError, RecursionError, MemoryError):
        # The parser's full stack is a MemoryError too. A real lack of memory must not be stored as
        # the file's fault, so it raises again here.
        bytes(tokens * _BYTES_A_TOKEN)
        raise UnreadableError("holds a NUL, or is nested too deeply to be parsed") from None


def constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None

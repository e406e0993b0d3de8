"""Text from commits, hosts and users: reading it, and keeping it from acting as anything else."""

import io
import json
import re
import shlex
from typing import Any, BinaryIO

from worker import limits

SHORT_ID = 10  # digits of a commit's ID that people are shown

# Controls, line and paragraph separators, overrides of writing direction, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]",
)
# An underscore inside a word is no markup, and identifiers are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_UNITS = (("years", 31_557_600), ("days", 86400), ("h", 3600), ("min", 60))


def as_text(source: bytes | BinaryIO, errors: str = "replace") -> io.TextIOWrapper:
    """UTF-8, or UTF-16 as PowerShell saves it, with any line ends. Closing it closes the source."""
    stream: Any = io.BytesIO(source) if isinstance(source, bytes) else source
    buffered = io.BufferedReader(stream)
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)), errors)


def printable(text: str, *, keep: str = "") -> str:
    """Spells out what a terminal would act on, except the characters in `keep`."""
    return _UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in keep else found[0].encode("unicode_escape").decode(),
        text,
    )


def printable_json(text: str) -> str:
    """The same JSON value, on one line, with nothing in it that a terminal would act on."""
    return _UNPRINTABLE.sub(
        lambda found: " " if found[0] in "\n\r\t" else f"\\u{ord(found[0]):04x}", text
    )


def markdown(text: str) -> str:
    """One line that renders as this text, in a table's cell or after other text."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def brief(text: str) -> str:
    """One printable line of bounded length, fit for a table or a log."""
    most = limits.ERROR_CHARACTERS
    line = printable(text[: most + 1])
    return line if len(line) <= most else line[: most - 1] + "…"


def first_line(error: Exception) -> str:
    """To go inside a sentence. A driver's further lines may quote whole rows."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


def command_line(*arguments: str) -> str:
    """A hint that works as pasted into a shell."""
    return shlex.join(["gitiles-ingest", *arguments])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"

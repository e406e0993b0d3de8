"""Refusing a target without repeating a secret that it may hold."""

import re

from worker.errors import TargetError

_SHOWN_CHARACTERS = 200
_UP_TO_LAST_AT = re.compile(r".*(?:@|%40|&#(?:64|x40);|&commat;|\\u0040)", re.DOTALL)
_QUERY = re.compile(r"[?#&;=]|%3[fd]", re.IGNORECASE)
# What follows a colon may be a password, unless it is a port or the slashes of a scheme.
_AFTER_COLON = re.compile(r"(?::|%3[aA])(?!//|\d{1,5}(?:/|$)|[0-9a-f:]*\])")


class Refusal(Exception):
    """A cause and a next step. It never holds the input: `about` adds what is safe to show."""

    def about(self, text: str) -> TargetError:
        return TargetError(f"{shown(text)}: {self}")


def shown(text: str) -> str:
    """The text without anything that could be user info or a query, however malformed."""
    start = user_info.end() if (user_info := _UP_TO_LAST_AT.match(text)) else 0
    marks = (_QUERY.search(text), _AFTER_COLON.search(text, start))
    end = min([len(text), start + _SHOWN_CHARACTERS, *(mark.start() for mark in marks if mark)])
    kept = visible(text[start:end])
    return f"'{'...' if start and kept else ''}{kept}{'...' if end < len(text) else ''}'"


def visible(text: str) -> str:
    """Unlike `text.printable`, it also spells out invisible characters, which may be the fault."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

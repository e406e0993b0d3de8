"""A target as it was pasted: taking off what surrounds it, and refusing it without its secrets."""

import html
import re
from urllib.parse import unquote

from worker.errors import TargetError

_SHOWN_CHARACTERS = 200
_UP_TO_LAST_AT = re.compile(r".*(?:@|%40|&#(?:64|x40);|&commat;|\\u0040)", re.DOTALL)
_QUERY = re.compile(r"[?#&;=]|%3[fd]", re.IGNORECASE)
# What follows a colon may be a password, unless it is a port or the slashes of a scheme.
_AFTER_COLON = re.compile(r"(?::|%3[aA])(?!//|\d{1,5}(?:/|$)|[0-9a-f:]*\])")

BLANKS = " \t\r\n\u00a0\u2009\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
_QUOTES = "\"'`*\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_OPENERS = BLANKS + _QUOTES + "<([{="
_CLOSERS = BLANKS + _QUOTES + ">,;:?!\u3002"
_BRACKETS = {")": "(", "]": "[", "}": "{"}
_MARKDOWN_LINK = re.compile(
    r"""\[ (?> [^\[\]] | \[[^\[\]]*\] )*+ \]
        \( <?([^\s<>]+?)>? (?:\ "[^"]*")? \) (?=[\s.,;:!*]|$)""",
    re.VERBOSE,
)
_CHAT_LINK = re.compile(r"<([^\s|<>]+)\|[^<>]*>")
_IPV6_HOST = re.compile(r"\[[0-9a-fA-F:.]+\][:/]")
_HTML_LINK = re.compile(r"""<a\s(?:[^<>]*?\s)?href=["']([^\s"'<>]+)["'][^<>]*>(?:[^<>]*</a>)?""")
# Mail and documents send a click through their own site first.
_FORWARDED = re.compile(
    r"""https://(?: www\.google\.com/url | [\w.]+\.safelinks\.protection\.outlook\.com/ )
        \?(?:[^&\s]*&)*?(?:q|url)=(http[^&\s]+)\S*""",
    re.VERBOSE,
)
# Only with the semicolon: html.unescape alone would also take the `&reg` of `&region=`.
_ENTITY = re.compile(r"&(?:amp;)*(\#[0-9]{1,7};|\#[xX][0-9a-fA-F]{1,6};|[a-z]{2,6};)")
# As JSON and Markdown escape a URL. Git allows no backslash in a name.
_ESCAPE = re.compile(r"\\u(00[2-7][0-9a-fA-F])|\\([/+_~^!&=#.-])")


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


def unescape(text: str) -> str:
    """A URL as it was before it was written into HTML, JSON or Markdown."""
    if "&" in text:
        text = _ENTITY.sub(lambda found: html.unescape(f"&{found[1]}"), text)
    if "\\" in text and "http" in text:
        text = _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text)
    return text


def unwrap(text: str) -> str:
    text = unescape(text).strip(BLANKS)
    link = leading_link(text) or _CHAT_LINK.match(text)
    if link and not text[link.end() :].strip(_CLOSERS + "."):
        text = link[1]
    if not _IPV6_HOST.match(text):
        text = text.lstrip(_OPENERS)
    text = _without_tail(text).removeprefix("view-source:")
    return unquote(forwarded[1]) if (forwarded := _FORWARDED.fullmatch(text)) else text


def leading_link(text: str) -> re.Match[str] | None:
    """A link in Markdown or HTML, which may hold spaces. Its first group is the URL."""
    return _MARKDOWN_LINK.match(text) or _HTML_LINK.match(text)


def require_plain(text: str) -> None:
    if not text.isprintable() or "\ufffd" in text:
        raise Refusal("it holds a control or unreadable character. Type or copy it again.")


def _without_tail(text: str) -> str:
    # The bound keeps a long run of brackets from taking quadratic time.
    for _ in range(16):
        last = text[-1:]
        unpaired = last in _BRACKETS and text.count(last) > text.count(_BRACKETS[last])
        # One dot ends a sentence. Two are half a range, which must not pass as a commit.
        full_stop = last == "." and not text.endswith(("..", "/."))
        if not last or not (unpaired or full_stop or last in _CLOSERS) or text.endswith("^!"):
            break
        text = text[:-1]
    return text

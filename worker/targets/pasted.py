"""Taking off what surrounds a target that was copied from prose, chat or code."""

import re

from worker.targets.refusals import Refusal

BLANKS = " \t\r\n\u00a0\u2009\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
_QUOTES = "\"'`*\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_OPENERS = BLANKS + _QUOTES + "<([{="
_CLOSERS = BLANKS + _QUOTES + ">,;:?!\u3002"
_BRACKETS = {")": "(", "]": "[", "}": "{"}
MARKDOWN_LINK = re.compile(
    r"""\[ (?: [^\[\]] | \[[^\[\]]*\] )*+ \]
        \( <?([^\s<>]+?)>? (?:\ "[^"]*")? \) (?=[\s.,;:!*]|$)""",
    re.VERBOSE,
)
_CHAT_LINK = re.compile(r"<([^\s|<>]+)\|[^<>]*>")
_IPV6_HOST = re.compile(r"\[[0-9a-fA-F:.]+\][:/]")


def unwrap(text: str) -> str:
    text = text.strip(BLANKS)
    link = MARKDOWN_LINK.match(text) or _CHAT_LINK.match(text)
    if link and not text[link.end() :].strip(_CLOSERS + "."):
        text = link[1]
    if not _IPV6_HOST.match(text):
        text = text.lstrip(_OPENERS)
    return _without_tail(text).removeprefix("view-source:")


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

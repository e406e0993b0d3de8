"""What a commit message says. docs/messages.md states the rules."""

import re

from worker.formats.messages.bugs import bugs
from worker.formats.messages.links import Link, links, positions
from worker.formats.messages.names import own_names
from worker.formats.messages.quotes import own_words
from worker.formats.messages.trailers import SPACE, trailers
from worker.records import Meaning, NameKind

_BLANK_LINE = re.compile(r"\n[ \t\r]*+(?:\n|\Z)")


def meaning(message: str) -> Meaning:
    text = _from_first_line(message) if message[:1] in SPACE else message
    blank = _BLANK_LINE.search(text)
    title = text[: blank.start()] if blank else text
    subject, body = _subject(title), text[len(title) :]
    words = own_words(title, body)
    lowered = words.replace("\u0130", "I").lower()  # the one letter that would shift the places
    footers = trailers(text) if blank and ":" in text else []
    by_id: list[Link] = []
    names: list[tuple[NameKind, str]] = []
    for link in links(subject, body, words, lowered):
        (names if ":" in link[1] else by_id).append(link)
    for name in own_names(words):
        names.append(("own", name))
    return Meaning(subject, footers, by_id, bugs(words, lowered), positions(words), names)


def _from_first_line(message: str) -> str:
    """Git skips blank lines at the start, but keeps the first line's indent."""
    indent = len(message) - len(message.lstrip(SPACE))
    return message[message.rfind("\n", 0, indent) + 1 :]


def _subject(title: str) -> str:
    if "\n" not in title:
        return title.rstrip(SPACE)
    return " ".join([line.rstrip(SPACE) for line in title.split("\n")])

"""What a commit message says. docs/reference/messages.md states the rules."""

import re
from collections.abc import Iterable

from worker import limits
from worker.formats.messages.bugs import bugs
from worker.formats.messages.links import Link, links, positions
from worker.formats.messages.names import own_names
from worker.formats.messages.quotes import own_words
from worker.formats.messages.trailers import SPACE, trailers
from worker.records import MESSAGE_RULES, NameKind, ParsedMessage

_BLANK_LINE = re.compile(r"\n[ \t\r]*+(?:\n|\Z)")


def parse_message(message: str) -> ParsedMessage:
    return parse_messages([message])[0]


def parse_messages(messages: Iterable[str]) -> list[ParsedMessage]:
    """A rule at a time, which is quicker: its patterns stay in the processor's caches."""
    texts = [_from_first_line(m) if m[:1] in SPACE else m for m in map(_both_ends, messages)]
    titles, bodies = [], []
    for text in texts:
        end = blank.start() if (blank := _BLANK_LINE.search(text)) else len(text)
        titles.append(text[:end])
        bodies.append(text[end:])
    subjects = list(map(_subject, titles))
    words = list(map(own_words, titles, bodies))
    # U+0130 is the one letter that would shift the places.
    lowered = [text.replace("\u0130", "I").lower() for text in words]
    return list(
        map(
            _assemble,
            subjects,
            [
                trailers(text) if ":" in body else []
                for text, body in zip(texts, bodies, strict=True)
            ],
            list(map(links, subjects, bodies, words, lowered)),
            list(map(bugs, words, lowered)),
            list(map(positions, words)),
            list(map(own_names, words)),
        )
    )


def _assemble(
    subject: str,
    footers: list[tuple[str, str]],
    targets: list[Link],
    mentioned: list[tuple[str, bool]],
    places: list[tuple[str, int]],
    own: list[str],
) -> ParsedMessage:
    by_id: list[Link] = []
    names: list[tuple[NameKind, str]] = []
    for link in targets:
        (names if ":" in link[1] else by_id).append(link)
    for name in own:
        names.append(("own", name))
    return ParsedMessage(subject, footers, by_id, mentioned, places, names, MESSAGE_RULES)


def _both_ends(message: str) -> str:
    """Of a huge message, the first and the last lines, where its subject and its footers are."""
    if len(message) <= limits.MESSAGE_CHARACTERS:
        return message
    half = limits.MESSAGE_CHARACTERS // 2
    start, end = message[:half], message[-half:]
    return start[: start.rfind("\n") + 1 or None] + "\n" + end.partition("\n")[2]


def _from_first_line(message: str) -> str:
    """Git skips blank lines at the start, but keeps the first line's indent."""
    indent = len(message) - len(message.lstrip(SPACE))
    return message[message.rfind("\n", 0, indent) + 1 :]


def _subject(title: str) -> str:
    if "\n" not in title:
        return title.rstrip(SPACE)
    return " ".join([line.rstrip(SPACE) for line in title.split("\n")])

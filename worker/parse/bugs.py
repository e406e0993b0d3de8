"""The bugs that a message names, as written, and whether it says that it fixes them."""

import re
from collections.abc import Iterator

_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII

_CLOSING = r"fix(?:e[sd])?|close[sd]?|resolve[sd]?"
_MENTIONING = r"updates?|for|refs?|see|issues?|bugs?|related(?:\ to)?|part\ of|progress\ on"

# `Bug: 1, 2` and `BUG=1`, or a line that starts like Go's `Updates #1`.
_LINE = re.compile(
    rf"""\n[ *-]{{0,4}}+(?=[bcfgiprstu])(?:
        (?: (?P<closing>{_CLOSING}|(?:closes|fixes)-bug)
          | bugs? | issues? | bug-(?:id|url) | (?:partial|related)-bug | google-bug-id | task-number
        ) [ \t]*+[:=][ \t]*+ (?P<field>)
      | (?:{_MENTIONING}) :?[ \t]++ (?=[\w./:-]{{0,200}}?(?:\#|/issues/|b/|bug\.\w\w\w/)\d)
    )""",
    _FLAGS,
)
# GitHub's closing words, which count anywhere in a line.
_SENTENCE = re.compile(
    rf"""\b(?P<doubt>(?:not|\w{{2,6}}n't|partially|partly|may|might|help|helps)\s(?:\w{{2,10}}\s)?)?
    (?:{_CLOSING}) :?[ \t]*+(?:\r?\n)? (?<=[\s:])""",
    _FLAGS,
)
# A pattern that starts with a literal scans many times faster than _SENTENCE does.
_HINTS = [
    re.compile(rf"{stem}[a-z]{{0,2}}[:\s]++(?:issue |bug )?[\w./:-]{{0,200}}?[#/]\d")
    for stem in ("fix", "close", "resolve")
]

_END = r"(?![\w/=-]|[.:]\w)"
_UNMISTAKABLE = rf"""
    (?: (?:[\w.-]{{1,100}}+/[\w.-]{{1,100}}+)?\#\d{{1,11}}
      | (?:https?://)?(?:b|fxb|crbug|crbug\.com|fxbug\.dev|skbug\.com)/(?:[\w-]{{1,40}}+/)?\d{{1,11}}
      | https?://[\w./-]{{1,200}}?/issues?/\d{{1,11}}
    ) (?=/?{_END})
"""
_ANY = rf"""
    {_UNMISTAKABLE}
  | (?:[a-z][\w.-]{{0,60}}+[:/\#]|(?-i:[A-Z][A-Z0-9]{{1,20}}+)-)\d{{1,11}}{_END}
  | https?://(?![\w./-]{{0,200}}?/(?:pull|commit|\+)/)(?=[^\s,]{{0,500}}?\d)[^\s,<>()]*[\w/]
  | (?:\d{{1,3}}(?![ \t]++(?!and\b)[a-z])|\d{{4,11}}) {_END} (?![ \t]++\(")
"""
_LABEL = r"(?:(?:issue|bug)[ \t]++)?[<\[]?"
_IN_FIELD = re.compile(rf"{_LABEL}({_ANY})", _FLAGS)
_IN_PROSE = re.compile(rf"{_LABEL}({_UNMISTAKABLE})", _FLAGS)
_SEPARATOR = re.compile(
    r"[>\]/]?(?:[ \t]*+\([^()\n]{0,200}\))?(?:[ \t]*+,[ \t]*+\r?\n|[ \t,;]++)(?:(?:and|&)[ \t]++)?"
)

Mention = tuple[int, str, bool]  # place, bug, fixes


def bugs(words: str, lowered: str) -> list[tuple[str, bool]]:
    mentions: list[Mention] = []
    for line in _LINE.finditer(words):
        form = _IN_PROSE if line["field"] is None else _IN_FIELD
        mentions += _listed(words, line.end(), form, fixes=line["closing"] is not None)
    if any(hint.search(lowered) for hint in _HINTS):
        for verb in _SENTENCE.finditer(words):
            mentions += _listed(words, verb.end(), _IN_PROSE, fixes=verb["doubt"] is None)
    found: dict[str, bool] = {}
    for _, bug, fixes in sorted(mentions):
        found[bug] = fixes or found.get(bug, False)
    return list(found.items())


def _listed(words: str, start: int, form: re.Pattern[str], *, fixes: bool) -> Iterator[Mention]:
    """The bugs from `start` up to the first thing that is none."""
    while bug := form.match(words, start):
        yield start, bug[1], fixes
        separator = _SEPARATOR.match(words, bug.end())
        if separator is None:
            return
        start = separator.end()

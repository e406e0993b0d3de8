"""The bugs that a message names, as written, and whether it says that it fixes them."""

import re
from collections.abc import Iterator
from itertools import islice

_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII

_CLOSING = r"fix(?:e[sd])?|close[sd]?|resolve[sd]?"
_MENTIONING = r"updates?|for|refs?|see|issues?|bugs?|related(?:\ to)?|part\ of|progress\ on"

# A cheap look ahead, so that most words never reach Python code.
_BUG_MAY_FOLLOW = (
    r"(?=(?:issue\ |bug\ )?[<\[]?(?:(?:https?:)?[\w./-]*?(?::?\#|/)|t)\d|(?:issue|bug)\ \d"
    r"|cve-|ghsa-)"
)

# `Bug: 1, 2` and `BUG=1`, or a line that starts like Go's `Updates #1`.
_LINE = re.compile(
    rf"""\n[ *-]{{0,4}}+(?=[bcfgiprstu])(?:
        (?: (?P<closing>{_CLOSING}|(?:closes|fixes)-bug)
          | bugs? | issues? | bug-(?:id|url) | (?:partial|related)-bug | google-bug-id
          | task(?:-number)?
        ) [ \t]*+[:=][ \t]*+ (?P<field>)
      | (?=(?:bug|issue)[ ]\d)
      | (?:{_MENTIONING}) :?[ \t]++ {_BUG_MAY_FOLLOW}
    )""",
    _FLAGS,
)
# GitHub's closing words count anywhere in a line. Each has its own pattern, for lower-case text,
# because a pattern that starts with a literal scans many times faster.
_CLOSING_WORDS = [
    re.compile(rf"{stem}(?<!\w{stem}){ending}:?[ \t]*+(?:\r?\n)?(?<=[\s:]){_BUG_MAY_FOLLOW}")
    for stem, ending in (("fix", "(?:e[sd])?"), ("close", "[sd]?"), ("resolve", "[sd]?"))
]
_HEDGE = re.compile(
    r"""(?: \b(?:not|partially|partly|may|might|helps?|tr(?:y|ies|ied|ying)|attempt(?:s|ed|ing)?)
          | n't ) \s(?:\w++\s)?\Z""",
    _FLAGS,
)
_HEDGE_REACH = 24
# Any bug in prose has one of these. `(#1)` is the pull request that GitHub adds to a subject.
_SIGNS = [re.compile(sign) for sign in (r"#(?<!\(#)\d", r"/\d", r"T\d{4}", r"ssue \d", r"ug \d")]

_ADVISORY = r"cve-\d{4}-\d{4,11}|ghsa(?:-[2-9cfghjmpqrvwx]{4}){3}"
_ANY_ADVISORY = re.compile(rf"\b(?:{_ADVISORY})\b", _FLAGS)

_END = r"(?![\w/=-]|[.:]\w)"
_UNMISTAKABLE = rf"""
    (?: (?:[\w.-]{{1,100}}+(?:/[\w.-]{{1,100}}+|:))?\#\d{{1,11}} | (?-i:T)\d{{4,11}}
      | (?:https?://)?(?:b|fxb|crbug|crbug\.com|fxbug\.dev|skbug\.com)/(?:[\w-]{{1,40}}+/)?\d{{1,11}}
      | https?://[\w./-]{{1,200}}?/issues?/\d{{1,11}} | {_ADVISORY}
    ) (?=/?{_END})
"""
# A short number that runs on into a sentence is prose: `Fix: 3 tests failed`, `Fix: UTF-8 names`.
_NUMBER = rf"(?:\d{{5,11}}|\d{{1,4}}(?![ \t]++(?!and\b)[a-z]++(?![\w:/\#-]))){_END}"
_ANY = rf"""
    {_UNMISTAKABLE}
  | (?:[a-z][\w.-]{{0,60}}+[:/\#]|(?-i:[A-Z][A-Z0-9]{{1,20}}+-|T)){_NUMBER}
  | (?!(?:bug|issue)s?:)[a-z][\w-]{{0,60}}+:[ ]\d{{3,11}}(?=[ \t\r]*+(?:[,\n]|\Z))
  | https?://(?![\w./-]{{0,200}}?/(?:pull|commit|\+)/)(?=[^\s,]{{0,500}}?\d)[^\s,<>()]*[\w/]
  | {_NUMBER}(?![ \t]++\(")  # not Linux's `Fixes: 1234567 ("subject")`, which names a commit
"""
_LABEL = r"(?:(?:issue|bug|crbug):?[ \t]++)?[<\[]?"
_OWNER = r"(?:[a-z]{1,20}+[ ](?=b/\d))?"  # of the tracker, as in `Bug: Google b/123`
_IN_FIELD = re.compile(rf"(?:(?:none|n/a)[ \t]*+,[ \t]*+|:)?{_OWNER}{_LABEL}({_ANY})", _FLAGS)
_IN_PROSE = re.compile(
    rf"{_LABEL}({_UNMISTAKABLE}|(?:(?<=issue\ )|(?<=bug\ ))(?=\d\d){_NUMBER})", _FLAGS
)
_SEPARATOR = re.compile(
    r"""[>\]/]? (?:[ \t]*+\([^()\n]{0,200}\))?
    (?: ,[ \t]*+\r?\n[ \t]*+(?=[\d\#]|b/|http) | [ \t,;]++ ) (?:(?:and|&)[ \t]++)?""",
    _FLAGS,
)

# Far past real use. It keeps a message of nothing but numbers from costing seconds.
_MOST_MENTIONS = 10_000

Mention = tuple[int, str, bool]  # place, bug, fixes


def bugs(words: str, lowered: str) -> list[tuple[str, bool]]:
    mentions: list[Mention] = []
    if first := _LINE.search(words):
        mentions += islice(_named_in_lines(words, first.start()), _MOST_MENTIONS)
    fix, close, resolve = _CLOSING_WORDS
    closes = fix.search(lowered) or close.search(lowered) or resolve.search(lowered)
    if has_advisory := "cve-" in lowered or "ghsa-" in lowered:  # one counts wherever it stands
        named = islice(_ANY_ADVISORY.finditer(words), _MOST_MENTIONS)
        mentions += ((one.start(), one[0], False) for one in named)
    if closes and (has_advisory or any(sign.search(words) for sign in _SIGNS)):
        mentions += islice(_closed_in_prose(words, lowered), _MOST_MENTIONS)
    if not mentions:
        return []
    found: dict[str, bool] = {}
    for _, bug, fixes in sorted(mentions):
        found[bug] = fixes or found.get(bug, False)
    return list(found.items())


def _named_in_lines(words: str, start: int) -> Iterator[Mention]:
    for line in _LINE.finditer(words, start):
        form = _IN_PROSE if line["field"] is None else _IN_FIELD
        yield from _listed(words, line.end(), form, fixes=line["closing"] is not None)


def _closed_in_prose(words: str, lowered: str) -> Iterator[Mention]:
    for pattern in _CLOSING_WORDS:
        for word in pattern.finditer(lowered):
            hedge = _HEDGE.search(lowered, max(word.start() - _HEDGE_REACH, 0), word.start())
            yield from _listed(words, word.end(), _IN_PROSE, fixes=hedge is None)


def _listed(words: str, start: int, form: re.Pattern[str], *, fixes: bool) -> Iterator[Mention]:
    """The bugs from `start` up to the first thing that is none."""
    while bug := form.match(words, start):
        yield start, bug[1].replace(" ", ""), fixes
        separator = _SEPARATOR.match(words, bug.end())
        if separator is None:
            return
        start = separator.end()

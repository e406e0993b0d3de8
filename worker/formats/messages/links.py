"""Where a message places its commit: what it reverts, relands or copies, and its position."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from worker.formats.messages.names import FLAGS, NAME, REVIEW, spelled
from worker.records import LinkKind

Link = tuple[LinkKind, str]

_BIGINT = 2**63 - 1
_MOST_LINKS = 10_000
_TITLE_CHARACTERS = 200

_RE_STEM = re.compile("re(?:vert|-?(?:land|appl|commit))")
_STEMS = (
    "undo",
    "rollback",
    "roll back",
    "roll-forward",
    "roll forward",
    "cherry",
    "backport",
    "back-port",
)
_UPSTREAM = re.compile(r"upstream(?: commit |(?<=[0-9a-f]{40} upstream))")

_THIS = r"""\bthis\s++ (?:(?:commit|change|cl|patch|pr|revert)\s++)?
    (?:(?:also|simply|just|temporarily|manually|effectively|fully)\s++)?"""
_IS_A = r"is\s++an?\s++(?:(?:simple|straight|clean|pure|manual|identical|exact|direct)\s++)?"
# In lower case a line may be the middle of a sentence, unless it is the subject or an item.
_START = r"""(?: \n[ ]{0,3}(?=(?-i:[A-Z])) | \n[ ]{0,3}[*-][ ]{1,3}
               | \A\n(?:\[[^\]\n]{0,60}\][ ]?|[\w./,-]{1,60}:[ ]){0,3} )"""
_PICK = r"cherry[ -]?pick(?:ed)?"
_PHRASE = re.compile(
    rf"""
    (?=[t(\[\n])(?:(?P<revert>
        {_THIS}(?:reverts|{_IS_A}(?:revert|rollback)\s++of)
      | {_START}(?:revert(?:s|ing|\ of)?|undo|roll\ ?back(?:\ of)?)(?!:\s++http)
    ) | (?P<reland>
        {_THIS}(?:re-?(?:lands|applies|commits)|{_IS_A}(?:re-?land|roll[ -]forward)\s++of)
      | {_START}re-?(?:land(?:s|ing)?|apply|applies)(?:\ of)?
      | {_START}roll[ -]forward(?:\ of)?
    ) | (?P<pick>
        (?:[(\[]|\n[ *-]{{0,4}}){_PICK}[ -](?:from|of) | \(back-?ported\ from
      | {_THIS}(?:backports|{_IS_A}(?:{_PICK}|backport)\s++(?:of|from))
      | {_START}(?:{_PICK}|backport(?:s|ed)?(?:\ of|\ from)?)
      | \n\[\ ?(?=upstream\ commit\ ) | \n(?=commit\ [0-9a-f]{{40}}\ upstream\b)
    )) (?:(?<=[\n \[])|(?=:?\s))
    """,
    FLAGS,
)
_SPACE = re.compile(r":?\s*+")
_KINDS: dict[str | None, LinkKind] = {"revert": "revert", "reland": "reland", "pick": "cherry-pick"}

_TITLE_IN_BRACKETS = r"""(?:\s++\("[^\n]{0,200}?"\))?"""
_SEPARATOR = re.compile(
    rf"""{_TITLE_IN_BRACKETS} \)?
    (?: ,?\s++and\s++ (?:(?P<revert>reverts)\s++|(?P<reland>re-?(?:lands|applies))\s++)?
      | ,\s*+ | \s*+\( | [ ]?/[ ]? | (?<=[\d/])(?=commit) | [ ](?=[0-9a-f]{{40}})
      | [ ]*+\r?\n[ ]{{0,3}}
        (?=(?:[*-][ ]++)?(?:[0-9a-f]{{40}}|https?://\S++)[ .,\r]*+(?![^\n])) )""",
    FLAGS,
)
_ONLY_IN_PART = re.compile(r"[ ,(]{1,3}(?:partially|partly|in\ part)\b", FLAGS)

# "I had to revert the following:", and then an ID at the start of each line.
_LIST = re.compile(
    r"""\brevert(?:s|ed|ing)?\b (?>[^\n.:;,]|\n(?=\w)){0,80}+ :\s*?
    (?P<items>(?>\n[ ]{0,3}(?:[*-][ ]++|\d{1,3}[.)][ ]++)?(?:commit[ ])?[0-9a-f]{7,40}\b.*+)++)""",
    FLAGS,
)
_LISTED = re.compile(r"\n[ ]*+(?:[*-][ ]++|\d{1,3}[.)][ ]++)?")
_NOT_IN_FULL = re.compile(
    r"\b(?:not|without|except|part(?:s|ly|ial|ially)?|most|some|reason|for|if|may|might|could|"
    r"should|after|before|because|due|by)\b|n't\b",
    FLAGS,
)
_LEAD_IN = 30

_QUOTED_TITLE = re.compile(
    r"""(?:\[[^\]]{0,60}\]:?\ ?|[\w./ -]{1,40}:\ |DO\ NOT\ MERGE\W{1,3}){0,3}
    (?: (?P<revert>revert|re-?apply) | (?:re-)?re-?land ) (?:\^(?P<times>\d{1,2}))? :?
    (?:\ of|\ r?\d{4,9})? \ "(?P<title>.+)" """,
    FLAGS,
)
# Rietveld's button named the review in the subject, and quoted the whole of its description.
_RIETVELD_SUBJECT = re.compile(rf"re(?P<verb>vert|land)\ of\ .*[( ]{REVIEW}\ ?\)", FLAGS)
_RIETVELD_QUOTE = re.compile(r"\nOriginal issue's description:\s*+> ?(Revert|Reland)?")
_RIETVELD_COMMIT = re.compile(r"\n> Committed: (?:\r?\n> ?)?https?://\S{1,200}/([0-9a-f]{40})\b")
# Android's `Revert^2` gives the revert's ID as a paragraph of its own.
_BARE_ID = re.compile(r"\A\s*+([0-9a-f]{40})[ \t\r]*+(?![^\n])")

_POSITION = re.compile(
    r"\ncr-commit-position:[ \t]*+([^\s@]++)@\{#(\d++)\}[ \t\r]*+(?![^\n])",
    re.IGNORECASE | re.ASCII,
)


def links(subject: str, body: str, words: str, lowered: str) -> list[Link]:
    """Each target is a full ID, one of names.py's names, or `title:` and the title."""
    # Rules out nearly every message, for a small part of what _PHRASE costs.
    if not (
        _RE_STEM.search(lowered)
        or _UPSTREAM.search(lowered)
        or any(map(lowered.__contains__, _STEMS))
    ):
        return []
    declared = islice(chain(_declared(words), _listed(words)), _MOST_LINKS)
    found = [*declared, *_of_subject(subject, body)]
    return list(dict.fromkeys([*found, *_of_rietveld(subject, body)]))


def _declared(words: str) -> Iterator[Link]:
    for phrase in _PHRASE.finditer(words):
        space = _SPACE.match(words, phrase.end())
        kind, start = _KINDS[phrase.lastgroup], space.end() if space else phrase.end()
        while (name := NAME.match(words, start)) and not _ONLY_IN_PART.match(words, name.end()):
            yield kind, spelled(name)
            if not (separator := _SEPARATOR.match(words, name.end())):
                break
            kind, start = _KINDS.get(separator.lastgroup, kind), separator.end()


def _listed(words: str) -> Iterator[Link]:
    for found in _LIST.finditer(words):
        start, end = found.span("items")
        lead_in = words[max(found.start() - _LEAD_IN, 0) : start]
        if not _NOT_IN_FULL.search(re.split(r"[.:]\s|\n\n", lead_in.rstrip())[-1]):
            names = (NAME.match(words, item.end()) for item in _LISTED.finditer(words, start, end))
            yield from (("revert", spelled(name)) for name in names if name)


def _of_subject(subject: str, body: str) -> Iterator[Link]:
    if '"' not in subject or not (found := _QUOTED_TITLE.match(subject)):
        return
    title, times = found["title"], int(found["times"] or 1)
    if not found["revert"]:
        yield "reland", _title(title)
        return
    if times > 1 and (bare := _BARE_ID.match(body)):
        yield "revert", bare[1]
    if times == 2 or found["revert"].lower() != "revert":
        title = f'Revert "{title}"'
    elif times > 2:
        title = f'Revert^{times - 1} "{title}"'
    yield "revert", _title(title)


def _title(title: str) -> str:
    """A long one ends in dots, as it does where Gerrit has cut it."""
    return f"title:{title[:_TITLE_CHARACTERS]}{'...' * (len(title) > _TITLE_CHARACTERS)}"


def _of_rietveld(subject: str, body: str) -> Iterator[Link]:
    if not (found := _RIETVELD_SUBJECT.match(subject)):
        return
    quote = _RIETVELD_QUOTE.search(body)
    # It called the revert of a revert a reland.
    reverts = found["verb"].lower() == "vert" or (quote and quote[1] == "Revert")
    kind: LinkKind = "revert" if reverts else "reland"
    yield kind, f"review:{found['review']}"
    if quote and (commits := _RIETVELD_COMMIT.findall(body, quote.end())):
        yield kind, commits[-1]


def positions(words: str) -> list[tuple[str, int]]:
    if "{" not in words:
        return []
    # Footers above a cherry-pick's note were copied from the original, and so was the first of
    # two positions on one ref.
    own = max(words.rfind("\n(cherry picked from "), 0)
    last = {ref: digits.lstrip("0") or "0" for ref, digits in _POSITION.findall(words, own)}
    return [(ref, int(n)) for ref, n in last.items() if len(n) <= 19 and int(n) <= _BIGINT]

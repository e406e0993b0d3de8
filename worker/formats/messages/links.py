"""Where a message places its commit: what it reverts, relands or copies, and its position."""

import re

from worker.records import LinkKind

_BIGINT = 2**63 - 1

_LINE_START = r"\n[ *-]{0,4}"
_PHRASE = re.compile(
    rf"""
    (?=[t(\n])(?:(?P<revert>
        \bthis\s++(?:(?:commit|change|cl|patch|pr|also)\s++)?(?:reverts|is\s++a\s++revert\s++of)
      | {_LINE_START}(?-i:Revert)(?:s|\ of)?
    ) | (?P<reland>
        \bthis\s++(?:(?:commit|change|cl|patch|pr|also)\s++)?
            (?:re-?(?:lands|applies|commits)|is\s++a\s++re-?land\s++of)
      | {_LINE_START}(?-i:Re)-?(?:lands?|apply|applies)(?:\ of)?
    ) | (?P<pick>
        (?:\(|{_LINE_START})cherry[ -]?picked[ -]from
      | \bthis\s++is\s++a\s++cherry[ -]?pick\s++of
      | {_LINE_START}(?-i:Cherry)[ -]?pick(?:\ of)?
    ))
    """,
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_KINDS: dict[str | None, LinkKind] = {"revert": "revert", "reland": "reland", "pick": "cherry-pick"}

# A bare ID, or a URL that ends in one, as Android's cherry-picks have.
_ID = r"(?:commits?:?\s++)?(?:https?://\S{1,200}?[/:])?`?([0-9a-f]{40})\b`?"
_FIRST_ID = re.compile(rf":?\s++{_ID}", re.IGNORECASE | re.ASCII)
_NEXT_ID = re.compile(rf"(?:,?\s++and\s++|,\s*+){_ID}", re.IGNORECASE | re.ASCII)
_HEX_AS_ZERO = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
_VERBS = ("revert", "land", "appl", "commits", "cherry")

_POSITION = re.compile(
    r"\ncr-commit-position:[ \t]*+([^\s@]++)@\{#(\d++)\}[ \t\r]*+(?![^\n])",
    re.IGNORECASE | re.ASCII,
)


def links(words: str) -> list[tuple[LinkKind, str]]:
    if not _may_link(words):
        return []
    found: dict[tuple[LinkKind, str], None] = {}
    for phrase in _PHRASE.finditer(words):
        target = _FIRST_ID.match(words, phrase.end())
        while target:
            found[_KINDS[phrase.lastgroup], target[1].lower()] = None
            target = _NEXT_ID.match(words, target.end())
    return list(found)


def _may_link(words: str) -> bool:
    """Rules out nearly every message, for a small part of what _PHRASE costs."""
    if b"0" * 40 not in words.encode("ascii", "replace").translate(_HEX_AS_ZERO):
        return False
    lowered = words.lower()
    return any(verb in lowered for verb in _VERBS)


def positions(words: str) -> list[tuple[str, int]]:
    if "{" not in words:
        return []
    # Footers above a cherry-pick's note were copied from the original, and so was the first of
    # two positions on one ref.
    own = max(words.rfind("\n(cherry picked from "), 0)
    last = {ref: digits.lstrip("0") or "0" for ref, digits in _POSITION.findall(words, own)}
    return [(ref, int(n)) for ref, n in last.items() if len(n) <= 19 and int(n) <= _BIGINT]

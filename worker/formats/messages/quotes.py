"""Leave out what a message only quotes, such as the original's footers in a revert."""

import re

_QUOTED_LINE = re.compile(r"\n(?: {0,3}>| {4}|\t).*(?:\n>.*){0,100}")
# A roll lists its dependency's commits, each after its date or its ID.
_DATED_ENTRY = re.compile(r"\n[ *+-]{0,3}\d{4}-\d\d-\d\d[ \t]++\S++[ \t].*")
_ROLL = re.compile(r"\b(?:[Aa]uto-?)?[Rr]oll|[Bb]ump|[Uu]prev|[Ii]ntegrate|\w\.\.\w")
_ENTRY_BY_ID = re.compile(r"\n[ *+-]{0,3}(?:\S{1,200}/)?[0-9a-f]{7,40}:?[ \t]++(?!and\b).*")
_FENCE = re.compile(r"\n {0,3}```[^`\n]*+(?![^\n])")
_QUOTING_TITLE = re.compile(r"\b(?:revert|re-?land|re-?apply)[^\"\n]{0,12}\"", re.IGNORECASE)

# Stands where a quote was, so that the words on its two sides do not join into a phrase.
_GAP = "\n>"


def own_words(title: str, body: str) -> str:
    """Every line of the result, the first too, follows a newline: patterns find those quickly."""
    if '"' in title and (opening := _QUOTING_TITLE.search(title)):
        closing = title.rfind('"', opening.end())
        title = title[: opening.end()] + (title[closing:] if closing >= 0 else "")
    if "`" in body and "```" in body:  # one character is far quicker to rule out
        body = _without_fenced_blocks(body)
    if body and _is_a_roll(title):
        body = _ENTRY_BY_ID.sub(_GAP, body)
    return _QUOTED_LINE.sub(_GAP, f"\n{title.lstrip()}{_DATED_ENTRY.sub(_GAP, body)}")


def _is_a_roll(title: str) -> bool:
    # Plain searches rule out nearly every title, in a tenth of the pattern's time.
    if "oll" in title or "ump" in title or "prev" in title or "ntegrate" in title or ".." in title:
        return bool(_ROLL.search(title)) and not _QUOTING_TITLE.search(title)
    return False


def _without_fenced_blocks(body: str) -> str:
    pieces = _FENCE.split(body)
    unclosed = pieces[-1:] if len(pieces) % 2 == 0 else []  # must not swallow the footers
    return _GAP.join(pieces[::2] + unclosed)

"""The commits that a fix's message names as the cause: `Fixes: 5fe60fd`, "broken by CL 1234"."""

import re

from worker.formats.messages.names import FLAGS, NAME, spelled
from worker.formats.messages.quotes import own_words

_CHARACTERS, _MOST = 20_000, 10

_BEFORE = re.compile(
    r"""(?P<footer>\nfixes:[ ]*+(?=(?:commit\ )?[0-9a-f]{7}))
    | \b(?:introduced|caused|broken?|regress(?:ed|ions?)|(?:bug|oversight|mistake|typo|fallout))
      (?:\s++accidentally)? \s++(?:in|by|from|since|with):? \s++ (?:\[[^\]\n]{0,40}\]\()?""",
    FLAGS,
)
_AFTER = re.compile(
    r"""(?:\s++\([^\n]{0,200}?\))? ,? \s++ (?:(?:which|accidentally|has|had)\s++){0,2}
    (?:broke|caused|regressed|resulted\s++in
      | introduced\s++(?:an?|the|some)\s++(?:\w++\s++){0,2}?
        (?:bug|regression|race|leak|crash|error|issue|problem|flaw|vulnerability|typo))""",
    FLAGS,
)
_STARTS_A_WORD = re.compile(r"(?<![\w/.:#-])[\w#]")


def causes(message: str) -> list[str]:
    """As names.py spells them. A `Fixes:` footer has the last word."""
    title, _, body = message[:_CHARACTERS].replace("\r", "").partition("\n\n")
    words = own_words(title, f"\n\n{body}")
    before = [(cue["footer"], NAME.match(words, cue.end())) for cue in _BEFORE.finditer(words)]
    names = [name for footer, name in before if name and footer]
    if not names:
        names = [name for _, name in before if name]
        anywhere = (NAME.match(words, start.start()) for start in _STARTS_A_WORD.finditer(words))
        names += [name for name in anywhere if name and _AFTER.match(words, name.end())]
    return list(dict.fromkeys(map(spelled, names)))[:_MOST]

"""The names by which messages call commits, as `id:5fe60fd`, `review:579337` or `svn:2250`.

Which commit a name means is left to the moment of asking, since that commit may be stored later.
"""

import re

FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII

_REVIEW_URL = r"""
    (?:https?://)?
    (?: [\w.-]{0,60}?(?:review|gerrit)[\w.-]{0,60}+ (?::\d++)? /(?:r/|gerrit/)?(?:\#/)?(?:c/)?
            (?:[\w./-]{1,200}?/\+/)?
      | crrev\.com/(?:[ci]/|(?=\d{8})) | (?:golang\.org|go\.dev)/cl/ | r\.android\.com/ | aosp/ )
"""
REVIEW = rf"(?:{_REVIEW_URL}|cl[\s/\#]?)(?P<review>\d{{1,11}})\b(?:/\d{{1,3}}\b)?/?"

_FILLER = r"""
    (?:(?:the|both:?)\s++)? (?:following\s++)? (?:(?:internal|aosp|upstream|original)\s++)?
    (?:(?P<noun>commits?|git\ rev|sha1?) :?\s++
      | (?:changes?|change-id|cls?|patch|revision) :?\s++)??
    (?:(?<=\s)[*-]\ ++)?
"""
# Without the word "commit", a short ID needs a digit and a letter, or it may be a word or a number.
NAME = re.compile(
    rf"""{_FILLER} [`<]?
    (?: (?:https?://\S{{1,200}}?[/:])? (?P<full>[0-9a-f]{{40}})
      | {REVIEW}
      | (?(noun)|(?=\d*+[a-f])(?=[a-f]*+\d)) (?P<id>[0-9a-f]{{7,39}})
      | (?-i:r)(?P<svn>\d{{2,9}}) | (?<=\A\nRevert\ )(?P<drover>\d{{5,9}})
      | (?:[\w.-]{{1,100}}+/[\w.-]{{1,100}}+)?\#(?P<pull>\d{{1,11}})
      | submission\ (?P<submission>\S{{1,60}}+)
      | (?P<change>(?-i:I[0-9a-f]{{7,40}}))
    ) (?!\w|-\w|\.\.\w|'s) [`>]?""",
    FLAGS,
)

_OWN_REVIEW = re.compile(
    r"\nReview(?:ed-on|[ -]U(?:RL|rl)):[ \t]*+https?://[^\s?]*/(\d{1,11})/?[ \t\r.]*+(?![^\n])"
)
_REVERSING = re.compile(r"reversing\s++changes\s++made\s++to")
_OWN_REVISION = re.compile(r"\ngit-svn-id: [^\s@]++@(\d{1,9})\b")


def spelled(found: re.Match[str]) -> str:
    """A match of NAME. A full ID stands for itself."""
    form = found.lastgroup
    assert form is not None
    value = found[form].lower()
    return value if form == "full" else f"{'svn' if form == 'drover' else form}:{value}"


def own_names(words: str) -> list[str]:
    """A copy keeps its original's footers above its own, so the last of each counts."""
    # Git's words for the revert of a merge. The commits that it brought look for this name.
    names = ["reverts a merge"] if "reversing" in words and _REVERSING.search(words) else []
    if "\nReview" not in words and "\ngit-svn-id" not in words:
        return names
    return names + [
        f"{form}:{numbers[-1]}"
        for form, footer in (("review", _OWN_REVIEW), ("svn", _OWN_REVISION))
        if (numbers := footer.findall(words))
    ]

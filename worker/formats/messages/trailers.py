"""Trailers as `git log --format='%(trailers:only,unfold)'` finds them, less bare URLs."""

import re

SPACE = " \t\r\n"  # Git's white space is narrower than Python's

_SCISSORS = f"\n# {'-' * 24} >8 {'-' * 24}\n"
_CHERRY_PICK = "(cherry picked from commit "
_SIGN_OFF = "Signed-off-by: "

_TO_LAST_BLANK_LINE = re.compile(r".*\n[ \t\r]*+\n", re.DOTALL)
_EDITOR_LINE = re.compile(r"\n(?:#|Conflicts:\n)")
_UNFOLDED_BREAK = re.compile(r"\n(?![ \t\r])")
_FOLD = re.compile(r"\n[ \t\r]*")
_KEY = re.compile(r"([A-Za-z0-9-]++)[ \t]*+:")


def trailers(text: str) -> list[tuple[str, str]]:
    """`text` starts at the subject."""
    block = _last_paragraph(text)
    if ":" not in block:
        return []
    found = []
    trailer_lines = other_lines = 0
    for item in _UNFOLDED_BREAK.split(block):
        if key := _KEY.match(item):
            trailer_lines += 1
            if not item.startswith("://", key.end(1)):
                value = item[key.end() :].strip(SPACE)
                found.append((key[1].lower(), _FOLD.sub(" ", value) if "\n" in value else value))
        elif item.startswith(_CHERRY_PICK):
            trailer_lines += 1
        else:
            other_lines += item.count("\n") + (not item.startswith("#"))
    if other_lines and not (trailer_lines * 3 >= other_lines and _has_line_by_git(block)):
        return []
    return found


def _has_line_by_git(block: str) -> bool:
    return any(f"\n{start}" in f"\n{block}" for start in (_SIGN_OFF, _CHERRY_PICK))


def _last_paragraph(text: str) -> str:
    if text.startswith("#") or _EDITOR_LINE.search(text):
        text = _without_editor_lines(text)
    last = len(text.rstrip(SPACE))
    before = _TO_LAST_BLANK_LINE.match(text, 0, last)
    if before is None:
        return ""
    # Keep the last line's own spaces: `Signed-off-by: ` needs its one.
    end = text.find("\n", last)
    return text[before.end() : end if end >= 0 else None]


def _without_editor_lines(text: str) -> str:
    """Drop what Git's template leaves at the end: scissors, comments, a list of conflicts."""
    scissors = f"\n{text}".find(_SCISSORS)
    lines = (text if scissors < 0 else text[:scissors]).split("\n")
    del lines[_start_of_conflicts(lines) :]
    while lines and (lines[-1].startswith("#") or not lines[-1].strip(SPACE)):
        lines.pop()
    return "\n".join(lines)


def _start_of_conflicts(lines: list[str]) -> int:
    start = len(lines)
    for number in range(len(lines) - 1, 0, -1):
        line = lines[number]
        if line == "Conflicts:" and number < len(lines) - 1:
            start = number
        elif line and line[0] not in "#\t":
            break
    return start

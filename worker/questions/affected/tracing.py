"""Finds the commits that wrote some lines, by halving each file's list of versions.

It stands in for `git blame`, which hosts serve only after a sign-in. Unlike that, it looks past
rewrapping, moves between files, reverts and relands, and also names who wrote a line's earlier
form. It reads through `History`, and can be run again as more is fetched.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from typing import Literal, Protocol

from worker.formats import code
from worker.formats.diffs import Patch

Role = Literal["changes", "guards", "borders on"]

_TOKEN = re.compile(r"\w+|[^\w\s]")
_AROUND_A_TITLE = re.compile(
    r'^(?:(?:revert|re-?land|re-?apply)(?:\^[0-9]+| of)?:? +"?)+|(?:"| \(#[0-9]{1,9}\)){1,9}$',
    re.IGNORECASE,
)
_NEIGHBOURHOOD = 600  # characters within which a repeated line's neighbours must stand
_DISTINCTIVE = 20  # characters that make it no chance when another file had the same line
_NEAR_LINES = 60
_UNGUARDING = 0.7  # its share of the blame for a line
_SIMILAR = 0.6
_MOST_STEPS, _MOST_TWINS = 4, 1000
_MOST_VERSIONS = 80  # that one question reads


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    seconds: int
    parent: str | None

    @cached_property
    def title(self) -> str:
        return title_of(self.subject)


@dataclass(frozen=True)
class Version:
    """A file as a commit left it."""

    commit: Commit
    path: str
    blob: str
    old_blob: str | None


class History(Protocol):
    """`lines` and `patch` give None for what is not fetched, or cannot be."""

    def before(self, commit: Commit, path: str) -> Sequence[Version]:
        """A file's `line_of_versions` up to a commit's first parent, through renames."""

    def is_waiting(self) -> bool:
        """Whether something that was asked for is not fetched yet."""

    def lines(self, version: Version) -> list[str] | None: ...

    def patch(self, commit: Commit) -> Patch | None: ...


@dataclass(frozen=True)
class Line:
    text: str
    place: str  # `path:number`, before the fix
    role: Role  # what the fix does to it
    weight: float
    faulty: frozenset[str] = frozenset()  # the tokens that the fix took out of it
    neighbours: tuple[str, ...] = ()  # if the file has the same line twice
    steps: int = 0  # how many commits it has been followed past


@dataclass(frozen=True)
class Origin:
    commit: Commit
    line: Line
    weight: float
    unguarded: str = ""  # it did not write the line, but took it out from under this condition


def title_of(subject: str) -> str:
    """Without "Revert" or "Reland", and the number of its pull request."""
    return _AROUND_A_TITLE.sub("", subject)


def line_at(lines: list[str], number: int, path: str, role: Role, weight: float) -> Line:
    """`number` counts from 1."""
    text = code.squeezed(lines[number - 1])
    neighbours: tuple[str, ...] = ()
    if code.squeezed("".join(lines)).count(text) > 1:
        around = lines[max(0, number - 5) : number - 1] + lines[number : number + 4]
        neighbours = tuple(near for near in map(code.squeezed, around) if len(near) > 8)
    return Line(lines[number - 1], f"{path}:{number}", role, weight, neighbours=neighbours)


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text[:500])


def line_of_versions(versions: Sequence[Version], newest: str | None) -> list[Version]:
    """From the blob `newest`, each made from the next. That leaves out side branches, and what was
    exactly undone. A merge lists no changes, so across one the next in time stands in."""
    oldest = {version.blob: place for place, version in enumerate(versions)}
    line, place = [], oldest.get(newest or "", 0)
    while place < len(versions):
        place = oldest[versions[place].blob]
        line.append(versions[place])
        if not (old := versions[place].old_blob):
            break
        place = max(oldest.get(old, 0), place + 1)
    return line


class Tracer:
    def __init__(self, history: History) -> None:
        self._history = history
        self._texts: dict[str, _Text | None] = {}

    def origins(self, versions: Sequence[Version], lines: list[Line]) -> Iterator[Origin]:
        """The newest of `versions` has all the lines."""
        yield from self._halve(versions, 0, len(versions), lines)

    def _halve(
        self, versions: Sequence[Version], has: int, lacks: int, lines: list[Line]
    ) -> Iterator[Origin]:
        if not lines:
            return
        if lacks - has == 1:
            yield from self._look_past(versions, has, lines)
            return
        # Most flaws are young, so the newer part is made the smaller.
        middle = min((has + lacks) // 2, 4 * has + 3)
        if (text := self._text(versions[middle])) is not None:
            older = [line for line in lines if text.find(line)]
            yield from self._halve(versions, has, middle, [x for x in lines if x not in older])
            yield from self._halve(versions, middle, lacks, older)

    def _look_past(
        self, versions: Sequence[Version], place: int, lines: list[Line]
    ) -> Iterator[Origin]:
        """The lines came with this version, though its commit may not have written them."""
        commit = versions[place].commit
        if place + 1 == len(versions) and versions[place].old_blob:
            return  # the stored history ends here, and they may be older
        twins = [n for n, version in enumerate(versions) if version.commit.title == commit.title]
        if not commit.subject.startswith(commit.title) and twins[-1] > place:
            # A revert brings back what was there before its target, and a reland the target's.
            for start in (n for n in (twins[-1] + 1, twins[-1]) if n < len(versions)):
                if (text := self._text(versions[start])) is not None:
                    back = [line for line in lines if text.find(line)]
                    yield from self._halve(versions, start, len(versions), back)
                    lines = [line for line in lines if line not in back]
        lines = list(lines)
        for number, line in enumerate(lines):
            if origin := self._unguarding(versions[: place + 1], line):
                lines[number] = replace(line, weight=line.weight - origin.weight)
                yield origin
        followed = [line for line in lines if line.steps < _MOST_STEPS and line.weight >= 0.25]
        patch = (self._history.patch(commit) if followed else None) or {}
        earlier: dict[str, list[Line]] = {}
        for line in lines:
            path, form, share = _earlier_form(
                line, versions[place].path, patch if line in followed else {}
            )
            if share < 1:
                yield Origin(commit, line, line.weight * (1 - share))
            if share:
                moved = replace(line, text=form, weight=line.weight * share, steps=line.steps + 1)
                earlier.setdefault(path, []).append(moved)
        for path, forms in earlier.items():
            is_same = path == versions[place].path
            older = versions[place + 1 :] if is_same else self._history.before(commit, path)
            if older:
                yield from self.origins(older, forms)

    def _unguarding(self, versions: Sequence[Version], line: Line) -> Origin | None:
        """Taking a condition away looks like indenting, and makes the line run where it did not."""

        def around(place: int) -> tuple[list[str], list[str]] | None:
            """The conditions that it lies within, and the lines above it."""
            text = self._text(versions[place])
            if not text or not (number := text.find(line)):
                return None
            return code.conditions(text.lines, number), text.lines[:number][-_NEAR_LINES:]

        free, guarded = 0, len(versions) - 1
        if line.role != "changes" or not (now := around(free)) or not (was := around(guarded)):
            return None
        while len(was[0]) > len(now[0]) and guarded - free > 1:
            if not (between := around(middle := (free + guarded) // 2)):
                return None
            if len(between[0]) > len(now[0]):
                guarded, was = middle, between
            else:
                free, now = middle, between
        # One that became an early return still guards it.
        kept = [code.names([text]) for text in now[1] + now[0] if code.is_condition(text)]
        lost = [text for text in was[0] if not any(code.names([text]) <= names for names in kept)]
        if len(was[0]) <= len(now[0]) or not lost:
            return None
        return Origin(versions[free].commit, line, line.weight * _UNGUARDING, lost[0])

    def _text(self, version: Version) -> "_Text | None":
        if version.blob not in self._texts and len(self._texts) < _MOST_VERSIONS:
            lines = self._history.lines(version)
            self._texts[version.blob] = None if lines is None else _Text(lines)
        return self._texts.get(version.blob)


class _Text:
    """A version of a file, in which a line is found however it is indented or wrapped."""

    def __init__(self, lines: list[str]) -> None:
        parts = list(map(code.squeezed, lines))
        self.lines, self._text, self._ends = (
            lines,
            "".join(parts),
            list(accumulate(map(len, parts))),
        )

    def find(self, line: Line) -> int | None:
        """Its number, from 1."""
        sought, at = code.squeezed(line.text), -1
        for _ in range(_MOST_TWINS):
            if (at := self._text.find(sought, at + 1)) < 0:
                break
            around = self._text[max(0, at - _NEIGHBOURHOOD) : at + len(sought) + _NEIGHBOURHOOD]
            if 2 * sum(near in around for near in line.neighbours) >= len(line.neighbours):
                return min(bisect_right(self._ends, at) + 1, len(self.lines))
        return None


def _earlier_form(line: Line, path: str, patch: Patch) -> tuple[str, str, float]:
    """The file and the line that a patch made this one from, and that one's share of the blame."""
    sought, new = code.squeezed(line.text), tokens(line.text)
    if len(sought) >= _DISTINCTIVE:
        for other, edits in patch.items():
            if other != path and any(sought == code.squeezed(x) for e in edits for x in e.removed):
                return other, line.text, 0.7
    best, likeness = "", _SIMILAR
    for edit in patch.get(path, []):
        if any(sought == code.squeezed(added) for added in edit.added):
            for old in edit.removed[:300]:
                matcher = SequenceMatcher(None, tokens(old), new, autojunk=False)
                if matcher.quick_ratio() > likeness and (ratio := matcher.ratio()) > likeness:
                    best, likeness = old, ratio
    if not best:
        return path, "", 0
    # If the edit brought in what the fix takes out, the earlier form was sound.
    return path, best, 0 if line.faulty - set(tokens(best)) else 0.6 * likeness

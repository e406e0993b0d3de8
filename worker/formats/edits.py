"""Whether a version of a file is as a change left it, or as the change found it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from worker.formats.patches import FileDiff

Side = Literal["old", "new"]
State = Side | Literal["both"] | None  # None if the code has moved on

MOST, LITTLE = 0.75, 0.25
_A_PART = 0.1
_LONGEST_RUN = 8
_SPACE = b" \t\r\f\v"
_EDGE = "\n"  # stands for a file's start and its end; no line can be this

Run = tuple[str, ...]


def squeezed(data: bytes) -> list[str]:
    """A file's lines, with no white space and none that is blank."""
    return list(filter(None, data.translate(None, _SPACE).decode(errors="replace").split("\n")))


def _squeezed(lines: Iterable[str]) -> list[str]:
    return squeezed("\n".join(lines).encode())


@dataclass(frozen=True)
class Lines:
    """What a diff adds and removes. A line that it only moves or indents is in neither."""

    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, diff: FileDiff) -> Self:
        if diff.binary:
            return cls.of_blobs(diff.old_blob, diff.new_blob)
        added, removed = (frozenset(_squeezed(diff.lines(sign))) for sign in "+-")
        return cls(added - removed, removed - added)

    @classmethod
    def of_blobs(cls, old: str | None, new: str | None) -> Self:
        """A file whose lines are not read counts as one line: its ID, as short as in a patch."""
        return cls(*(frozenset([blob[:7]] if blob else []) for blob in (new, old)))

    def __len__(self) -> int:
        return len(self.added) + len(self.removed)

    def __and__(self, other: "Lines") -> "Lines":
        return Lines(self.added & other.added, self.removed & other.removed)

    def undone(self) -> "Lines":
        return Lines(self.removed, self.added)


def is_only_spacing(diff: FileDiff) -> bool:
    sides = ([x[1:] for hunk in diff.hunks for x in hunk.lines if x[:1] != sign] for sign in "+-")
    return not diff.binary and len({"".join(_squeezed(lines)) for lines in sides}) == 1


@dataclass(frozen=True)
class Marks:
    """What tells a file after a change from the file before it: the lines that only one of the
    two has. A side with no such line is told by the shortest runs of lines that only it has, such
    as the two lines between which something was added."""

    old: frozenset[Run]
    new: frozenset[Run]
    hunks: tuple[tuple[str, float], ...]  # each one's old text, and its share of the diff

    @classmethod
    def of(cls, diff: FileDiff, after: Sequence[str] | None) -> Self:
        """`after` is the whole file, as the diff left it. Without it, a line that also stands
        elsewhere in the file may be taken for a mark."""
        before, hunks, done = [], [], 0
        for hunk in diff.hunks:
            size = sum(line[:1] != "-" for line in hunk.lines)
            start = hunk.new_start - bool(size)
            found = [line[1:] for line in hunk.lines if line[:1] != "+"]
            before += [*(after or ())[done:start], *found]
            hunks.append((_text(_squeezed(found)), sum(line[:1] != " " for line in hunk.lines)))
            done = start + size
        if after is None:
            after = [line[1:] for hunk in diff.hunks for line in hunk.lines if line[:1] != "-"]
            done = len(after)
        old, new = _squeezed([*before, *after[done:]]), _squeezed(after)
        whole, total = _text(new), sum(size for _, size in hunks)
        shares = tuple((text, size / total) for text, size in hunks if text not in whole)
        return cls(_only_in(old, new), _only_in(new, old), shares)

    def has_lines(self, side: Side) -> bool:
        """Whether that side has lines of its own, which say more than a run does."""
        return any(len(run) == 1 for run in getattr(self, side))

    def state_of(self, lines: Sequence[str]) -> State:
        """For squeezed lines. It is `both` if some hunks are as they were before the change."""
        old, new = _share(self.old, lines), _share(self.new, lines)
        if LITTLE <= new < 1 and len(self.hunks) > 1:
            whole = _text(lines)
            if _A_PART < sum(share for text, share in self.hunks if text in whole) < 1 - _A_PART:
                return "both"
        if self._shows("new", new, old):
            return "new"
        return "old" if self._shows("old", old, new) else None

    def _shows(self, side: Side, own: float, other: float) -> bool:
        if not self.has_lines(side):
            return own >= 0.5 and other <= LITTLE
        # Two lines may come together again, while what stood between them is kept elsewhere.
        return own >= MOST and (other <= LITTLE or not self.has_lines(opposite(side)))


def opposite(side: Side) -> Side:
    return "old" if side == "new" else "new"


def _text(lines: Sequence[str]) -> str:
    return "\n".join(["", *lines, ""])


def _runs(lines: Sequence[str], length: int) -> Iterable[Run]:
    padded = lines if length == 1 else [_EDGE, *lines, _EDGE]
    return zip(*(padded[start:] for start in range(length)), strict=False)


def _only_in(one: Sequence[str], other: Sequence[str]) -> frozenset[Run]:
    for length in range(1, _LONGEST_RUN + 1):
        if runs := frozenset(_runs(one, length)).difference(_runs(other, length)):
            return runs
    return frozenset()


def _share(marks: frozenset[Run], lines: Sequence[str]) -> float:
    if not marks:
        return 0
    return len(marks.intersection(_runs(lines, len(next(iter(marks)))))) / len(marks)

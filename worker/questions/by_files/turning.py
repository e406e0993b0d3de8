"""The commit that turned a file against history's answer, and whether it meant to."""

from bisect import bisect_left
from collections.abc import Callable, Mapping

from worker.db.contents import File
from worker.formats.edits import LITTLE, MOST, Lines, Side, State
from worker.questions.by_files.change import Edit, sides, weight
from worker.questions.by_files.reading import Check, Reading
from worker.questions.by_files.versions import Step

HALF = 0.5
FEW_LINES = 3  # so many may be alike by chance
_SHORT_LINE = 12  # characters; as `return false;`, it is found anywhere


class Line:
    """One file's versions along a commit's first parents, oldest first."""

    def __init__(self, reading: Reading, edit: Edit, tip: str, turned: set[State]) -> None:
        self._reading, self._edit, self._turned = reading, edit, turned
        self.steps = list(edit.versions.steps(tip))[::-1]

    def at(self, place: int) -> File | None:
        return self._edit.versions.at(self.steps[n] for n in range(place, -1, -1))

    def first(self, holds: Callable[[Step], bool]) -> int:
        return bisect_left(self.steps, True, key=holds)

    def is_turned(self, version: File | None) -> Check[bool]:
        return (yield from sides(self._reading, {self._edit: version}))[self._edit] in self._turned

    def turning_point(self, start: int) -> Check[int | None]:
        """Strides that double from `start`, and then halves. So refs with one history ask alike."""
        last, low, stride = len(self.steps) - 1, start - 1, 1
        if start > last:
            return None
        while not (low + stride >= last or (yield from self.is_turned(self.at(low + stride)))):
            low, stride = low + stride, stride * 2
        while stride := stride // 2:
            if not (low + stride >= last or (yield from self.is_turned(self.at(low + stride)))):
                low += stride
        return low + 1


class Turn:
    """How the patch of the commit that turned a file compares with the change."""

    def __init__(
        self, edits: list[Edit], witness: Edit, side: Side, patch: Mapping[str, Lines]
    ) -> None:
        self._edits, self._witness = edits, witness
        self._is_undo = is_undo = side == "old"
        self._patch = {path: lines.undone() if is_undo else lines for path, lines in patch.items()}
        self._alike = sum(len(edit.lines & self._in(edit)) for edit in edits)

    def _in(self, edit: Edit) -> Lines:
        return max((self._patch.get(name, Lines()) for name in edit.versions.names), key=len)

    def recall(self) -> float:
        """The share of the change that it makes or undoes."""
        return self._alike / weight(self._edits)

    def _purity(self) -> float:
        """The share of its own lines that make or undo the change."""
        size = sum(map(len, self._patch.values()))
        return self._alike / size if size else 1

    def moves_it(self) -> bool:
        """Whether the lines that it takes out of the file turn up in others."""
        own = {name for edit in self._edits for name in edit.versions.names}
        is_undo, lines = self._is_undo, self._witness.lines
        taken = lines.added if is_undo else lines.removed
        others = (other for path, other in self._patch.items() if path not in own)
        put = set().union(*(other.removed if is_undo else other.added for other in others))
        telling = [line for line in taken if len(line) > _SHORT_LINE]
        is_replaced = self._witness.replaces
        return not is_replaced and sum(line in put for line in telling) > LITTLE * len(telling)

    def undoes(self, *, whole: bool, directly: bool) -> bool:
        witness, own = self._witness, self._in(self._witness)
        in_file = len(witness.lines & own) / len(own) if own else 1
        if not whole:  # later work takes a little of most large changes back
            is_aimed = self._purity() >= MOST or (witness.replaces and in_file >= MOST)
            return directly and is_aimed
        if witness.replaces or self._purity() >= HALF:
            return True
        return directly and witness.old_blob is not None and in_file >= HALF

    def makes(self, turned: list[Edit], *, whole: bool, directly: bool, earlier: bool) -> bool:
        """`earlier` if it is in the change's own past. A change that puts old code back finds its
        lines there, in a commit that did something else."""
        is_clear = directly or sum(len(e.lines.added) for e in turned) > FEW_LINES
        if earlier:
            return is_clear and min(self._purity(), self.recall()) >= HALF
        if whole or self._purity() >= HALF or self.recall() >= HALF:
            return is_clear
        return directly and self._witness.replaces

"""Estimates how many tips no other tip reaches, since each of those costs a crawl requests.

Tags whose names differ only in their last number are taken for a release line, whose newest tag
reaches the others. A few lines are listed, to see how far that holds in this repository.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from worker import versions
from worker.query.check.report import RefCost

_FOR_THE_REFS = 3
_FOR_A_TIP = 1.5
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")

Line = list[tuple[str, str]]  # names and IDs, the newest first


class Tips:
    def __init__(self, refs: Mapping[str, str | None], reached: Collection[str]) -> None:
        """`reached` is what is known of the default branch's history."""
        # A tag's name wins over a branch's, since it says more about its line.
        names = {sha: name for name, sha in sorted(refs.items()) if sha and sha not in reached}
        lines: defaultdict[str, Line] = defaultdict(list)
        for sha, name in sorted(
            names.items(), key=lambda tip: versions.order(tip[1]), reverse=True
        ):
            line = _LAST_NUMBER.sub("*", name) if name.startswith("refs/tags/") else name
            lines[line].append((name, sha))
        self._lines = list(lines.values())
        self._reached: set[str] = set()
        self._older = self._older_apart = 0  # of the listed lines' tags, but for the newest

    def __len__(self) -> int:
        return sum(map(len, self._lines))

    def samples(self, most: int) -> list[Line]:
        """Spread over the lines by their length."""
        lines = sorted((line for line in self._lines if len(line) > 1), key=len, reverse=True)
        return lines[:: math.ceil(len(lines) / most) or 1]

    def learn(self, line: Line, history: Collection[str]) -> None:
        """`history` is a listing from the line's newest tag."""
        older = {sha for _, sha in line[1:]}
        self._reached |= set(history) - {line[0][1]}
        self._older += len(older)
        self._older_apart += len(older.difference(history))

    def cost(self) -> RefCost:
        apart = self._older_apart / self._older if self._older else 1
        left = [n for line in self._lines if (n := sum(s not in self._reached for _, s in line))]
        likely = sum(1 + apart * (number - 1) for number in left)
        return RefCost(_requests(likely), _requests(sum(left)))


def _requests(tips: float) -> int:
    return _FOR_THE_REFS + math.ceil(_FOR_A_TIP * tips)

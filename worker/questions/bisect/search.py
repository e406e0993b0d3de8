"""From marks to the next build to test, or to the commits that are left. It does no I/O.

Build 0 is the range's older end, and build n follows step n. Merged commits are tried only once
the steps are exhausted, since a side branch may lack commits that came before its merge.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from worker.errors import AmbiguousError, UsageError
from worker.questions.bisect.builds import Build, Change, Merged, Step
from worker.text import SHORT_ID, brief

Verdict = Literal["good", "bad", "skip"]
Spot = tuple[int, int | None]  # a step's number, and a place among the commits that it merged
_Key = tuple[str | None, str]


@dataclass(frozen=True)
class Progress:
    test: Spot | None
    remaining: list[Change]  # oldest first
    steps: Sequence[Step]  # those that they belong to


class Search:
    def __init__(self, old: str, steps: Sequence[Step]) -> None:
        self._steps = [Step(Change("", old), Build((old,), old)), *steps]
        self.builds: dict[Spot, Build] = {}
        self._toggles: dict[_Key, list[int]] = defaultdict(list)
        for number, step in enumerate(self._steps):
            self.builds[number, None] = step.build
            self.builds |= {(number, n): side.build for n, side in enumerate(step.merged)}
            for change in _changes(step) if number else ():
                self._toggles[_key(change)].append(number)
        self.ids: dict[Spot, str] = {}
        seen: Counter[str] = Counter()
        for spot, build in self.builds.items():
            name = "+".join(sha[:SHORT_ID] for sha in build.key)
            seen[name] += 1  # one roll may move a repository at two paths
            self.ids[spot] = name if seen[name] == 1 else f"{name}.{seen[name]}"
        self._spots = {name: spot for spot, name in self.ids.items()}

    def find(self, text: str) -> Spot | None:
        """By a build's own ID, or by that of the commit that it is at."""
        text = text.strip().lower().replace(" ", "+")  # as a URL's query turns it
        if text in self._spots or len(text) < 4:
            return self._spots.get(text)
        found = [spot for spot, build in self.builds.items() if build.key[-1].startswith(text)]
        if len(found) > 1:
            names = ", ".join(self.ids[spot] for spot in found)
            raise AmbiguousError(brief(f"{text} fits several builds. Mark one of: {names}"))
        return next(iter(found), None)

    def between(self, first: Spot, last: Spot | None = None) -> list[Spot]:
        """That one build; or as in a range, those after the first and up to the last."""
        if last is None:
            return [first]
        low, high = sorted((first[0], last[0]))
        return [spot for spot in self.builds if low < spot[0] <= high]

    def progress(self, marks: Sequence[tuple[Spot, Verdict]]) -> Progress:
        ends: list[tuple[Spot, Verdict]] = [
            ((0, None), "good"),
            ((len(self._steps) - 1, None), "bad"),
        ]
        verdicts: dict[Spot, Verdict] = {spot: "skip" for spot, v in marks if v == "skip"}
        for spot, verdict in (mark for mark in (*ends, *marks) if mark[1] != "skip"):
            if verdicts.get(spot, "skip") not in ("skip", verdict):
                raise self._contradiction(spot, spot)
            verdicts[spot] = verdict
        good, bad = self._on_the_line(verdicts)
        low = max(good)
        high = min(number for number in bad if number > low)
        skipped = sorted(n for (n, side), v in verdicts.items() if v == "skip" and side is None)
        steps = self._steps[low + 1 : high + 1]
        remaining = {_key(change): change for step in steps for change in _changes(step)}
        left = [c for key, c in remaining.items() if self._has(key, low) != self._has(key, high)]
        if number := self._halfway(low, high, left, good, bad, skipped):
            return Progress((number, None), left, steps)
        return self._among_merged(range(low + 1, high + 1), left, verdicts)

    def _on_the_line(
        self, verdicts: Mapping[Spot, Verdict]
    ) -> tuple[dict[int, Spot], dict[int, Spot]]:
        """The good and the bad builds, each with the mark that says so."""
        good: dict[int, Spot] = {}
        bad: dict[int, Spot] = {}
        for (number, side), verdict in verdicts.items():
            is_removal = self._steps[number].change.removed
            if side is None and verdict != "skip":
                (good if verdict == "good" else bad)[number] = number, side
            elif verdict == "bad" and not is_removal:  # so is the merge that brings it
                bad.setdefault(number, (number, side))
        last = len(self._steps) - 1
        for early, late in ((b, g) for b in bad for g in good if b <= g):
            # A rollback can mend for a while what a later roll breaks again.
            keys = (key for key in self._toggles if self._has(key, last) and self._has(key, early))
            if all(self._has(key, late) for key in keys):
                raise self._contradiction(good[late], bad[early])
        return good, bad

    def _has(self, key: _Key, number: int) -> bool:
        """Whether a build differs in this commit from the older end."""
        return bisect_right(self._toggles[key], number) % 2 == 1

    def _halfway(
        self,
        low: int,
        high: int,
        left: Sequence[Change],
        good: Mapping[int, Spot],
        bad: Mapping[int, Spot],
        skipped: Sequence[int],
    ) -> int | None:
        """It halves commits and not builds, since a commit that was rolled twice has several."""
        likely = {
            key
            for key in map(_key, left)
            if all(self._has(key, n) for n in bad) and not any(self._has(key, n) for n in good)
        }
        inside: set[_Key] = set()
        scores = {}
        for number in range(low + 1, high):
            inside ^= likely.intersection(map(_key, _changes(self._steps[number])))
            near = skipped[max(0, bisect_left(skipped, number) - 1) :][:2]
            distance = min((abs(number - other) for other in near), default=None)
            # What cannot be built tends to come in runs.
            chance = 1 if distance is None else distance / (distance + (high - low) / 4)
            if chance:
                halves = (
                    min(len(inside), len(likely) - len(inside)),
                    min(number - low, high - number),
                )
                scores[number] = (halves[0] * chance, halves[1] * chance)
        if len(likely) == 1:  # what is left is to see it fail, and the build before it pass
            turns = (n - shift for n in self._toggles[likely.pop()] for shift in (0, 1))
            scores = {number: scores[number] for number in turns if number in scores} or scores
        return max(scores, key=scores.__getitem__, default=None)

    def _among_merged(
        self, numbers: range, left: list[Change], verdicts: Mapping[Spot, Verdict]
    ) -> Progress:
        steps = self._steps[numbers.start : numbers.stop]
        for number, step in zip(numbers, steps, strict=True):
            reach = _reach(step.merged)
            possible, cause = (2 << len(reach)) - 1, None  # the highest bit is the step's own
            marked = [(n, verdicts.get((number, n), "skip")) for n in range(len(reach))]
            holds = "good" if step.change.removed else "bad"
            for n in (n for n, verdict in marked if verdict == holds):
                possible, cause = possible & reach[n], (number, n)
            for n in (n for n, verdict in marked if verdict not in (holds, "skip")):
                if not (possible := possible & ~reach[n]) and cause and len(numbers) == 1:
                    pair = [(number, n), cause]
                    raise self._contradiction(*(pair[::-1] if step.change.removed else pair))
            changes = [*(side.change for side in step.merged), step.change]
            cleared = {change for n, change in enumerate(changes) if not possible >> n & 1}
            left = [change for change in left if change not in cleared]
            total = possible.bit_count()
            halves = {
                n: min(inside, total - inside)
                for n in range(len(reach))
                if (number, n) not in verdicts
                and 0 < (inside := (reach[n] & possible).bit_count()) < total
            }
            if halves:
                return Progress((number, max(halves, key=halves.__getitem__)), left, steps)
        return Progress(None, left, steps)

    def _contradiction(self, good: Spot, bad: Spot) -> UsageError:
        said = f"{self.ids[good]} is good, and yet has all that {self.ids[bad]} has, which is bad"
        if good == bad:
            said = f"{self.ids[good]} is both good and bad"
        return UsageError(
            f"The marks contradict each other: {said}. The range's older end counts as good, and "
            "its newer end as bad. Test again, since the failure may be flaky, and drop a mark."
        )


def _changes(step: Step) -> Iterator[Change]:
    yield from (side.change for side in step.merged)
    yield step.change


def _key(change: Change) -> _Key:
    return change.dependency, change.sha


def _reach(merged: Sequence[Merged]) -> list[int]:
    """For each commit, itself and its ancestors among them, as bits."""
    reach: dict[str, int] = {}
    for place, side in enumerate(merged):
        reach[side.change.sha] = 1 << place
        for parent in side.parents:
            reach[side.change.sha] |= reach.get(parent, 0)
    return list(reach.values())

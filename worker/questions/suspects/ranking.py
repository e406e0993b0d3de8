"""Scores a range's commits against a failure. It does no I/O.

Names of files and words of messages are free, and choose the few commits whose patches are worth
a request. Those patches then say who changed the failure's lines, functions and symbols.
"""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from textwrap import shorten

from worker.formats import code
from worker.formats.diffs import Edit, Patch
from worker.formats.failures import Failure, Place, words
from worker.text import count

PATCHES, FILES = 16, 3  # the most that one question reads

# What each kind of evidence is worth, at the failure's nearest place.
_LINE, _QUOTE, _FUNCTION, _SYMBOL, _FILE, _NAMESAKE, _WORDS, _FOLDER = 6, 4, 3, 3, 3, 1.5, 2, 0.5
_ABSENT, _BUILD_FILE = 8, {"compile": 0.8, "link": 1.5}
_NEAR_LINES = 40
_OTHER_BUILD = 0.7  # the failure may have come from a build within the range, with other numbers
_LEAST_SCORE, _WORTH_SAYING = 0.05, 0.4

_STRING = re.compile(r'"((?:[^"\\%{}]|\\"){16,})')
_TEST_ENDING = re.compile(r"^test_|[_-]?(?:unit|browser|perf)?tests?$")
# They are in most failures, and say nothing of the cause.
_COMMONPLACE = words(
    "the and for not with from this that are was has have but when while been into only also all "
    "any can may does did use used using error warning fail failed failing failure fatal note "
    "test testing build compile compiler break broke broken cause caused causing crash bot run "
    "revert reland roll fix file line src third party function type value expected actual check "
    "assert assertion true false null nullptr const int void std include included here see like "
    "example log some new add remove call return change unsigned member because since should"
)


@dataclass(frozen=True, eq=False)
class Change:
    """A commit, as far as ranking goes. Its paths are those of its own repository."""

    sha: str
    message: str
    paths: Sequence[str]
    folder: str = ""  # its repository's, in the checkout
    added_paths: frozenset[str] = frozenset()
    dependencies: Sequence[str] = ()  # those that it moved, and whose commits are not listed
    removed: bool = False  # the range took it out
    cancelled: bool = False  # it is no part of the range's net change


@dataclass(frozen=True, order=True)
class Evidence:
    score: float
    reason: str
    clue: str = ""  # the text in the failure that it rests on


@dataclass(frozen=True)
class Ranked:
    change: Change
    evidence: list[Evidence] = field(default_factory=list)  # strongest first

    def reasons(self, most: int) -> list[Evidence]:
        """The strongest for each of the failure's lines and names, since the others repeat it."""
        best: dict[str, Evidence] = {}
        for each in self.evidence:
            if not best or each.score >= _WORTH_SAYING:
                best.setdefault(each.clue or each.reason, each)
        return list(best.values())[:most]

    @property
    def score(self) -> float:
        """Each further reason adds less, so that many weak ones do not make a strong one."""
        total = sum(each.score * 0.6**place for place, each in enumerate(self.evidence))
        return total / (1 + 0.05 * math.log2(1 + len(self.change.paths)))


File = tuple[str, str]  # a repository's folder in the checkout, and a path in that repository


class Ranking:
    """`changes` come newest first within each repository."""

    def __init__(self, failure: Failure, changes: Sequence[Change]) -> None:
        self._failure, self._changes = failure, changes
        self._touching: dict[File, list[Change]] = defaultdict(list)
        for change in changes:
            for path in change.paths:
                self._touching[change.folder, path].append(change)

    def worth_a_patch(self) -> list[Change]:
        """The same ones whatever has been read, so that the answer does not depend on that."""
        likely = [ranked.change for ranked in self._ranked(self._by_names)]
        if self._failure.symbols:  # which a patch may have though no name hints at it
            likely += (
                ranked.change for ranked in by_size(self._changes) if ranked.evidence[0].score
            )
        return [change for change in dict.fromkeys(likely) if change.paths][:PATCHES]

    def worth_reading(self) -> list[tuple[Change, str]]:
        """The files in which to find the failure's functions, each with its last change."""
        shared = [
            (self._touching[file][0], file[1])
            for place, file, _ in self._named_files
            if place.function and len(self._touching[file]) > 1
        ]
        return [(change, path) for change, path in dict.fromkeys(shared) if not change.removed][
            :FILES
        ]

    def rank(
        self, patches: Mapping[Change, Patch], files: Mapping[tuple[Change, str], list[str]]
    ) -> list[Ranked]:
        """Only those that match something. The newer of two equals comes first."""
        return self._ranked(
            [
                *self._by_names,
                *self._by_build_files(),
                *self._by_lines(patches, files),
                *self._by_symbols(patches),
                *self._by_quotes(patches),
            ]
        )

    def lines_behind(self, evidence: Sequence[Evidence]) -> list[str]:
        """The failure's own."""
        clues = (code.squeezed(each.clue) for each in evidence if each.clue)
        found = (next((x for text, x in self._lines if clue in text), None) for clue in clues)
        return list(dict.fromkeys(filter(None, found)))

    @cached_property
    def _lines(self) -> list[tuple[str, str]]:
        return [(code.squeezed(line), line.strip()) for line in self._failure.text.split("\n")]

    def _ranked(self, found: Iterable[tuple[Change, object, Evidence]]) -> list[Ranked]:
        """Of the evidence on one topic, a commit keeps the strongest."""
        best: dict[Change, dict[object, Evidence]] = defaultdict(dict)
        for change, topic, evidence in found:
            best[change][topic] = max(evidence, best[change].get(topic, evidence))
        ranked = [Ranked(c, sorted(best[c].values(), reverse=True)) for c in self._changes]
        ranked = [each for each in ranked if each.score >= _LEAST_SCORE]
        return sorted(ranked, key=lambda each: (each.change.cancelled, -each.score))

    @cached_property
    def _by_names(self) -> list[tuple[Change, object, Evidence]]:
        return [*self._by_files(), *self._by_namesakes(), *self._by_folders(), *self._by_words()]

    @cached_property
    def _named_files(self) -> list[tuple[Place, File, float]]:
        """The changed files that each place may mean, and how surely."""
        by_name: dict[str, list[File]] = defaultdict(list)
        for file in self._touching:
            by_name[_parts(file[1])[-1]].append(file)
        found = []
        for place in self._failure.places:
            parts = _parts(place.path)
            fits = {file: _fit(parts, file) for file in by_name.get(parts[-1], [])}
            best = [file for file, fit in fits.items() if fit == max(fits.values())]
            found += [(place, file, fits[file][0] / math.sqrt(len(best))) for file in best]
        return found

    def _by_files(self) -> Iterator[tuple[Change, object, Evidence]]:
        for place, file, fit in self._named_files:
            for change in self._touching[file]:
                score = _FILE * place.weight * fit * self._rarity(len(self._touching[file]))
                verb = "adds" if file[1] in change.added_paths else "changes"
                yield change, file, Evidence(score, f"{verb} {file[1]}{_frame(place)}", place.text)

    def _by_namesakes(self) -> Iterator[tuple[Change, object, Evidence]]:
        """A header, a test or an object file is named after its source, and a file its class."""
        named: dict[str, tuple[float, str]] = {}
        for symbol, weight in self._failure.symbols.items():
            named.setdefault(_stem(symbol), (weight, symbol))
        for place in reversed(self._failure.places):
            name = posixpath.basename(place.path)
            if place.is_object:  # it may start with its target's name: `lib.Parser.obj`
                name = max(name.split(".")[-2:], key=lambda part: _stem(part) in self._stems)
            named[_stem(name)] = (place.weight * (1 + place.is_object), name)
        exact = {file for _, file, _ in self._named_files}
        for stem, (weight, name) in named.items():
            files = self._stems.get(stem, []) if len(stem) > 3 else []
            touching = {change for file in files for change in self._touching[file]}
            has_exact = {c for file in files if file in exact for c in self._touching[file]}
            for file in files:
                score = _NAMESAKE * weight * self._rarity(len(touching))
                evidence = Evidence(score, f"changes {file[1]}, named like {name}", name)
                yield from ((c, stem, evidence) for c in self._touching[file] if c not in has_exact)

    @cached_property
    def _stems(self) -> dict[str, list[File]]:
        stems = defaultdict(list)
        for file in self._touching:
            stems[_stem(posixpath.basename(file[1]))].append(file)
        return stems

    def _by_folders(self) -> Iterator[tuple[Change, object, Evidence]]:
        weights: dict[tuple[str, ...], float] = {}
        for place in self._failure.places:
            parts = _parts(place.path)
            folder = parts[:-1] if "." in parts[-1] else parts
            for start in range(len(folder)):
                weights.setdefault(folder[start:], place.weight)
        inside: dict[str, set[Change]] = defaultdict(set)
        for (_, path), changes in self._touching.items():
            if (name := posixpath.dirname(path)) and _parts(name) in weights:
                inside[name].update(changes)
        has_exact = {change for _, file, _ in self._named_files for change in self._touching[file]}
        for name, touching in inside.items():
            score = _FOLDER * weights[_parts(name)] * self._rarity(len(touching))
            evidence = Evidence(score, f"changes other files in {name}/")
            yield from ((change, "folder", evidence) for change in touching - has_exact)
        for change in self._changes:
            for name in change.dependencies:
                for place in self._failure.places:
                    if f"/{name.lower()}/" in f"/{place.path.lower()}":
                        reason = f"moves {name}, which holds {posixpath.basename(place.path)}"
                        yield change, name, Evidence(_FILE * place.weight, reason, place.text)

    def _by_build_files(self) -> Iterator[tuple[Change, object, Evidence]]:
        """A new flag or library breaks files that no one has touched."""
        if not (stage := self._failure.stage):
            return
        for change in self._changes:
            if files := list(filter(code.is_build_file, change.paths)):
                score = _BUILD_FILE[stage] * math.sqrt(len(files) / len(change.paths))
                yield (
                    change,
                    "build",
                    Evidence(score, f"changes the build file {files[0]}"),
                )

    def _by_words(self) -> Iterator[tuple[Change, object, Evidence]]:
        """Words that the failure shares with few commits' subjects and file names."""
        sought = self._failure.words - _COMMONPLACE
        shared = {}
        for change in self._changes:
            names = " ".join(
                posixpath.basename(path).partition(".")[0] for path in change.paths[:30]
            )
            shared[change] = sought & words(f"{change.message.partition(chr(10))[0]} {names}")
        users = Counter(word for found in shared.values() for word in found)
        for change, found in shared.items():
            rare = sorted(found, key=lambda word: (users[word], word))[:4]
            if len(rare) > 1:  # one word in common is chance
                score = _WORDS * sum(self._rarity(users[word]) ** 2 for word in rare) / 4
                yield change, "words", Evidence(score, f"shares the words {', '.join(rare)}")
            named = [name for name in self._failure.symbols if len(name) > 7]
            for symbol in named:
                if symbol in change.message:
                    score = _NAMESAKE * self._failure.symbols[symbol] * _specificity(symbol)
                    yield change, "message", Evidence(score, f"its message names {symbol}", symbol)

    def _by_lines(
        self, patches: Mapping[Change, Patch], files: Mapping[tuple[Change, str], list[str]]
    ) -> Iterator[tuple[Change, object, Evidence]]:
        for place, file, fit in self._named_files:
            history = [
                (change, patches[change].get(file[1], []))
                for change in self._touching[file]
                if change in patches and not change.removed
            ]
            name, weight = posixpath.basename(file[1]), place.weight * fit
            for start in range(len(history) if place.line else 0):
                share = weight * (_OTHER_BUILD if start else 1)
                for change, distance in _distances(place.line or 0, history[start:]):
                    where = f"{count(distance, 'line')} from " if distance else ""
                    reason = f"changes {where}{name}:{place.line}{_frame(place)}"
                    reason = reason.replace("changes", "changes code") if distance else reason
                    if distance <= _NEAR_LINES:
                        score = _LINE * share / (1 + distance / 3) ** 0.7
                        yield change, (file, "line"), Evidence(score, reason, place.text)
            lines = files.get((self._touching[file][0], file[1]))
            for body in (
                code.function_bodies(lines, place.function) if lines and place.function else []
            ):
                for change in _editors(body, history):
                    reason = f"changes {place.function}() in {name}{_frame(place)}"
                    yield (
                        change,
                        (file, "function"),
                        Evidence(_FUNCTION * weight, reason, place.text),
                    )

    def _by_symbols(
        self, patches: Mapping[Change, Patch]
    ) -> Iterator[tuple[Change, object, Evidence]]:
        """One that a patch brings in or takes out counts for more than one that it only moves."""
        sides = {}
        for change, patch in patches.items():
            edits = [edit for path in patch if not code.is_prose(path) for edit in patch[path]]
            sides[change] = (
                code.names([line for edit in edits for line in edit.removed]),
                code.names([line for edit in edits for line in edit.added]),
            )
        for symbol, weight in self._failure.symbols.items():
            users = [c for c, (old, new) in sides.items() if symbol in old or symbol in new]
            for change in users:
                was, is_now = (symbol in side for side in sides[change])
                adds = is_now != change.removed
                verb = "changes lines with" if was == is_now else "adds" if adds else "removes"
                score = _SYMBOL * weight * _specificity(symbol) / len(users)
                if symbol in self._failure.absent and was != is_now and not adds:
                    score = max(score, _ABSENT * _specificity(symbol) ** 0.5)
                yield (
                    change,
                    symbol,
                    Evidence(score / (1 + (was == is_now)), f"{verb} {symbol}", symbol),
                )

    def _by_quotes(
        self, patches: Mapping[Change, Patch]
    ) -> Iterator[tuple[Change, object, Evidence]]:
        """A line of source that the failure shows, or the text of its message."""
        text = code.squeezed(self._failure.text)
        writers: dict[str, dict[Change, str]] = defaultdict(dict)
        for change, patch in patches.items():
            edits = [edit for edits in patch.values() for edit in edits]
            old = {code.squeezed(line) for edit in edits for line in edit.removed}
            for line in [line for edit in edits for line in edit.added][:20_000]:
                if code.squeezed(line) not in old:
                    for quote in (line.strip(), *_STRING.findall(line[:500])):
                        squeezed = code.squeezed(quote)
                        if len(squeezed) >= 14 and len(words(quote)) > 1 and squeezed in text:
                            writers[squeezed][change] = quote
        for squeezed, quotes in writers.items():
            for change, quote in quotes.items():
                score = _QUOTE * min(1, len(squeezed) / 30) / len(quotes)
                yield (
                    change,
                    "quote",
                    Evidence(score, f"adds `{shorten(quote, 50, placeholder=' …')}`", quote),
                )

    def _rarity(self, commits: int) -> float:
        """1 for what one commit alone has, and near 0 for what all have."""
        total = len(self._changes) + 1
        return math.log(1 + total / commits) / math.log(1 + total)


def by_size(changes: Sequence[Change]) -> list[Ranked]:
    """With no failure to go by: the most files of code first, tests and documents aside."""
    sizes = {c: sum(map(code.is_code, c.paths)) for c in changes}
    return [
        Ranked(c, [Evidence(sizes[c], f"changes {count(sizes[c], 'file')} of code")])
        for c in sorted(changes, key=lambda change: (change.cancelled, -sizes[change]))
    ]


def _distances(line: int, history: list[tuple[Change, list[Edit]]]) -> Iterator[tuple[Change, int]]:
    """Follows a line back through the patches, as far as the one that wrote it."""
    for change, edits in history:
        if not edits:
            continue
        yield change, min(_distance(line, edit) for edit in edits)
        if any(_distance(line, edit) == 0 and not edit.removed for edit in edits):
            return
        line = _line_before(line, edits)


def _editors(body: range, history: list[tuple[Change, list[Edit]]]) -> Iterator[Change]:
    first, last = body[0], body[-1]
    for change, edits in history:
        if any(first < e.new_start + len(e.added) and e.new_start <= last for e in edits):
            yield change
        first, last = _line_before(first, edits), _line_before(last + 1, edits) - 1
        if last < first:
            return


def _distance(line: int, edit: Edit) -> int:
    if not edit.added:
        return max(edit.new_start - line, line - edit.new_start + 1)
    return max(edit.new_start - line, line - edit.new_start - len(edit.added) + 1, 0)


def _line_before(line: int, edits: list[Edit]) -> int:
    """A line's number in the file as it was before these edits."""
    for edit in reversed(edits):
        if line >= edit.new_start + len(edit.added):
            return line - edit.new_start - len(edit.added) + edit.old_start + len(edit.removed)
        if line >= edit.new_start:
            return edit.old_start + min(line - edit.new_start, len(edit.removed))
    return line


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in path.lower().split("/") if part.strip(".")) or ("",)


def _fit(named: tuple[str, ...], file: File) -> tuple[float, int]:
    """How surely a path in a failure means this file of the same name, and the parts that agree."""
    own, whole = _parts(file[1]), _parts("/".join(file))
    pairs = zip(reversed(named), reversed(whole), strict=False)
    agreed = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(named), len(whole)))
    return 1 if agreed >= min(len(named), len(own)) else 0.6 if agreed > 1 else 0.25, agreed


def _stem(name: str) -> str:
    """The same for `FooBarTest`, `foo_bar.h` and `foo_bar_unittest.cc`."""
    return _TEST_ENDING.sub("", name.partition(".")[0].lower()).replace("_", "")


def _specificity(symbol: str) -> float:
    """A name of several words is seldom met by chance."""
    return min(1, (len(words(symbol) - _COMMONPLACE) + 0.2) / 3)


def _frame(place: Place) -> str:
    return "" if place.frame is None else f" (frame {place.frame})"

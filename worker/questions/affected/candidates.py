"""Guesses, from a fix's code alone, which commit brought the flaw in. It does no I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from worker.formats import code
from worker.formats.diffs import Edit, Patch
from worker.questions.affected import tracing
from worker.questions.affected.tracing import Commit, History, Line, Origin, Role, Version
from worker.text import count

# The most files whose history is looked at, files and lines that are traced, and patches compared.
_FILES, _TRACED_FILES, _LINES, _PATCHES = 20, 6, 32, 12
_AUTHORS = 8  # of those patches, so many are kept for who wrote a line, however long ago
_GUARDED = 8  # lines on either side of an insertion that it may guard
_DISTINCTIVE = 16  # characters that make it no chance when a line comes back
_KEYWORDS = code.names(
    [
        "and auto bool break case class const continue def else false for func int let nil"
        " not null nullptr return self static std struct this true var void while None True"
        " False NULL include"
    ]
)

# What each kind of evidence adds to the logarithm of the odds.
_WROTE, _LINE_SHARE, _SAME_FILES, _NAME_SHARE, _RESTORED, _AGE = 2.5, 1, 2.4, 3, 0.5, -1.15


@dataclass(eq=False)
class Guess:
    commit: Commit
    origins: list[Origin] = field(default_factory=list)
    files: dict[str, int] = field(default_factory=dict)  # the fix's, and the changes to each since
    names: dict[str, float] = field(default_factory=dict)  # in the fix, that it added or dropped
    restored: int = 0  # lines that it took out, and the fix puts back

    @property
    def lines(self) -> float:
        return sum(o.weight / (1 if o.line.role == "changes" else 2) for o in self.origins)

    def reasons(self) -> list[str]:
        found = []
        for role in ("changes", "guards", "borders on"):
            if origins := [origin for origin in self.origins if origin.line.role == role]:
                best = max(origins, key=lambda origin: origin.weight)
                line = best.line
                more = len({origin.line.place for origin in origins}) - 1
                what = "an earlier form of " * bool(line.steps) + line.place
                what += f" and {count(more, 'more line')}" * bool(more)
                did = f"took away `{best.unguarded[:60]}` around" if best.unguarded else "wrote"
                found.append(f"{did} {what}, which the fix {role}")
        found = found[:1]
        if self.restored:
            found.append(f"took out {count(self.restored, 'line')} that the fix puts back")
        if names := sorted(self.names, key=lambda name: (-self.names[name], -len(name), name))[:3]:
            found.append(f"changed the use of {', '.join(names)}")
        if self.files and not self.origins:
            path = min(self.files, key=self.files.__getitem__)
            found.append(f"changed {path}" + " last before the fix" * (not self.files[path]))
        return found


def guesses(fix: Commit, patch: Patch, history: History) -> list[Guess]:
    """The likeliest first."""
    traced = _paths_to_trace(patch)
    versions = {
        path: history.before(fix, path) for path in list(dict.fromkeys([*traced, *patch]))[:_FILES]
    }
    found: dict[Commit, Guess] = {}
    for origin in _origins(history, patch, {path: versions[path] for path in traced}):
        found.setdefault(origin.commit, Guess(origin.commit)).origins.append(origin)
    for path, line in versions.items():
        for since, version in enumerate(line):
            found.setdefault(version.commit, Guess(version.commit)).files.setdefault(path, since)

    def ranked(pool: Sequence[Guess]) -> list[Guess]:
        lines = sum(guess.lines for guess in pool) or 1
        names = sum(sum(guess.names.values()) for guess in pool) or 1
        return sorted(
            pool,
            reverse=True,
            key=lambda guess: (
                _WROTE * any(origin.line.role == "changes" for origin in guess.origins)
                + _LINE_SHARE * math.sqrt(guess.lines / lines)
                + _SAME_FILES * len(guess.files) / len(versions)
                + _NAME_SHARE * math.sqrt(sum(guess.names.values()) / names)
                + _RESTORED * math.log1p(guess.restored)
                + _AGE * math.log(2 + max(0, fix.seconds - guess.commit.seconds) / 86400)
            ),
        )

    pool = ranked(list(found.values()))
    authors = [guess for guess in pool if guess.origins][:_AUTHORS]
    likely = [*authors, *(guess for guess in pool[:_PATCHES] if guess not in authors)][:_PATCHES]
    if not history.is_waiting():  # else others may yet come first, and the requests be wasted
        _compare(likely, [edit for path in traced for edit in patch[path]], history)
        if any(map(code.is_code, traced)):
            # A fix often follows the test that shows the flaw, which no release has before it.
            return [guess for guess in ranked(likely) if _may_change_code(guess.commit, history)]
    return ranked(likely)


def _may_change_code(commit: Commit, history: History) -> bool:
    patch = history.patch(commit)
    return not patch or any(map(code.is_code, patch))


def _origins(
    history: History, patch: Patch, versions: dict[str, Sequence[Version]]
) -> Iterator[Origin]:
    lines = [
        (path, line)
        for path in versions
        if versions[path]
        for line in _telling_lines(path, history.lines(versions[path][0]) or [], patch[path])
    ]
    by_path = defaultdict(list)
    for path, line in sorted(lines, key=lambda pair: -pair[1].weight)[:_LINES]:
        by_path[path].append(line)
    tracer = tracing.Tracer(history)
    for path, chosen in by_path.items():
        yield from tracer.origins(versions[path], chosen)


def _compare(pool: list[Guess], fix: list[Edit], history: History) -> None:
    """Notes what each one's patch has in common with the fix. A name that many use says little."""
    sought = code.names([line for edit in fix for line in edit.added + edit.removed]) - _KEYWORDS
    back = {line for line in _only("added", fix) if len(line) >= _DISTINCTIVE}
    users: Counter[str] = Counter()
    for guess in pool:
        patch = history.patch(guess.commit) or {}
        edits = [edit for path in patch if not code.is_prose(path) for edit in patch[path]]
        added = code.names([line for edit in edits for line in edit.added]) & sought
        removed = code.names([line for edit in edits for line in edit.removed]) & sought
        unguarded = code.names([o.line.text for o in guess.origins if o.unguarded]) & sought
        users.update(added | removed | unguarded)
        guess.names = dict.fromkeys(added ^ removed | unguarded, 0)
        guess.restored = len(back & _only("removed", edits))
    for guess in pool:
        guess.names = {name: 1 / users[name] for name in sorted(guess.names)}


def _only(side: str, edits: list[Edit]) -> set[str]:
    """The lines that are added and not removed, or the reverse."""
    added = {code.squeezed(line) for edit in edits for line in edit.added}
    removed = {code.squeezed(line) for edit in edits for line in edit.removed}
    return added - removed if side == "added" else removed - added


def _paths_to_trace(patch: Patch) -> list[str]:
    """Its code, unless it changes only tests or documents. Those that lose lines come first."""
    paths = [path for path in patch if patch[path]]
    paths = [path for path in paths if not code.is_prose(path)] or paths
    paths = [path for path in paths if not code.is_test(path)] or paths
    paths.sort(key=lambda path: not any(edit.removed for edit in patch[path]))
    return paths[:_TRACED_FILES]


def _telling_lines(path: str, lines: list[str], edits: list[Edit]) -> list[Line]:
    found: dict[int, tuple[float, Role, frozenset[str]]] = {}
    for edit in edits[: 4 * _LINES]:
        for number, weight, role, faulty in _lines_of_edit(lines, edit):
            if number not in found or found[number][0] < weight:
                found[number] = weight, role, faulty
    heaviest = sorted(found.items(), key=lambda item: -item[1][0])[:_LINES]
    return [
        replace(tracing.line_at(lines, number, path, role, weight), faulty=faulty)
        for number, (weight, role, faulty) in heaviest
    ]


def _lines_of_edit(
    lines: list[str], edit: Edit
) -> Iterator[tuple[int, float, Role, frozenset[str]]]:
    """Each with its weight, what the fix does to it, and the tokens that it loses."""

    def is_telling(number: int) -> bool:
        text = lines[number - 1] if 0 < number <= len(lines) else ""
        return bool(code.names([text])) and len(code.squeezed(text)) > 5

    start, end = edit.old_start, edit.old_start + len(edit.removed)
    kept = code.squeezed("".join(edit.added))
    added = {token for line in edit.added for token in tracing.tokens(line)}
    changed = [
        n
        for n in range(start, end)[:500]
        if is_telling(n) and code.squeezed(lines[n - 1]) not in kept
    ]
    for number in changed:
        faulty = frozenset(tracing.tokens(lines[number - 1])) - added
        yield number, 1 / math.sqrt(len(changed)), "changes", faulty
    if not (names := code.names(edit.added)):
        return
    if not changed:
        around = [n for n in range(start - _GUARDED, end + _GUARDED) if is_telling(n)]
        using = [n for n in around if names & code.names([lines[n - 1]])]
        for number in sorted(using, key=lambda n: abs(n - start - 1))[:3]:
            yield number, 0.5, "guards", frozenset()
    before = [n for n in range(start - 1, start - 5, -1) if is_telling(n)][:1]
    after = [n for n in range(end, end + 4) if is_telling(n)][:1]
    for number in before + after:
        yield number, 0.2 if changed else 0.4, "borders on", frozenset()

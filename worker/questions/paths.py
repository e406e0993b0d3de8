"""What a typed path means in a range: `net/`, `a.cc`, `*.cc`, `../../third_party/lib/a.cc:12`.

A path from the top of the checkout means just that. Any other is looked for among the files that
the range changes.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import translate

from worker.db.connection import Transaction

_NAMED, _NEAR = 3, 5  # the most paths that stand in for a typed one, and that are offered for it
_FROM_THE_TOP = re.compile(r"(?:\./|//)(?!\.\./)[^*?:]*$")

# OFFSET 0 keeps a probe for each commit and path, where a join would read them all.
_IS_FROM_THE_TOP = """
SELECT EXISTS (
    SELECT FROM ingest.paths p, LATERAL (
        SELECT FROM ingest.file_changes f
        WHERE f.path_id = p.id AND ingest.holds(%(id)s, f.commit_id) OFFSET 0) f
    WHERE p.path = %(path)s OR p.path ^@ (%(path)s || '/')
) OR EXISTS (
    SELECT FROM unnest(ARRAY[%(old)s, %(new)s]) sha,
        jsonb_object_keys(ingest.pins_at(%(id)s, sha) -> 'pins') pin
    WHERE pin || '/' ^@ (%(path)s || '/') OR %(path)s ^@ (pin || '/'))
"""
_CHANGED = """
SELECT DISTINCT member.prefix || name FROM (
    SELECT '', unnest((ingest.between(%(id)s, %(old)s, %(new)s)).ids)
    UNION ALL
    SELECT d.path || '/', (SELECT c.id FROM ingest.commits c WHERE c.sha = member COLLATE "C")
    FROM ingest.range_dependencies(%(id)s, %(old)s, %(new)s, NULL) d,
        unnest(d.added || d.removed) member
    WHERE %(deps)s
) member (prefix, id), LATERAL (
    SELECT (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id), f.source_path
    FROM ingest.file_changes f WHERE f.commit_id = member.id OFFSET 0) f,
    unnest(ARRAY[f.path, f.source_path]) name
WHERE name IS NOT NULL
"""


@dataclass(frozen=True)
class Filter:
    shown: list[str]  # as it was understood
    paths: list[str] | None  # for ingest.log, where a leading slash marks a whole file's name
    unmatched: list[str]


class Paths:
    """The paths that were typed for a range, and the one that followed it, as in `v1..v2/lib`."""

    def __init__(
        self, tx: Transaction, span: Mapping[str, object], after: str, typed: Sequence[str]
    ) -> None:
        """`span` has the repository's `id`, the IDs `old` and `new`, and `deps`."""
        self._tx, self._span = tx, span
        # As `net/`, `./net` or `//net` may be typed. The top folder filters nothing.
        cleaned = {
            path: posixpath.normpath(path.strip("/") or ".") for path in (after, *typed) if path
        }
        self.typed = [] if "." in cleaned.values() else list(dict.fromkeys(cleaned.values()))
        self._stated = {
            cleaned[path] for path in cleaned if path == after or _FROM_THE_TOP.match(path)
        }

    def exact(self) -> dict[str, str]:
        """Those that start at the top of the checkout, each with its spelling there."""
        found = {path: path for path in self.typed if path in self._stated}
        for typed in self.typed:
            for path in dict.fromkeys((typed, _tidied(typed))):
                if typed not in found and self._tx.value(_IS_FROM_THE_TOP, **self._span, path=path):
                    found[typed] = path
        return found

    def filter(self) -> Filter:
        exact = self.exact()
        changed = self._changed() if len(exact) < len(self.typed) else []
        shown, paths, unmatched = [], [], []
        for typed in self.typed:
            found = [exact[typed]] if typed in exact else meanings(typed, changed)
            unmatched += [typed] * (not found)
            if len(found) > _NAMED:
                shown.append(typed)
                inside = set(found)
                paths += [f"/{p}" for p in changed if not inside.isdisjoint(_with_folders(p))]
            else:
                shown += found or [typed]
                paths += found or [typed]
        return Filter(shown, paths or None, unmatched)

    def near(self, typed: Sequence[str]) -> list[str]:
        return near(typed, self._changed()) if typed else []

    def _changed(self) -> list[str]:
        return sorted(self._tx.column(_CHANGED, **self._span))


def meanings(typed: str, changed: Collection[str]) -> list[str]:
    """The files and folders that it names, by the strictest reading that names any."""
    known = _and_folders(changed)
    for flags in (re.NOFLAG, re.IGNORECASE):
        for reading in _readings(typed, {path.partition("/")[0].lower() for path in changed}):
            if found := list(filter(re.compile(reading, flags | re.DOTALL).fullmatch, known)):
                return found
    return []


def near(typed: Sequence[str], changed: Collection[str]) -> list[str]:
    """Changed files and folders with a name like that of one of these, the likeliest first."""
    named: dict[str, list[str]] = {}
    for path in _and_folders(changed):
        named.setdefault(posixpath.basename(path).lower(), []).append(path)
    found = []
    for sought in map(_tidied, typed):
        names = get_close_matches(posixpath.basename(sought).lower()[:200], named, _NEAR, 0.75)
        parts = set(sought.split("/"))
        for name in names:
            found += sorted(named[name], key=lambda one: -len(parts.intersection(one.split("/"))))
    return list(dict.fromkeys(found))[:_NEAR]


def _readings(typed: str, top_folders: Collection[str]) -> Iterator[str]:
    path = _tidied(typed)
    yield re.escape(typed)
    yield re.escape(path)
    yield f".*/{re.escape(path)}"
    if re.search(r"[*?\[]", path):  # as in Git, a star also matches a slash
        for glob in (path, path.replace("**/", "")):
            yield translate(glob)
            yield translate(f"*/{glob}")
    parts = path.split("/")
    for start in range(1, min(len(parts) - 1, 20)):  # the folders that a checkout lies in
        if parts[start - 1].lower() in top_folders and parts[start - 1] != "src":
            return
        yield re.escape("/".join(parts[start:]))


def _tidied(path: str) -> str:
    """As a compiler or a stack wrote it: from a build folder, on Windows, with a line's number."""
    path = re.sub(r"(?::[0-9]+){1,2}:?$|\([0-9]+(?:,[0-9]+)?\)$", "", path.strip())
    path = posixpath.normpath(path.replace("\\", "/"))
    return re.sub(r"^(?:[A-Za-z]:/|\.\./|/)+", "", path) or path


def _and_folders(files: Iterable[str]) -> list[str]:
    return sorted({name for path in files for name in _with_folders(path)})


def _with_folders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]

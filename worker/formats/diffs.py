"""A patch as its runs of changed lines, without their surroundings."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from worker.formats.patches import FileDiff


@dataclass(frozen=True)
class Edit:
    """One run of changed lines. A side with none starts at the line that follows the edit."""

    old_start: int
    new_start: int
    removed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)


Patch = dict[str, list[Edit]]


def edits(diffs: Iterable[FileDiff]) -> Patch:
    files: Patch = {}
    for diff in diffs:
        found = files.setdefault(diff.path, [])
        for hunk in diff.hunks:
            old, new, edit = max(hunk.old_start, 1), max(hunk.new_start, 1), None
            for line in hunk.lines:
                if line[:1] not in ("+", "-"):
                    edit = None
                else:
                    if edit is None:
                        found.append(edit := Edit(old, new))
                    (edit.added if line[0] == "+" else edit.removed).append(line[1:])
                old, new = old + (line[:1] != "+"), new + (line[:1] != "-")
    return files

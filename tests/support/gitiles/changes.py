"""The difference between two trees, with renames and copies found much as JGit finds them."""

import stat
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .documents import change
from .objects import TREE, Entry, Objects, decode

RENAME_SCORE = 60
RENAME_LIMIT = 400


class _File(NamedTuple):
    id: str
    mode: int
    path: bytes

    @property
    def shown(self) -> tuple[str, int, str]:
        return self.id, self.mode, decode(self.path)


_Match = tuple[_File, _File, int]  # source, destination, score


def tree_diff(objects: Objects, old_tree: str | None, new_tree: str) -> list[dict]:
    entries, deleted, added = [], [], []
    for old, new in _differing(objects, old_tree, new_tree, b""):
        if old and new and stat.S_IFMT(old.mode) == stat.S_IFMT(new.mode):
            entries.append(change("modify", old.shown, new.shown))
        else:
            deleted += [old] if old else []
            added += [new] if new else []
    return sorted(entries + _moves(objects, deleted, added), key=_listing_order)


def _listing_order(entry: dict) -> tuple[str, bool]:
    is_delete = entry["type"] == "delete"
    return entry["old_path" if is_delete else "new_path"], not is_delete


def _differing(
    objects: Objects, old_tree: str | None, new_tree: str | None, folder: bytes
) -> Iterator[tuple[_File | None, _File | None]]:
    before, after = (objects.tree(tree) if tree else {} for tree in (old_tree, new_tree))
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        path = folder + name
        old_folder, old_file = _folder_or_file(before.get(name), path)
        new_folder, new_file = _folder_or_file(after.get(name), path)
        if old_file or new_file:
            yield old_file, new_file
        if old_folder or new_folder:
            yield from _differing(objects, old_folder, new_folder, path + b"/")


def _folder_or_file(entry: Entry | None, path: bytes) -> tuple[str | None, _File | None]:
    if entry is None:
        return None, None
    return (entry.id, None) if entry.mode == TREE else (None, _File(entry.id, entry.mode, path))


def _moves(objects: Objects, deleted: list[_File], added: list[_File]) -> list[dict]:
    """A deleted file's first match is its rename, and any further ones are copies."""
    entries, used = [], set()
    for find in (_identical, _similar):
        sources = [file for file in deleted if file not in used]
        targets = [file for file in added if file not in used]
        for old, new, score in find(objects, sources, targets):
            if new not in used:
                kind = "copy" if old in used else "rename"
                entries.append(change(kind, old.shown, new.shown, score))
                used |= {old, new}
    entries += [change("delete", file.shown, None) for file in deleted if file not in used]
    return entries + [change("add", None, file.shown) for file in added if file not in used]


def _identical(objects: Objects, sources: list[_File], targets: list[_File]) -> Iterator[_Match]:
    by_content: dict[tuple[str, int], list[_File]] = {}
    for old in reversed(sources):
        by_content.setdefault((old.id, stat.S_IFMT(old.mode)), []).append(old)
    for new in targets:
        if twins := by_content.get((new.id, stat.S_IFMT(new.mode))):
            yield twins.pop() if len(twins) > 1 else twins[0], new, 100


def _similar(objects: Objects, sources: list[_File], targets: list[_File]) -> list[_Match]:
    sources, targets = ([f for f in files if stat.S_ISREG(f.mode)] for files in (sources, targets))
    if not (sources and targets) or max(len(sources), len(targets)) > RENAME_LIMIT:
        return []
    weights = {file: _line_weights(objects.blob(file.id)) for file in sources + targets}
    scored = ((old, new, _score(weights[old], weights[new])) for old in sources for new in targets)
    return sorted((match for match in scored if match[2] >= RENAME_SCORE), key=lambda m: -m[2])


def _line_weights(content: bytes) -> Counter[bytes]:
    lines = Counter(content.splitlines(keepends=True))
    return Counter({line: len(line) * times for line, times in lines.items()})


def _score(old: Counter[bytes], new: Counter[bytes]) -> int:
    return (old & new).total() * 100 // max(old.total(), new.total(), 1)

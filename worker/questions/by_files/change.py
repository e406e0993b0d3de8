"""A change as its files show it, and which side of it a version of one of them is on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from worker.db.connection import Transaction
from worker.db.contents import Content, File, Patch
from worker.formats.edits import Lines, Marks, Side, State, is_only_spacing, squeezed
from worker.formats.patches import FileDiff
from worker.questions.by_files.reading import Check, Reading
from worker.questions.by_files.versions import Graph, Versions

_MOST_AFTER = 90  # files; for more, the requests are better spent on the refs' versions

_FILES = """
SELECT path, change, old_id, new_id, '160000' IN (old_mode, new_mode)
FROM git.file_changes WHERE sha = %(sha)s ORDER BY position
"""


@dataclass(eq=False)
class Edit:
    """What a change does to one file. Without a `diff` it is judged by its blob IDs alone."""

    path: str
    old_blob: str | None  # for a merge, only the start of each
    new_blob: str | None
    diff: FileDiff | None
    after: File | None  # as the change left it, if more than its patch is to be read
    versions: Versions
    lines: Lines = field(init=False)
    marks: Marks | None = None
    sides: dict[str, State] = field(default_factory=dict)  # of the versions read, by key

    def __post_init__(self) -> None:
        self.lines = (
            Lines.of(self.diff) if self.diff else Lines.of_blobs(self.old_blob, self.new_blob)
        )

    @property
    def weight(self) -> int:
        return len(self.lines) or 1

    def side_by_id(self, blob: str | None) -> Side | None:
        for side, own in (("new", self.new_blob), ("old", self.old_blob)):
            if blob.startswith(own) if blob and own else blob == own:
                return "new" if side == "new" else "old"
        return None

    @property
    def replaces(self) -> bool:
        """Whether it puts one thing for another. To find either again is then no accident."""
        if self.marks:
            return self.marks.has_lines("old") and self.marks.has_lines("new")
        return bool(self.lines.added and self.lines.removed)

    def needs_reading(self, version: File | None) -> bool:
        return version is not None and not (
            version.blob and (self.diff is None or self.side_by_id(version.blob))
        )


def edits_of(tx: Transaction, graph: Graph, reading: Reading, sha: str) -> list[Edit]:
    """From its patch. Files that only move, or change in mode or white space, tell nothing."""
    diffs = {diff.path: diff for diff in reading[Patch(sha)].diffs()}
    blobs = {path: (diff.old_blob, diff.new_blob) for path, diff in diffs.items()}
    gitlinks, whole = set(), set()
    for path, change, old, new, is_gitlink in tx.rows(_FILES, sha=sha):
        if path in whole:  # a change of type, which is a deletion and an addition
            old, new, is_gitlink = old or blobs[path][0], new or blobs[path][1], True
        blobs[path] = (None if change == "copy" else old), new
        whole.add(path)
        gitlinks |= {path} if is_gitlink else set()
    readable = {p: d for p, d in diffs.items() if not d.binary and p not in gitlinks}
    telling = [
        path
        for path, (old, new) in blobs.items()
        if old != new and not (old and new and path in readable and is_only_spacing(diffs[path]))
    ]
    versions = graph.files(telling)
    in_part = {p for p in telling if p in readable and diffs[p].change not in ("add", "delete")}
    return [
        Edit(
            path,
            *blobs[path],
            readable.get(path),
            File(sha, path, blobs[path][1] if path in whole else None)
            if path in in_part and len(in_part) <= _MOST_AFTER
            else None,
            versions[path],
        )
        for path in telling
    ]


def sides(reading: Reading, versions: Mapping[Edit, File | None]) -> Check[dict[Edit, State]]:
    unread = {edit: file for edit, file in versions.items() if file and edit.needs_reading(file)}
    yield [*unread.values(), *(edit.after for edit in unread if edit.after)]
    for edit, file in unread.items():
        if file.key not in edit.sides:
            edit.sides[file.key] = _side(reading, edit, reading[file])
    return {
        edit: edit.sides[unread[edit].key]
        if edit in unread
        else edit.side_by_id(file.blob if file else None)
        for edit, file in versions.items()
    }


def weight(edits: Iterable[Edit]) -> int:
    return sum(edit.weight for edit in edits)


def _side(reading: Reading, edit: Edit, content: Content) -> State:
    if content.problem == "absent":
        return edit.side_by_id(None)
    by_id = edit.side_by_id(content.blob) if content.blob else None
    if by_id or content.problem:
        return by_id
    if not edit.diff:  # a gitlink's text is its ID
        return edit.side_by_id(content.data[:41].decode(errors="replace") or "empty")
    if not edit.marks:
        if edit.after and reading[edit.after].problem:
            return None
        edit.marks = Marks.of(edit.diff, reading[edit.after].lines() if edit.after else None)
    return edit.marks.state_of(squeezed(content.data))

"""A history of Chromium's shape: one long branch, and release lines that only tags lead to.

A line is cut from main at even steps. Most are a day's canary, with one to four tags. Every
fiftieth is a milestone, with 101 tags and five picks from main before each.
"""

import hashlib

from tests.support.gitiles import Generated
from tests.support.gitiles.generated import MERGE_EVERY, changes_of, id_of, raw_of
from tests.support.gitiles.source import Commit, Person, Ref, Refs, Source
from tests.support.gitiles.walk import Node, Page, Walk

MAIN, FILES, PUSHES = "refs/heads/main", 8, 41
_MILESTONE_EVERY, _MILESTONE_TAGS, _PICKS = 50, 101, 5
_CANARY_TAGS = (1, 2, 3, 2, 4, 2)
_SECONDS_APART = 3600


class Chromium(Source):
    """At scale 1, main has 2 million commits on 500,000 paths; 7,000 lines have 30,100 tags."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        top = round(2_000_000 * scale / MERGE_EVERY) * MERGE_EVERY
        self._paths, lines = round(500_000 * scale), round(7_000 * scale)
        self.main = Generated(top + 1 + PUSHES, FILES, paths=self._paths)
        oldest_first = self.main.shas[::-1]
        self.on_main, self.unpushed = oldest_first[: top + 1], oldest_first[top + 1 :]
        self.off_main: dict[str, Commit] = {}
        self._files: dict[str, int] = {}
        self._tags: dict[str, Ref] = {}
        for line in range(lines):
            self._add_line(line, line * (top // lines) // MERGE_EVERY * MERGE_EVERY + 1)
        self.push(self.on_main[-1])

    @property
    def file_changes(self) -> int:
        merges = (len(self.on_main) - 1) // MERGE_EVERY
        return FILES * (len(self.on_main) - merges) + sum(self._files.values())

    def push(self, sha: str) -> None:
        self._refs = {"HEAD": Ref(sha, target=MAIN), MAIN: Ref(sha), **self._tags}

    def refs(self) -> Refs:
        return self._refs

    def node(self, sha: str) -> Node | None:
        commit = self.off_main.get(sha)
        return Node(commit.committer.seconds, commit.parents) if commit else self.main.node(sha)

    def commit(self, sha: str) -> Commit:
        return self.off_main.get(sha) or self.main.commit(sha)

    def changes(self, sha: str) -> list[dict]:
        files = self._files.get(sha)
        return changes_of(sha, files, self._paths) if files else self.main.changes(sha)

    def raw(self, sha: str) -> bytes:
        return raw_of(self.commit(sha))

    def commits(self) -> list[str]:
        return self.main.shas

    def page(self, walk: Walk, start: str | None, size: int) -> Page:
        if walk.tip in self.off_main or walk.exclude in self.off_main:
            return super().page(walk, start, size)
        return self.main.page(walk, start, size)

    def tips(self, refs: Refs) -> set[str]:
        """None is singled out, since every commit is visible."""
        return set()

    def reaches(self, refs: Refs, sha: str) -> bool:
        return self.node(sha) is not None

    def _add_line(self, line: int, place: int) -> None:
        tip, is_milestone = self.on_main[place], line % _MILESTONE_EVERY == 0
        tags = _MILESTONE_TAGS if is_milestone else _CANARY_TAGS[line % len(_CANARY_TAGS)]
        for number in range(tags):
            for _ in range(_PICKS * is_milestone):
                place = min(place + 7, len(self.on_main) - 1)
                original = self.main.commit(self.on_main[place])
                message = f"{original.message}(cherry picked from commit {self.on_main[place]})\n"
                tip = self._add(tip, original.author, message, FILES)
            version = f"{line // _MILESTONE_EVERY}.0.{line}.{number}"
            tip = self._add(tip, None, f"Incrementing VERSION to {version}\n", 1)
            self._tags[f"refs/tags/{version}"] = Ref(tip)

    def _add(self, parent: str, author: Person | None, message: str, files: int) -> str:
        seconds = self.node(parent).time + _SECONDS_APART
        committer = Person("Release Bot", "release-bot@example.org", seconds, 0)
        tree = hashlib.sha1(f"{parent} {message}".encode()).hexdigest()
        commit = Commit(tree, [parent], author or committer, committer, message)
        sha = id_of(commit)
        self.off_main[sha], self._files[sha] = commit, files
        return sha

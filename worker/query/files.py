"""A repository's files: what a path is, a file's history, and who wrote commits."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from worker.db.connection import Transaction, as_array

# Paths are shared by all repositories. OFFSET 0 starts from the path, and not from the history.
_IS_HELD = """
SELECT true FROM ingest.paths p, LATERAL (
    SELECT FROM ingest.file_changes f
    WHERE f.path_id = p.id AND ingest.holds(%(id)s, f.commit_id) OFFSET 0) f
WHERE p.path {} LIMIT 1
"""
_IS_FILE, _IS_FOLDER = _IS_HELD.format("= %(path)s"), _IS_HELD.format("^@ (%(path)s || '/')")

_HISTORY = """
SELECT f.sha, f.change, f.path, f.old_path, f.lines_added, f.lines_deleted
FROM git.file_history(%(url)s, %(path)s, %(revision)s) WITH ORDINALITY f ORDER BY ordinality
"""

# OFFSET 0 prevents a hash join that would read every commit.
_AUTHORS = """
SELECT given.sha, coalesce(p.name, ''), coalesce(p.email, '')
FROM unnest(%(shas)s::text[]) WITH ORDINALITY given (sha), LATERAL (
    SELECT name, email FROM git.commit_people
    WHERE sha = given.sha AND repository = %(url)s AND role = 'author' AND NOT is_bot OFFSET 0) p
ORDER BY given.ordinality
"""


@dataclass(frozen=True)
class Version:
    sha: str
    change: str
    path: str
    old_path: str | None
    lines_added: int | None
    lines_deleted: int | None


@dataclass(frozen=True)
class Author:
    name: str
    email: str
    has_namesake: bool  # under another address, which only a mailmap can join with this one


def from_the_top(typed: str) -> str:
    """As `./net/` or `//net` may be typed. The top folder itself is empty."""
    return posixpath.normpath(f"/{typed.lstrip('/')}")[1:]


def kind_of(tx: Transaction, repository_id: int, path: str) -> Literal["file", "folder"] | None:
    """In any stored commit of the repository. What has been both counts as a folder."""
    if tx.value(_IS_FOLDER, id=repository_id, path=path):
        return "folder"
    return "file" if tx.value(_IS_FILE, id=repository_id, path=path) else None


def history(tx: Transaction, url: str, path: str, revision: str) -> list[Version]:
    """As `git log --follow`."""
    return [Version(*row) for row in tx.rows(_HISTORY, url=url, path=path, revision=revision)]


def surviving(changes: Iterable[Sequence[str]]) -> dict[str, set[str]]:
    """The commits of each file that is still there, under its last name.

    Takes each change's commit, kind, path and former path, oldest first. A branch that is merged
    late may change a file that has since moved or gone, which does not bring the old path back.
    """
    present: dict[str, set[str]] = {}
    deleted: dict[str, set[str]] = {}
    moved: dict[str, str] = {}

    for sha, of_commit in groupby(changes, lambda change: change[0]):
        arriving, leaving = {}, {}  # kept aside, since one commit may swap two names
        for _, kind, path, former in of_commit:
            current = former if kind == "rename" else path
            while current in moved:
                current = moved[current]
            if kind == "rename":
                arriving[path], leaving[current] = present.pop(current, set()), path
            elif kind in ("add", "copy"):
                arriving[path] = set()
            elif kind == "delete" and current == path:
                deleted[path] = present.pop(path, set())
            elif kind == "modify" and current not in deleted:
                present.setdefault(current, set()).add(sha)
        moved |= leaving
        for path, commits in arriving.items():
            moved.pop(path, None)
            present[path] = {sha, *commits, *present.get(path, ()), *deleted.pop(path, ())}
    return present


def authors(tx: Transaction, url: str, newest_first: Iterable[str]) -> dict[str, Author]:
    """By commit, after the mailmaps and without bots. An address has its newest spelling."""
    rows = tx.rows(_AUTHORS, url=url, shas=as_array(newest_first))
    spelled = {(email or name).lower(): (name, email) for _, name, email in reversed(rows)}
    names = Counter(name.lower() for name, _ in spelled.values())
    people = {key: Author(*both, names[both[0].lower()] > 1) for key, both in spelled.items()}
    return {sha: people[(email or name).lower()] for sha, name, email in rows}

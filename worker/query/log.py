"""The commits of a range, with what is reverted and what is the net change."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

from psycopg.errors import NoDataFound

from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.query import dependencies
from worker.query.dependencies import Dependency, Span
from worker.targets import RangeTarget, parse_target
from worker.targets.pasted import unwrap
from worker.text import command_line

_ENDS = """
SELECT (SELECT url FROM ingest.repositories WHERE id = here), ends.old, ends.new
FROM ingest.repository_id(%(repository)s) here, ingest.range_ends(here, %(old)s, %(new)s) ends
"""

# Times are text, since Python's own type ends with the year 9999.
# OFFSET 0 keeps a probe for each commit and path, where a join would read them all.
_ENTRIES = """
SELECT l.repository, l.sha, l.dependency, l.rolled_by, l.removed, l.reverted_by, l.net, l.problem,
       c.subject, c.author_name, c.author_email, to_json(c.committed_at) #>> '{}',
       ARRAY(SELECT git.bug_key(b.bug) FROM ingest.commit_bugs b WHERE b.commit_id = c.id
             GROUP BY 1 ORDER BY min(b.position)),
       (SELECT mode() WITHIN GROUP (ORDER BY coalesce(
                   substring(f.path, '^[^/]+/(?:[^/]+/)?'), '') COLLATE "C")
        FROM (SELECT (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id)
              FROM ingest.file_changes f WHERE f.commit_id = c.id OFFSET 0) f)
FROM ingest.repository_id(%(repository)s) here
CROSS JOIN ingest.log(here, %(old)s, %(new)s, %(deps)s, %(paths)s::text[], %(skip)s, %(limit)s)
    WITH ORDINALITY l
LEFT JOIN LATERAL (SELECT * FROM ingest.commits c WHERE c.sha = l.sha OFFSET 0) c ON true
ORDER BY l.ordinality
"""
_IS_STORED = """
SELECT (ingest.between(here, %(old)s, %(new)s)).ids IS NOT NULL
FROM ingest.repository_id(%(repository)s) here
"""


@dataclass(frozen=True)
class LogEntry:
    """A row of git.log, with its commit's subject, author, time, bugs and main directory."""

    repository: str | None
    sha: str | None
    dependency: str | None
    rolled_by: str | None
    removed: bool | None
    reverted_by: str | None
    net: bool | None
    problem: str | None
    subject: str | None
    author_name: str | None
    author_email: str | None
    committed_at: str | None
    bugs: list[str]
    directory: str | None


@dataclass(frozen=True)
class Question:
    """With `paths`, only what touches those files or folders."""

    repository: str
    old: str
    new: str
    paths: Sequence[str] = ()
    deps: bool = False


@dataclass(frozen=True)
class Ends:
    """A range's repository by its URL, and its two ends by their IDs."""

    repository: str
    old: str
    new: str


@dataclass(frozen=True)
class Log:
    """The commits of a range, newest first."""

    repository: str
    old: str
    new: str
    old_sha: str
    new_sha: str
    paths: list[str]
    net: bool
    entries: list[LogEntry]
    dependencies: list[Dependency] = field(default_factory=list)

    def net_change(self) -> Self:
        """Without what was reverted or had already shipped, where that is known."""
        return replace(self, net=True, entries=[e for e in self.entries if e.net is not False])

    def lacks_net(self) -> bool:
        """Whether the net change was asked for, and NEW..OLD is not stored to tell it."""
        return self.net and any(entry.sha and entry.net is None for entry in self.entries)

    def require_net(self) -> None:
        if self.lacks_net():
            raise NotStoredError(
                f"The net change depends on {self.new}..{self.old}, which is not stored whole. "
                f"Crawl the repository: {command_line('ingest', self.repository)}"
            )


def read(tx: Transaction, question: Question, skip: int = 0, limit: int | None = None) -> Log:
    found = span(tx, question)
    return Log(
        repository=found.repository,
        old=question.old,
        new=question.new,
        old_sha=found.old,
        new_sha=found.new,
        paths=list(found.paths or ()),
        net=False,
        entries=entries(tx, found, skip, limit, deps=question.deps),
        dependencies=dependencies.moved(tx, found) if question.deps else [],
    )


def entries(
    tx: Transaction, found: Span, skip: int = 0, limit: int | None = None, *, deps: bool
) -> list[LogEntry]:
    rows = tx.rows(_ENTRIES, **vars(found), deps=deps, skip=skip, limit=limit)
    return [LogEntry(*row) for row in rows]


def span(tx: Transaction, question: Question) -> Span:
    found = ends(tx, question.repository, question.old, question.new)
    return Span(found.repository, found.old, found.new, _cleaned(question.paths) or None)


def ends(tx: Transaction, repository: str, old: str, new: str) -> Ends:
    return Ends(*tx.rows(_ENDS, repository=repository, old=old, new=new)[0])


def is_stored(tx: Transaction, ends: Ends) -> bool:
    return bool(tx.value(_IS_STORED, **vars(ends)))


def parse_range(text: str, repository: str | None = None) -> tuple[RangeTarget, str]:
    """A range's URL, or `A..B` in the repository at that URL; and the path that plainly follows."""
    match parse_target(text, repo=repository, allow_files=False):
        case [RangeTarget() as target]:
            tail = unquote(re.split("[?#]", unwrap(text))[0]).partition("..")[2]
            return target, "/".join(re.split("/+", tail)[target.new.count("/") + 1 :]).strip("/")
    raise UsageError("That is not a range. Give REPO/+log/OLD..NEW, or OLD..NEW with --repo.")


def locate(tx: Transaction, target: RangeTarget, path: str) -> tuple[RangeTarget, str] | None:
    """Parts `v2/lib` into the longest revision that is stored, and a path. None if none is."""
    parts = target.new.split("/")
    for length in range(len(parts), 0, -1):
        new = "/".join(parts[:length])
        try:
            with tx.driver.transaction():
                ends(tx, target.repository, target.old, new)
        except NoDataFound:
            continue
        rest = "/".join([*parts[length:], path]).strip("/")
        return RangeTarget(target.repository, target.old, new), rest
    return None


def _cleaned(paths: Sequence[str]) -> list[str]:
    """As `./net/` or `//net` may be typed. The top folder filters nothing."""
    cleaned = [posixpath.normpath(path.strip("/") or ".") for path in paths]
    return [] if "." in cleaned else cleaned

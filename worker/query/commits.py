"""Commits with their files, as the feed and the questions give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from worker.db.connection import Transaction, as_array
from worker.records import Change


def _person(role: str, time: str) -> str:
    # Times are text, since Python's own type ends with the year 9999.
    return f"""CASE WHEN {role}_name IS NOT NULL THEN json_build_object(
        'name', {role}_name, 'email', {role}_email, 'time', {time}, 'utc_offset', {role}_utc_offset,
        'local_time', ({time} AT TIME ZONE 'UTC'
                       + make_interval(mins => coalesce({role}_utc_offset, 0)))::text) END"""


# OFFSET 0 keeps a probe for each ID, where a join might read all commits.
_COMMITS = f"""
SELECT to_json(commit)::text FROM unnest(%(shas)s::text[]) WITH ORDINALITY asked (sha), LATERAL (
    SELECT sha, tree, parents, subject, message, files_known, times_exact,
           files_known OR cardinality(parents) > 1 AND patch IS NOT DISTINCT FROM 'stored'
               AS changes_known,
           {_person("author", "authored_at")} AS author,
           {_person("committer", "committed_at")} AS committer,
           ARRAY(SELECT to_json(f) FROM (
               SELECT position, change, path, old_path, old_id, new_id, old_mode, new_mode,
                      lines_added, lines_deleted
               FROM git.file_changes WHERE sha = c.sha
               UNION ALL
               SELECT position, change, path, old_path, NULL, NULL, NULL, NULL,
                      lines_added, lines_deleted
               FROM git.merge_changes WHERE sha = c.sha AND cardinality(c.parents) > 1) f
               ORDER BY f.position) AS files,
           ARRAY(SELECT json_build_object('bug', bug, 'fixes', fixes) FROM ingest.commit_bugs
                 WHERE commit_id = c.id ORDER BY position) AS bugs,
           ARRAY(SELECT json_build_object('ref', ref, 'number', number) FROM ingest.commit_positions
                 WHERE commit_id = c.id ORDER BY position) AS positions,
           ARRAY(SELECT (SELECT url FROM ingest.repositories WHERE id = m.repository_id)
                 FROM ingest.repository_commits m WHERE m.commit_id = c.id
                 ORDER BY 1) AS repositories
    FROM ingest.commits c WHERE c.sha = asked.sha OFFSET 0) commit
ORDER BY asked.ordinality
"""


@dataclass(frozen=True)
class Person:
    """An author or committer. `time` is in UTC, and `utc_offset` in minutes east of it."""

    name: str
    email: str
    time: str | None
    utc_offset: int | None
    local_time: str | None

    def shown_time(self) -> str | None:
        """As the person's clock had it, with the offset where that is known."""
        if self.local_time is None or self.utc_offset is None:
            return self.local_time and f"{self.local_time} UTC"
        hours, minutes = divmod(abs(self.utc_offset), 60)
        return f"{self.local_time} {'-' if self.utc_offset < 0 else '+'}{hours:02}{minutes:02}"


@dataclass(frozen=True)
class File:
    """A changed file, as in git.file_changes. A merge's have no IDs or modes."""

    change: Change
    path: str
    old_path: str | None
    old_id: str | None
    new_id: str | None
    old_mode: str | None
    new_mode: str | None
    lines_added: int | None
    lines_deleted: int | None


@dataclass(frozen=True)
class Bug:
    """A bug as the message spells it, and whether the commit says that it fixes it."""

    bug: str
    fixes: bool


@dataclass(frozen=True)
class Position:
    """A commit position, from Cr-Commit-Position."""

    ref: str
    number: int


@dataclass(frozen=True)
class Pin:
    """A dependency's `revision` as written, and its commit or why that is not known.

    If `failed`, the path is that of a file of pins which could not be read.
    """

    path: str
    url: str | None
    revision: str | None
    sha: str | None
    source: str
    problem: str | None
    failed: bool


@dataclass(frozen=True)
class Commit:
    """A commit with its files, and the repositories that hold it."""

    sha: str
    tree: str
    parents: list[str]
    author: Person | None
    committer: Person | None
    subject: str
    message: str
    files_known: bool
    changes_known: bool  # `files` is whole, as it is for a merge once its patch has been fetched
    times_exact: bool
    files: list[File]
    bugs: list[Bug]
    positions: list[Position]
    repositories: list[str]
    as_of: str | None = None  # when the host last confirmed the ref that it was asked by
    pins: list[Pin] | None = None  # if they were asked for
    notice: str | None = None  # no pins were found, or some files that may hold them are not read


_DECODER = msgspec.json.Decoder(Commit)


def read_many(tx: Transaction, shas: Sequence[str]) -> list[Commit]:
    """Those of these full IDs that are stored, in the order given."""
    texts = tx.column(_COMMITS, shas=as_array(shas))
    # msgspec leaves a dataclass's defaults unset, and then out of its JSON.
    return [replace(_DECODER.decode(text)) for text in texts]

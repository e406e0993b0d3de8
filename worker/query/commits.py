"""Commits with all that is known of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from psycopg.errors import NoDataFound, TooManyRows

from worker import versions
from worker.db import repositories
from worker.db.connection import Transaction, as_array
from worker.errors import AmbiguousError
from worker.query import stories
from worker.query.stories import Story
from worker.records import Change, LinkKind

_RESOLVE = "SELECT sha FROM git.commits WHERE sha = (SELECT ingest.resolve(%(id)s, %(revision)s))"
_STORED_BY = "SELECT progress -> 'stored' FROM ingest.jobs WHERE id = %(id)s"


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

_LINKS = """
SELECT link.*, (SELECT subject FROM git.commits c WHERE c.sha = link.sha) FROM (
    SELECT false AS incoming, kind, target_sha AS sha FROM git.commit_links WHERE sha = %(sha)s
    UNION ALL
    SELECT true, kind, sha FROM git.commit_links WHERE target_sha = %(sha)s) link
ORDER BY incoming, kind, sha
"""

_REFS = "SELECT names, missing FROM ingest.containing(ingest.repository_id(%(url)s), %(sha)s)"

_HOLDERS = """
SELECT repository FROM git.repository_commits WHERE sha = %(sha)s ORDER BY repository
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
    times_exact: bool
    files: list[File]
    bugs: list[Bug]
    positions: list[Position]
    repositories: list[str]


@dataclass(frozen=True)
class Link:
    """A link by full ID from a commit's message, or `incoming` from another's."""

    incoming: bool
    kind: LinkKind
    sha: str
    subject: str | None


@dataclass(frozen=True)
class Place:
    """A commit in one repository. More refs may contain it if a commit is `missing`."""

    repository: str
    refs: list[str]
    missing: str | None
    stories: list[Story]


@dataclass(frozen=True)
class Details(Commit):
    """A commit with its links, and its refs and stories in each repository."""

    links: list[Link]
    places: list[Place]


_DECODER = msgspec.json.Decoder(Commit)


def find(tx: Transaction, url: str | None, revision: str) -> str | None:
    """The stored commit that a revision names, in that repository or else in any."""
    id_ = repositories.find(tx, url) if url else None
    if url and id_ is None:
        return None
    try:
        with tx.driver.transaction():
            sha: str | None = tx.value(_RESOLVE, id=id_, revision=revision)
    except NoDataFound:
        return None
    except TooManyRows as error:
        advice = "Give one of those" if url else "Give one of those, or add --repo URL"
        raise AmbiguousError(f"The {error.diag.message_primary}. {advice}.") from None
    return sha


def holders(tx: Transaction, sha: str) -> list[str]:
    return tx.column(_HOLDERS, sha=sha)


def stored_by(tx: Transaction, job_id: int) -> list[str]:
    """The commits that the job of one commit, or of one document, has itself brought."""
    return tx.value(_STORED_BY, id=job_id) or []


def read_many(tx: Transaction, shas: Sequence[str]) -> list[Commit]:
    """Those of these full IDs that are stored, in the order given."""
    return [_DECODER.decode(text) for text in tx.column(_COMMITS, shas=as_array(shas))]


def read(tx: Transaction, url: str | None, sha: str) -> Details:
    """A stored commit, with its places in that repository, or else in each that holds it."""
    (commit,) = read_many(tx, [sha])
    links = [Link(*row) for row in tx.rows(_LINKS, sha=sha)]
    places = [_place(tx, held, sha) for held in commit.repositories if url in (None, held)]
    return Details(**vars(commit), links=links, places=places)


def _place(tx: Transaction, url: str, sha: str) -> Place:
    ((refs, missing),) = tx.rows(_REFS, url=url, sha=sha)
    return Place(url, sorted(refs, key=versions.order), missing, stories.stories(tx, url, sha))

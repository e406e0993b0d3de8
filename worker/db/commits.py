"""Upserts commits. A fuller record completes a row; a poorer one never degrades it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from psycopg.errors import SerializationFailure, UniqueViolation

from worker.db import commit_rows, messages, patches, paths
from worker.db.connection import SPLIT_SHAS, Database, Transaction, as_array, as_json, id_array
from worker.db.feed import News
from worker.records import Commit, Person

_PEOPLE = """
    authored_at bigint, author_utc_offset smallint,
    committed_at bigint, committer_utc_offset smallint, times_exact bool
"""


def _time(seconds: str) -> str:
    # to_timestamp() takes a double, which is not exact for the years that odd commits have.
    return f"timestamptz 'epoch' + ({seconds} || ' seconds')::interval"


# A row ID for each commit that is not stored.
_NUMBER = f"""
SELECT sha, nextval('ingest.commits_id_seq') FROM unnest({SPLIT_SHAS}) new (sha)
WHERE (SELECT true FROM ingest.commits c WHERE c.sha = new.sha) IS NULL
"""

# For rows this narrow and few, a COPY spends more on its buffers than they save.
_INSERT_MERGE_PARENTS = f"""
INSERT INTO ingest.merge_parents (commit_id, position, parent)
SELECT unnest(%(ids)s::bigint[]), unnest(%(positions)s::int[]), unnest({SPLIT_SHAS})
"""

# How much is known of the times: 0 a guess, 1 the instants, 2 their offsets too.
_EXISTING = """
SELECT sha, id, ingest.has_files(c),
       times_exact::int + (times_exact AND coalesce(committer_utc_offset, author_utc_offset)
                                           IS NOT NULL)::int,
       patch IS NOT DISTINCT FROM 'stored'
FROM ingest.commits c WHERE sha = ANY (%(shas)s::text[])
"""
_LOCK = _EXISTING + "ORDER BY sha FOR NO KEY UPDATE"

_SET_TIMES = f"""
UPDATE ingest.commits c SET
    authored_at = {_time("new.authored_at")}, author_utc_offset = new.author_utc_offset,
    committed_at = {_time("new.committed_at")}, committer_utc_offset = new.committer_utc_offset,
    times_exact = new.times_exact
FROM json_to_recordset(%(commits)s) AS new (id bigint, {_PEOPLE}) WHERE c.id = new.id
"""

_SET_FILES_KNOWN = "UPDATE ingest.commits SET files_known = true WHERE id = ANY (%(ids)s)"

_DELETE_FILES = "DELETE FROM ingest.file_changes WHERE commit_id = ANY (%(ids)s::bigint[])"

_LINK_NEW = """
INSERT INTO ingest.repository_commits (commit_id, repository_id)
SELECT unnest(%(commits)s::bigint[]), unnest(%(repositories)s::int[])
"""
_LINK = _LINK_NEW + "ON CONFLICT DO NOTHING RETURNING commit_id, repository_id"

# As a foreign key would, but only for commits that another repository has brought.
_PIN = """
SELECT count(*) FROM (SELECT FROM ingest.commits WHERE id = ANY (%(ids)s::bigint[]) FOR KEY SHARE) c
"""
_REMOVED = "a commit was removed just as it was adopted"

_NOBODY = Person("", "", None, None)
_FILES_AT_ONCE = 20_000  # bounds the memory that a huge commit's paths take
_FILES_WORTH_A_COMMIT = 500


def add_paths_ahead(database: Database, commits: Sequence[Commit]) -> None:
    """Commits them by themselves. Inside `upsert`'s transaction they would be hidden for so long
    that the writers of neighbouring pages would add them too."""
    files = [file for commit in commits for file in commit.files or ()]
    if _FILES_WORTH_A_COMMIT <= len(files) <= _FILES_AT_ONCE:
        with database.statements() as tx:
            paths.identify(tx, {file.path for file in files})


def upsert(tx: Transaction, commits: Sequence[Commit], news: News) -> dict[str, int]:
    """Returns every commit's row ID. Call it once in a transaction, so that locks stay sorted."""
    # A log comes newest first. With IDs in history's order, neighbours share pages of every table.
    first = {commit.sha: commit for commit in reversed(commits)}
    new = _insert(tx, first) if first else {}
    ids = {commit.sha: id_ for id_, commit in new.items()}
    if new:
        _insert_merge_parents(tx, new)
        _copy_files(tx, new)
        patches.record_counted(tx, new, are_new=True)
        messages.copy(tx, {id_: commit.parsed for id_, commit in new.items()})
    news.commits.update(new)
    if again := [c for c in commits if c.sha not in ids or c is not first[c.sha]]:
        ids |= _complete(tx, again, news)
    if len(ids) < len(first):
        raise SerializationFailure(_REMOVED)
    return ids


def link(tx: Transaction, pairs: set[tuple[int, int]], news: News) -> None:
    """Records (commit, repository) pairs. Call it once in a transaction, after `upsert`."""
    own = {pair for pair in pairs if pair[0] in news.commits}  # no other writer sees these yet
    if own:
        tx.run(_LINK_NEW, **_as_columns(own))
        news.pairs.update(own)
    if others := pairs - own:
        news.pairs.update(tx.rows(_LINK, **_as_columns(others)))
    pin(tx, {id_ for id_, _ in news.pairs} - news.commits)


def pin(tx: Transaction, ids: set[int]) -> None:
    """Keeps a removal from taking these commits. If one came first, the transaction fails as after
    a deadlock, and its next attempt finds them gone."""
    if ids and tx.value(_PIN, ids=id_array(ids)) < len(ids):
        raise SerializationFailure(_REMOVED)


def _as_columns(pairs: set[tuple[int, int]]) -> dict[str, str]:
    commits, repositories = zip(*sorted(pairs), strict=True)
    return {"commits": id_array(commits), "repositories": id_array(repositories)}


def _insert(tx: Transaction, commits: Mapping[str, Commit]) -> dict[int, Commit]:
    """Returns those that were not stored, by row ID. IDs rise in the order given."""
    shas = ",".join(commits)
    while new := {id_: commits[sha] for sha, id_ in tx.rows(_NUMBER, shas=shas)}:
        try:
            with tx.driver.transaction():  # a savepoint
                commit_rows.copy_commits(tx, new)
            break
        except UniqueViolation as error:  # another writer has just stored some
            if error.diag.constraint_name != "commits_sha_key":
                raise
    return new


def _insert_merge_parents(tx: Transaction, commits: Mapping[int, Commit]) -> None:
    rows = [
        (id_, *pair) for id_, commit in commits.items() for pair in enumerate(commit.parents[1:], 1)
    ]
    if rows:
        ids, positions, shas = zip(*rows, strict=True)
        tx.run(
            _INSERT_MERGE_PARENTS,
            ids=id_array(ids),
            positions=id_array(positions),
            shas=",".join(shas),
        )


def _complete(tx: Transaction, commits: Sequence[Commit], news: News) -> dict[str, int]:
    rows = tx.rows(_EXISTING, shas=as_array({commit.sha for commit in commits}))
    ids = {sha: id_ for sha, id_, *_ in rows}
    if fuller := {commit.sha for some in _improvements(commits, rows) for commit in some.values()}:
        # Look again under the lock, since another writer may have completed them meanwhile.
        files, times, counts = _improvements(commits, tx.rows(_LOCK, shas=as_array(fuller)))
        tx.run(_SET_TIMES, commits=as_json([_times(c) | {"id": id_} for id_, c in times.items()]))
        tx.run(_SET_FILES_KNOWN, ids=list(files))
        if counts:  # Git counts the lines of the renames that it finds, which may not be JGit's
            tx.run(_DELETE_FILES, ids=id_array(counts))
            patches.record_counted(tx, counts, are_new=False)
        _copy_files(tx, files | counts)
        messages.index_reverts(tx, {id_: commit.parsed for id_, commit in files.items()})
        news.changed.update(
            files, times, (id_ for id_, c in counts.items() if c.files or c.merge_changes)
        )
    return ids


def _improvements(
    commits: Sequence[Commit], rows: list[tuple[str, int, bool, int, bool]]
) -> tuple[dict[int, Commit], dict[int, Commit], dict[int, Commit]]:
    """By row ID, the records with files, better times, and line counts that their rows lack."""
    stored = {sha: rest for sha, *rest in rows}
    files, times, counts = {}, {}, {}
    for commit in sorted(commits, key=_precision):
        if commit.sha in stored:
            id_, has_files, precision, is_counted = stored[commit.sha]
            if commit.files is not None and not has_files:
                files[id_] = commit
            if _precision(commit) > precision:
                times[id_] = commit
            if commit.counted and not is_counted:
                counts[id_] = commit
    return files, times, counts


def _precision(commit: Commit) -> int:
    offsets = (person.offset for person in (commit.author, commit.committer) if person)
    return 1 + any(offset is not None for offset in offsets) if commit.times_exact else 0


def _times(commit: Commit) -> dict[str, Any]:
    author, committer = commit.author or _NOBODY, commit.committer or _NOBODY
    return {
        "authored_at": author.time,
        "author_utc_offset": author.offset,
        "committed_at": committer.time,
        "committer_utc_offset": committer.offset,
        "times_exact": commit.times_exact,
    }


def _copy_files(tx: Transaction, commits: Mapping[int, Commit]) -> None:
    for runs in _in_chunks(commits):
        names = {file.path for _, _, files in runs for file in files}
        commit_rows.copy_files(tx, runs, paths.identify(tx, names))


def _in_chunks(commits: Mapping[int, Commit]) -> Iterator[list[commit_rows.FileRun]]:
    runs: list[commit_rows.FileRun] = []
    size = 0
    for id_, commit in commits.items():
        files = commit.files or []
        for start in range(0, len(files), _FILES_AT_ONCE):
            run = files[start : start + _FILES_AT_ONCE]
            if size + len(run) > _FILES_AT_ONCE:
                yield runs
                runs, size = [], 0
            runs.append((id_, start, run))
            size += len(run)
    if runs:
        yield runs

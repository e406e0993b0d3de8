"""Ingested ranges: their two names and their members, for `git.commits_between`."""

from collections.abc import Collection

from worker.db.connection import Transaction, as_array
from worker.ledger.job import Job

_FORGET = "DELETE FROM ingest.ranges WHERE job_id = %(job)s"

_BEGIN = """
INSERT INTO ingest.ranges (job_id, repository_id, old_name, new_name, old_sha, new_sha)
VALUES (%(job)s, %(repository)s, %(old_name)s, %(new_name)s, %(old)s, %(new)s)
"""

_ADD = """
INSERT INTO ingest.range_commits SELECT %(job)s, unnest(%(shas)s::text[])
ON CONFLICT DO NOTHING RETURNING sha
"""

_REMOVE = "DELETE FROM ingest.range_commits WHERE job_id = %(job)s AND sha = ANY (%(shas)s::text[])"

_MEMBERS = """
SELECT sha FROM ingest.range_commits WHERE job_id = %(job)s AND sha = ANY (%(shas)s::text[])
"""

_END = """
WITH ended AS (UPDATE ingest.ranges SET listed = true WHERE job_id = %(job)s RETURNING *)
DELETE FROM ingest.ranges r USING ended e
WHERE r.repository_id = e.repository_id AND r.job_id < e.job_id AND r.listed
  AND (r.old_name, r.new_name) = (e.old_name, e.new_name)
  AND (r.old_sha, r.new_sha) = (e.old_sha, e.new_sha)
"""

_OLD_SIDE = 20_000

# Git's own walk, one commit at a time: fetch the missing parent of the newest commit on either
# side, until the new side has none. Gives that parent, or else the members.
_BY_GRAPH = f"""
WITH old AS (SELECT * FROM ingest.reach(%(old)s, '{{}}', {_OLD_SIDE})),
     new AS (SELECT * FROM ingest.reach(%(new)s, ARRAY(SELECT sha FROM old), NULL))
SELECT (SELECT sha FROM (TABLE new UNION ALL TABLE old) side
        WHERE NOT stored AND EXISTS (SELECT FROM new WHERE NOT stored)
        ORDER BY (SELECT max(c.committed_at) FROM ingest.commit_parents p, ingest.commits c
                  WHERE p.parent = side.sha AND c.id = p.commit_id) DESC, sha LIMIT 1),
       ARRAY(SELECT sha FROM new)
"""


def begin(tx: Transaction, job: Job, old: str, new: str) -> None:
    old_name, new_name = names(job)
    tx.run(_FORGET, job=job.id)
    tx.run(
        _BEGIN,
        job=job.id,
        repository=job.repository_id,
        old_name=old_name,
        new_name=new_name,
        old=old,
        new=new,
    )


def names(job: Job) -> tuple[str, str]:
    old, _, new = job.revision.partition("..")
    return old, new


def add(tx: Transaction, job: Job, shas: Collection[str]) -> list[str]:
    """Returns those that were not members yet."""
    return tx.column(_ADD, job=job.id, shas=as_array(shas))


def remove(tx: Transaction, job: Job, shas: Collection[str]) -> None:
    tx.run(_REMOVE, job=job.id, shas=as_array(shas))


def among(tx: Transaction, job: Job, shas: Collection[str]) -> set[str]:
    return set(tx.column(_MEMBERS, job=job.id, shas=as_array(shas)))


def by_graph(tx: Transaction, old: str, new: str) -> tuple[str | None, list[str]]:
    """The next commit to fetch, or else None and the members."""
    ((missing, members),) = tx.rows(_BY_GRAPH, old=old, new=new)
    return missing, members


def end(tx: Transaction, job: Job) -> None:
    tx.run(_END, job=job.id)

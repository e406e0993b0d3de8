"""How each repository is read, and which machine has its clone."""

from collections.abc import Collection
from uuid import UUID

from worker.db.connection import Transaction, id_array
from worker.records import Via
from worker.targets import pages

_VIA = "SELECT via, via_forced FROM ingest.repositories WHERE id = %(id)s"
# One that is read by Git from the start has shown no sign of Gitiles.
_FORCE = """
UPDATE ingest.repositories r SET via = %(via)s, via_forced = true,
    has_gitiles = %(via)s = 'gitiles' OR has_gitiles AND (via IS NOT NULL OR EXISTS (
        SELECT FROM ingest.repository_commits WHERE repository_id = r.id))
WHERE id = ANY (%(ids)s::int[]) AND (via IS DISTINCT FROM %(via)s OR NOT via_forced)
"""
# It waits for no rename: the next job will learn the same.
_LEARN = """
UPDATE ingest.repositories SET via = %(via)s, has_gitiles = coalesce(%(gitiles)s, has_gitiles)
WHERE id = (SELECT id FROM ingest.repositories WHERE url = %(url)s AND NOT via_forced
            FOR NO KEY UPDATE SKIP LOCKED)
"""

_OTHER_FETCHERS = """
ingest.processes WHERE machine <> %(machine)s AND 'fetch' = ANY (roles) AND expires_at > now()
"""
_CACHED_ON = "SELECT cached_on = %(machine)s FROM ingest.repositories WHERE id = %(id)s"
# A command's workers fetch only for that command, so no other job may be left to them.
_TAKE = f"""
UPDATE ingest.repositories r SET cached_on = %(machine)s WHERE id = %(id)s AND NOT EXISTS (
    SELECT FROM {_OTHER_FETCHERS} AND machine = r.cached_on
      AND (submission IS NULL OR submission = %(submission)s))
"""
_ELSEWHERE = f"""
SELECT r.id, other.submission
FROM (SELECT DISTINCT machine, submission FROM {_OTHER_FETCHERS}) other
JOIN ingest.repositories r ON r.cached_on = other.machine AND r.via = 'git'
WHERE (SELECT true FROM ingest.jobs WHERE repository_id = r.id AND ingest.is_open(state)
         AND state || stage = 'queuedfetch' LIMIT 1)
"""
_NO_GITILES = "SELECT url FROM ingest.repositories WHERE url = ANY (%(urls)s) AND NOT has_gitiles"
_GONE = """
SELECT url FROM ingest.removed_repositories gone WHERE url = ANY (%(urls)s)
  AND NOT EXISTS (SELECT FROM ingest.repositories WHERE url = gone.url)
"""


def choice(tx: Transaction, repository_id: int) -> tuple[Via | None, bool]:
    """Its source, and whether someone has forced that."""
    return next(iter(tx.rows(_VIA, id=repository_id)), (None, False))


def is_by_git(tx: Transaction, repository_id: int) -> bool:
    return choice(tx, repository_id)[0] == "git"


def without_gitiles(tx: Transaction, urls: Collection[str]) -> list[str]:
    """Those on whose hosts none has answered, for `targets.pages.link`."""
    return sorted(tx.column(_NO_GITILES, urls=list(urls)))


def commit_page(tx: Transaction, url: str, sha: str) -> str | None:
    page = pages.link(url, "commit", sha, no_gitiles=without_gitiles(tx, [url]))
    return page.url if page else None


def force(tx: Transaction, repository_ids: Collection[int], via: str | None) -> None:
    if via and repository_ids:
        tx.run(_FORCE, ids=id_array(repository_ids), via=via)


def learn(tx: Transaction, url: str, via: str | None, has_gitiles: bool | None) -> None:
    tx.run(_LEARN, url=url, via=via, gitiles=has_gitiles)


def take_clone(tx: Transaction, repository_id: int, machine: str, submission: UUID | None) -> bool:
    """False if a job of this command, or of none, is to be left to the machine that has it."""
    here = {"id": repository_id, "machine": machine}
    if not repository_id or tx.value(_CACHED_ON, **here):
        return True
    return tx.run(_TAKE, **here, submission=submission) > 0


def cloned_elsewhere(tx: Transaction, machine: str) -> list[tuple[int, UUID | None]]:
    """The repositories with work to fetch, each with the command that the other machine serves."""
    return tx.rows(_ELSEWHERE, machine=machine)


def gone(tx: Transaction, urls: Collection[str]) -> list[str]:
    """Those that have been removed or renamed."""
    return tx.column(_GONE, urls=list(urls))

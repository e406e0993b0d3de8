"""Whether a host that prints no offsets prints UTC, at as few requests as will show it."""

from typing import Any

from worker import formats
from worker.db.connection import as_json
from worker.errors import NotFoundError
from worker.formats import documents
from worker.formats.answers import Body
from worker.formats.times import utc_witnesses
from worker.jobs import revisions
from worker.jobs.kind import Fetched, Fetching
from worker.ledger.job import Job
from worker.records import Commit

_HERE = "repository_id = %(repository)s"
_WITNESSES = f"""
SELECT sha, seconds, checked_at < now() - interval '1 day' FROM ingest.zone_witnesses
WHERE {_HERE} ORDER BY month
"""
_REMEMBER = """
INSERT INTO ingest.zone_witnesses (repository_id, month, sha, seconds)
SELECT %(repository)s, key::int, value ->> 0, (value ->> 1)::bigint FROM json_each(%(witnesses)s)
ORDER BY 2 ON CONFLICT DO NOTHING
"""
_RENEW = f"UPDATE ingest.zone_witnesses SET checked_at = now() WHERE {_HERE}"
_FORGET = f"DELETE FROM ingest.zone_witnesses WHERE {_HERE}"


class FetchedLog(Fetched):
    is_utc: bool = False  # by the repository's verdict, so with no raw commits to show it


def with_evidence(job: Job[Any], fetching: Fetching, page: Body) -> FetchedLog:
    """A log page with whatever makes its times exact."""
    if revisions.shows_offsets(page):
        return FetchedLog(page)
    if _is_known_utc(job, fetching):
        return FetchedLog(page, is_utc=True)
    commits = documents.people(page.read())
    raws = [fetching.remote.raw_commit(sha) for sha in formats.zone_probes(commits)]
    witnesses = utc_witnesses(commits, [formats.raw_commit(raw.read()) for raw in raws])
    with fetching.database.statements() as tx:
        query = _FORGET if witnesses is None else _REMEMBER
        tx.run(query, repository=job.repository_id, witnesses=as_json(witnesses))
    return FetchedLog(page, raws)


def read(fetched: FetchedLog) -> list[Commit]:
    assert fetched.main is not None
    commits = formats.commits(fetched.main.read()).commits
    for commit in commits:
        commit.times_exact |= fetched.is_utc
    raws = [formats.raw_commit(raw.read()) for raw in fetched.raws]
    return formats.settle_zone(commits, raws) if raws else commits


def _is_known_utc(job: Job[Any], fetching: Fetching) -> bool:
    with fetching.database.statements() as tx:
        witnesses = tx.rows(_WITNESSES, repository=job.repository_id)
    if len(witnesses) < 2:
        return False
    if not any(stale for *_, stale in witnesses):
        return True
    still = all(_shows(fetching, sha, seconds) for sha, seconds, _ in witnesses)
    with fetching.database.statements() as tx:
        tx.run(_RENEW if still else _FORGET, repository=job.repository_id)
    return still


def _shows(fetching: Fetching, sha: str, seconds: int) -> bool:
    try:
        commits = formats.commits(fetching.remote.log(sha, 1).read()).commits
    except NotFoundError:
        return False
    people = [person for c in commits for person in (c.author, c.committer) if person]
    return any((person.time, person.offset) == (seconds, None) for person in people)

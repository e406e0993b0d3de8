"""Asking for crawls, and letting one at a time run in each repository."""

from collections.abc import Collection, Mapping

from worker.db import crawl_states, patches, repositories
from worker.db.connection import Transaction, as_json
from worker.jobs.crawl import refs
from worker.jobs.crawl.listings import Coverage, are_plain
from worker.jobs.crawl.state import Crawl
from worker.jobs.kind import add_targets
from worker.ledger import changes
from worker.ledger.job import LIVE, OPEN, NewJob, Options, Priority
from worker.targets import host_of

_BURST_HINTS = 4  # Gerrit announces one merge up to three times
_VAIN_HINTS = 8
_MOST_PUSHED = 4  # refs to ask for by name, at a request each
_QUIET = "interval '0.5 seconds'"
_OWN_HINTS = "coalesce((progress ->> 'hints')::int, 0)"
# A flood is waited out for longer than a trickle.
_HOLD_ENDS = f"created_at + make_interval(secs => least(4 + {_OWN_HINTS} / 10.0, 30))"

# A crawl that has yet to ask for the refs will see all that a new one would.
_UNSTARTED = f"""
FROM ingest.jobs
WHERE {OPEN} AND repository_id = %(repository)s AND kind = 'crawl' AND revision = %(revision)s
  AND {LIVE} AND state <> 'running' AND stage = 'fetch' AND size = 0
  AND NOT progress ?| '{{step,looks}}' AND outcome IS NULL AND options = %(options)s::jsonb
"""
_PUSHED = "coalesce(progress -> 'pushed', '[]')"
_OF_ALL_REFS = f"SELECT id {_UNSTARTED} AND {_PUSHED} = '[]' LIMIT 1"
# Locked, so that no worker starts it before it has been given the new names.
_OF_PUSHED_REFS = f"""
SELECT id, {_PUSHED} {_UNSTARTED} AND {_PUSHED} <> '[]' LIMIT 1 FOR UPDATE SKIP LOCKED
"""

_COMMITS = "SELECT commits FROM ingest.repository_tallies WHERE repository_id = %(repository)s"

# A plan that was cached while the ledger was small must not scan it once it is large.
_LOCK_HINTS = """
SELECT pg_advisory_xact_lock(2, %(repository)s), set_config('enable_seqscan', 'off', true)
"""

_HINTS = """
SELECT coalesce(sum((progress ->> 'hints')::int), 0) FROM ingest.jobs
WHERE repository_id = %(repository)s AND kind = 'crawl'
"""

# Events come faster than crawls end, or they keep starting crawls that find nothing new.
_IN_BURST = f"""(
    ({_HINTS} AND {OPEN} AND {LIVE}) + %(events)s > {_BURST_HINTS}
    OR ({_HINTS} AND state = 'done' AND finished_at > now() - interval '1 second'
                 AND NOT progress ? 'walked') > {_VAIN_HINTS})
"""

# In a burst, the crawl holds back until the events pause, so that one crawl serves them all.
_HOLD = f"""
SELECT {_OWN_HINTS} + %(events)s, CASE WHEN attempts = 0 AND {_HOLD_ENDS} > now() AND {_IN_BURST}
                                       THEN least(now() + {_QUIET}, {_HOLD_ENDS}) END
FROM ingest.jobs WHERE id = %(id)s AND state IN ('queued', 'waiting', 'delayed')
FOR UPDATE SKIP LOCKED
"""
_UNMOVED = """
SELECT key::int FROM jsonb_each(%(tips)s) listed WHERE listed.value = (
    SELECT coalesce(jsonb_object_agg(f.name, f.sha), '{}') FROM ingest.refs f
    WHERE f.repository_id = listed.key::int AND f.name = ANY (%(names)s))
"""
_BUSY = f"SELECT {OPEN} FROM ingest.jobs WHERE id = %(job)s"


def request(tx: Transaction, crawl: NewJob) -> int:
    """Its job ID. One that no command waits for joins a like crawl that has not started."""
    joined: int | None = None if crawl.submission else tx.value(_OF_ALL_REFS, **_likeness(crawl))
    return joined or _add(tx, crawl)


def hint(tx: Transaction, url: str, options: Options, pushed: Collection[str], events: int) -> int:
    """As `request`, for the refs that so many events have named."""
    crawl = NewJob(
        kind="crawl",
        repository_id=repositories.ensure(tx, [url])[url],
        host=host_of(url),
        priority=Priority.URGENT,
        options=options,
    )
    tx.run(_LOCK_HINTS, repository=crawl.repository_id)
    id_: int | None = tx.value(_OF_ALL_REFS, **_likeness(crawl))
    names: list[str] = []
    if id_ is None:
        id_, names = next(iter(tx.rows(_OF_PUSHED_REFS, **_likeness(crawl))), (None, []))
        names = sorted({*names, *pushed})
        names = names if len(names) <= _MOST_PUSHED and are_plain(names) else []
        id_ = id_ or _add(tx, crawl)
    for hints, until in tx.rows(_HOLD, id=id_, repository=crawl.repository_id, events=events):
        changes.reschedule(tx, id_, Priority.URGENT, until, {"hints": hints, "pushed": names})
    return id_


def _likeness(crawl: NewJob) -> dict[str, object]:
    options = as_json(crawl.options)
    return {"repository": crawl.repository_id, "revision": crawl.revision, "options": options}


def _add(tx: Transaction, crawl: NewJob) -> int:
    crawl.commits = commits_held(tx, crawl.repository_id)
    return add_targets(tx, [crawl])[0]


def count_as_crawled(
    tx: Transaction, tips: Mapping[int, Mapping[str, str]], options: Options
) -> set[int]:
    """Those of these repositories in which a crawl would find nothing, by what an index shows."""
    names = Coverage(options.refs).names()
    if options.patches and (due := patches.repositories_with_due_patches(tx)):
        tips = {id_: refs for id_, refs in tips.items() if id_ not in due}
    if not (tips and names):
        return set()
    unmoved = tx.column(_UNMOVED, tips=as_json(tips), names=names)
    return crawl_states.mark_still_crawled(tx, unmoved, options, list(options.refs))


def commits_held(tx: Transaction, repository_id: int) -> int:
    return tx.value(_COMMITS, repository=repository_id) or 0


def take_turn(tx: Transaction, job: Crawl) -> int | None:
    """None if the repository is now this crawl's, else the crawl to wait for."""
    holder = crawl_states.lock(tx, job.repository_id)
    if holder not in (None, job.id) and tx.value(_BUSY, job=holder):
        return holder
    builds_on = job.options if job.progress.pushed else None
    options = job.options if refs.coverage(job) else None
    if not crawl_states.take_turn(tx, job.repository_id, job.id, options, builds_on):
        job.progress.pushed = []
    return None

"""Saving jobs, and what their ends mean for old failures."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

from worker.db.connection import Transaction
from worker.jobs.kind import KINDS, typed
from worker.ledger import changes, failures, staging
from worker.ledger.job import Job


def save(
    tx: Transaction,
    jobs: Sequence[Job[Any]],
    bodies: Mapping[int, bytes] = {},
    stored: Mapping[int, Collection[str]] = {},
) -> None:
    """`stored` has the commits that this transaction has written, by repository."""
    changes.save(tx, jobs)
    staging.update(tx, jobs, bodies)
    ended = [job for job in jobs if job.has_ended]
    unlisted = [j.id for j in ended if j.state == "failed" and not KINDS[j.kind].lists_failures]
    failures.end(tx, unlisted, "replaced")
    revisions = defaultdict(set, {repository: set(shas) for repository, shas in stored.items()})
    for job in ended:
        revisions[job.repository_id].add(job.revision)
    kinds = {name: kind.one_commit for name, kind in KINDS.items()}
    near = {id_ for here in revisions for id_ in failures.near(tx, here, revisions[here], kinds)}
    review_failures(tx, near - {job.id for job in jobs}, ended)


def review_failures(tx: Transaction, ids: Collection[int], ended: Sequence[Job[Any]] = ()) -> None:
    """A failure goes when its target is reached, or when a later job's failure takes its place."""
    # Locks only those that go: a job that ends meanwhile skips a locked one, and never looks again.
    going = [job.id for job in typed(failures.read(tx, ids)) if _outcome(tx, job, ended)]
    locked = typed(failures.lock(tx, going, wait=False))
    outcomes = {job.id: _outcome(tx, job, ended) for job in locked}
    for state in get_args(failures.Outcome):
        failures.end(tx, [id_ for id_ in outcomes if outcomes[id_] == state], state)


def _outcome(
    tx: Transaction, failure: Job[Any], ended: Sequence[Job[Any]]
) -> failures.Outcome | None:
    kind, place = KINDS[failure.kind], (failure.kind, failure.repository_id)
    later = [j for j in ended if (j.kind, j.repository_id) == place and kind.covers(j, failure)]
    if any(job.error is None for job in later) or kind.is_mended(tx, failure):
        return "done"
    return "replaced" if later else None

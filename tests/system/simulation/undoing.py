"""What an operator undoes: cancel, remove and rename, beside the work and cut short by crashes."""

from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

from tests.support.gitiles import GitRepository
from tests.system.simulation.actions import action, pick_repository
from tests.system.simulation.world import Crash
from worker.control import remove as removing
from worker.control.cancel import cancel as cancel_work
from worker.control.rename import rename as rename_repository
from worker.db.repositories import BEING_REMOVED
from worker.errors import NotStoredError, UsageError
from worker.ledger.cancelling import Work

_MOST_REPOSITORIES = 5
_ROOTS = (
    "SELECT DISTINCT coalesce(root_id, id) FROM ingest.jobs WHERE finished_at IS NULL ORDER BY 1"
)
_RETIRED = "SELECT url FROM ingest.repositories WHERE strpos(url, %s) > 0 ORDER BY id"
_JOBS_OF_RETIRED = """
SELECT j.id FROM ingest.jobs j JOIN ingest.repositories r ON r.id = j.repository_id
WHERE strpos(url, %s) > 0
"""


def among_others(run):
    """A database on which others go on between any two transactions, and which may crash."""
    world = run.world

    def transaction():
        excuse_what_was_undone(run)
        if (luck := world.chance.random()) < 0.01:
            world.faults["crash"] += 1
            raise Crash
        if luck < 0.15:
            run.step()
        return world.database.transaction()

    return SimpleNamespace(transaction=transaction)


def excuse_what_was_undone(run):
    """A target may be done before its patches are cancelled, or its repository is removed."""
    run.checks.owed_patches.clear()
    for job in run.world.column(_JOBS_OF_RETIRED, BEING_REMOVED):
        run.checks.promises.pop(job, None)


@action(1)
def cancel(run):
    world, chance = run.world, run.world.chance
    roots = world.column(_ROOTS)
    stored = world.column("SELECT id FROM ingest.repositories ORDER BY id")
    if roots and stored:
        world.faults["cancel"] += 1
        work = chance.choice(
            [Work.of_roots([chance.choice(roots)]), Work.of_repository(chance.choice(stored))]
        )
        with suppress(Crash):
            cancel_work(among_others(run), work, "by the simulation.")
        excuse_what_was_undone(run)


@action(0.4)
def remove(run):
    run.world.faults["remove"] += 1
    url, _ = pick_repository(run.world)
    # In batches of one size, which the clock would otherwise choose.
    with mock.patch.multiple(removing, _FIRST_BATCH=10, _LARGEST_BATCH=10), suppress(Crash):
        removing.remove(among_others(run), url)
    excuse_what_was_undone(run)


def finish_removals(run):
    for url in run.world.column(_RETIRED, BEING_REMOVED):
        excuse_what_was_undone(run)
        removing.remove(run.world.database, url.partition(BEING_REMOVED)[0])


def host_of(world, url):
    return world.public if url.startswith(f"{world.public.url}/") else world.private


def serve_again(world, host, pusher) -> str:
    url = host.add(f"moved{len(world.trace)}", GitRepository(pusher.repo))
    world.pushers[url] = pusher
    return url


@action(0.5)
def mirror(run):
    """One repository under a second name, for a rename to make the two one."""
    world = run.world
    url, pusher = pick_repository(world)
    if len(world.pushers) < _MOST_REPOSITORIES:
        serve_again(world, host_of(world, url), pusher)


@action(0.8)
def rename(run):
    """Never to the private host, for which a waiting command has no credentials."""
    world = run.world
    old, pusher = pick_repository(world)
    host = host_of(world, old)
    twins = [
        url
        for url, other in world.pushers.items()
        if other is pusher and url != old and host_of(world, url) in (host, world.public)
    ]
    there = world.chance.choice([host, host, host, world.public])
    new = twins[0] if twins else serve_again(world, there, pusher)
    try:
        merged = rename_repository(world.database, old, new, merge=True)
        world.faults["merge" if merged else "rename"] += 1
    except NotStoredError:
        pass
    except UsageError as refusal:
        assert twins and "no commit in common" in str(refusal)
        return
    del world.pushers[old]
    host.remove(old.rpartition("/")[2])
    for promise in run.checks.promises.values():
        promise.url = new if promise.url == old else promise.url

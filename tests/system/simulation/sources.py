"""Git's own protocol: repositories that change their source, and clones that are lost."""

import shutil

from tests.system.simulation.actions import action, ask, pick_repository
from worker.ledger.job import Options


@action(1.2)
def change_of_source(run):
    """In the middle of whatever else is under way there."""
    url, _ = pick_repository(run.world)
    via = run.world.chance.choice(["git", "git", "git", "gitiles"])
    ask(run, url, [url], Options(patches=run.world.chance.random() < 0.3, via=via))


@action(0.3)
def logs_refused_or_allowed(run):
    run.world.public.refuse_log ^= True


@action(0.7)
def lost_clones(run):
    """All of one machine's, or only their packs."""
    world = run.world
    clones = world.chance.choice(world.homes) / "clones"
    world.faults["lost clones"] += clones.exists()
    for folder in list(clones.glob(world.chance.choice(["*", "*/objects"]))):
        shutil.rmtree(folder)

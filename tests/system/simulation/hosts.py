"""Hosts that behave badly for a while, and not in one answer only."""

from tests.support.gitiles.behaviours import Quota, TimeLimit
from tests.support.gitiles.faults import Reset, Status
from tests.system.simulation.actions import action


def for_a_while(run, name: str, host, behaviour):
    """It counts as a fault only if the host was asked meanwhile."""
    asked = []
    run.world.behaviours[host] = lambda request: asked.append(request) or behaviour(request)
    for _ in range(run.world.chance.randint(3, 12)):
        run.step()
    run.world.behaviours.pop(host, None)
    run.world.faults[name] += bool(asked)


def some_host(world):
    return world.chance.choice([world.public, world.public, world.private])


@action(0.7)
def time_limit(run):
    fault = run.world.chance.choice([Status(502), Status(503), Status(504), Reset()])
    for_a_while(run, "time limit", some_host(run.world), TimeLimit(3, 25, fault))


@action(0.5)
def quota(run):
    for_a_while(run, "quota", some_host(run.world), Quota(2, refusals=2))


@action(0.4)
def everything_refused(run):
    status = Status(run.world.chance.choice([401, 403, 404]))
    for_a_while(run, "refusal", some_host(run.world), lambda _: status)


@action(0.7)
def lagging_replica(run):
    """It answers every other request, from the refs as they were before the last push."""
    world = run.world
    url, pusher = world.chance.choice(list(world.pushers.items()))
    source = world.sources[pusher]
    source.replicate()
    pusher.act()

    def alternate(_):
        source.replica_answers = not source.replica_answers

    host = world.public if url.startswith(world.public.origin + "/") else world.private
    for_a_while(run, "lag", host, alternate)
    source.replica_answers = False

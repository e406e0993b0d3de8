"""What a seed can choose. An action takes the run; one that does harm counts it as a fault."""

import uuid
from datetime import timedelta

from tests.support.gitiles import GitRepository, documents, faults
from tests.support.histories import START
from tests.system.simulation.checks import Promise
from tests.system.simulation.world import UNIT, Crash, Worker
from worker.control import failures, watches
from worker.control.submit import submit
from worker.jobs.crawl import requests
from worker.ledger.job import Options
from worker.query import submissions
from worker.targets import parse_target

ACTIONS = {}  # with their weights
_NAMES = "--format=%(refname)"
HOST_FAULTS = [
    *map(faults.Status, (400, 403, 404, 409, 429, 500, 502, 503)),
    *(faults.Html(), faults.CutOff(), faults.Truncated(), faults.Reset()),
    faults.HideRef("refs/heads/a"),
]


def action(weight):
    def register(function):
        ACTIONS[function] = weight
        return function

    return register


def some_work(world):
    """A worker and a stage that has work. With none, time passes instead."""
    awake = [worker for worker in world.workers if not worker.frozen]
    if (stages := world.ready_stages()) and awake:
        return world.chance.choice(awake), world.chance.choice(stages)
    world.jump(2)
    world.tick()
    return None, None


# The system at work


@action(22)
def work(run):
    worker, stage = some_work(run.world)
    if worker and not worker.run(stage) and stage == "fetch":
        run.world.jump(1)  # past the host's pause


@action(5)
def tick(run):
    run.world.tick()
    for worker in list(run.world.workers):
        if worker.submission and not worker.frozen:
            with run.world.database.statements() as tx:
                if not submissions.is_open(tx, worker.submission):
                    submissions.outcome(tx, worker.submission)
                    run.world.dismiss(worker)


# Faults


@action(8)
def crash(run):
    world = run.world
    worker, stage = some_work(world)

    def die():
        worker.dead = True
        raise Crash

    if worker:
        with world.at_transaction(worker, world.chance.randint(2, 5), die):
            worker.run(stage)
    if worker and worker.dead:
        world.faults["crash"] += 1
        world.dismiss(worker)
        world.workers += [] if worker.submission else [Worker(world)]


@action(8)
def freeze(run):
    """Others go on between two of its transactions, perhaps for longer than its lease."""
    world = run.world
    worker, stage = some_work(world)

    def let_others_on():
        world.faults["freeze"] += 1
        worker.frozen = True
        if world.chance.random() < 0.5:
            world.expire(worker)
            world.tick()
        for _ in range(world.chance.randint(1, 4)):
            run.step()
        worker.frozen = False

    if worker:
        with world.at_transaction(worker, world.chance.randint(2, 5), let_others_on):
            worker.run(stage)
        renew(worker)


def renew(worker):
    """As its thread would, which also tries again when its session has been ended."""
    worker.lease.database.close()
    worker.lease._renew()


@action(14)
def host_fault(run):
    """A bad answer, or a push, at one of the requests of a step."""
    world, chance = run.world, run.world.chance
    fault, skips = (
        chance.choice([*HOST_FAULTS, None, None]),
        iter(range(chance.choice([0, 0, 1, 2]))),
    )

    def before(request):
        if next(skips, None) is not None or (fault and not fault.suits(request)):
            return None
        world.next_fault = None
        world.faults["bad answer" if fault else "push"] += 1
        return fault or chance.choice(list(world.pushers.values())).act()

    worker, _ = some_work(world)
    if worker:
        world.next_fault = before
        worker.run("fetch")
        world.next_fault = None


@action(4)
def push(run):
    run.world.faults["push"] += 1
    run.world.chance.choice(list(run.world.pushers.values())).act()


@action(4)
def jump_of_the_clock(run):
    run.world.faults["clock"] += 1
    run.world.jump(run.world.chance.choice([1, 4, 30, 100, 400]))
    run.world.tick()


@action(0.5)
def poison(run):
    """Postgres will refuse one commit, every time, and takes the one that it refused before."""
    run.world.faults["poison"] += 1
    _, pusher = pick_repository(run.world)
    run.world.rows("DELETE FROM public.poison")
    run.world.rows("INSERT INTO public.poison VALUES (%s)", run.world.chance.choice(pusher.made))


# Users


def pick_repository(world, *, public=False):
    pushers = world.pushers.items()
    return world.chance.choice(
        [p for p in pushers if not public or p[0].startswith(world.public.url)]
    )


def pick_options(chance) -> Options:
    return Options(
        refs=chance.choice([(), (), (), ("main",), ("refs/heads/main",), ("a", "v*")]),
        since=chance.choice([None, None, None, START + chance.randrange(3000)]),
        patches=chance.random() < 0.1,
    )


def ask(run, url, texts, options, shas=(), submission=None):
    """`shas` has, for each text, what it must bring."""
    targets = [target for text in texts for target in parse_target(text, repo=url)]
    with run.world.database.transaction() as tx:
        ids = submit(tx, targets, options, submission)
    for id_, wanted in zip(ids, shas or [()] * len(ids), strict=True):
        run.checks.promises[id_] = Promise(url, set(wanted), options.patches)


def ask_for_something(run, submission=None):
    world, chance = run.world, run.world.chance
    url, pusher = pick_repository(world, public=submission is not None)
    patches = Options(patches=chance.random() < 0.4)
    match chance.choice(["crawl", "crawl", "commits", "range", "file"]):
        case "crawl":
            ask(run, url, [url], pick_options(chance), submission=submission)
        case "commits":
            shas = chance.sample(pusher.made, min(chance.choice([1, 2, 12]), len(pusher.made)))
            texts = [sha[: chance.choice([40, 40, 10])] for sha in shas]
            ask(run, url, texts, patches, [[sha] for sha in shas], submission)
        case "range":
            span = "..".join(chance.choices(pusher.made, k=2))
            members = pusher.repo.git("rev-list", span).split()
            ask(run, url, [span], patches, [members], submission)
        case "file":
            sha, path = chance.choice(pusher.made), world.cluster.home / f"{len(world.trace)}.json"
            document = documents.commit_document(
                GitRepository(pusher.repo), sha, None, with_files=True
            )
            path.write_bytes(chance.choice([documents.json_answer(document).body, b"\xff\xff\xff"]))
            ask(run, url, [str(path)], patches, [[sha]], submission)


@action(4)
def enqueue(run):
    ask_for_something(run)


@action(1)
def command(run):
    """`ingest`, with a worker of its own."""
    submission = uuid.UUID(int=run.world.chance.getrandbits(128))
    ask_for_something(run, submission)
    run.world.workers.append(Worker(run.world, submission))


def some_failures(world) -> list[int]:
    failed = world.column("SELECT id FROM ingest.jobs WHERE state = 'failed' ORDER BY id")
    return [id_ for id_ in failed if world.chance.random() < 0.5]


@action(1.5)
def retry(run):
    with run.world.database.transaction() as tx:
        failures.retry(tx, some_failures(run.world), None)


@action(0.7)
def forget(run):
    with run.world.database.transaction() as tx:
        failures.forget(tx, some_failures(run.world))


@action(0.7)
def watch(run):
    world, chance = run.world, run.world.chance
    all_repos = chance.random() < 0.3
    url = world.public.url if all_repos else pick_repository(world)[0]
    with world.database.transaction() as tx:
        if not watches.remove(tx, url):
            every = timedelta(seconds=60 * UNIT)
            watches.add(tx, url, pick_options(chance), all_repos=all_repos, schedule=every)


@action(3)
def event(run):
    """For refs that may or may not have moved, after a crawl that it can build on or not."""
    world, chance = run.world, run.world.chance
    url, pusher = pick_repository(world)
    names = ["refs/heads/main", "refs/heads/a", *pusher.repo.git("for-each-ref", _NAMES).split()]
    pushed = chance.sample(names, chance.choice([1, 1, 2]))
    with world.database.transaction() as tx:
        id_ = requests.hint(tx, url, Options(), pushed, events=1)
    run.checks.promises[id_] = Promise(url, set(), False)

"""One seed: steps with faults, then none until all work has ended."""

import logging
from contextlib import ExitStack

import structlog

from tests.system.simulation import (
    actions,
    dependencies,
    hosts,  # noqa: F401
    mailmaps,
    questions,
    sources,  # noqa: F401
    undoing,
)
from tests.system.simulation.checks import Checks
from tests.system.simulation.world import World
from worker.control import failures
from worker.ledger.job import Options

_JOBS = "SELECT count(*), max(id), sum(attempts), count(finished_at) FROM ingest.jobs"
_OPEN = "SELECT id, kind, stage, state, error FROM ingest.jobs WHERE finished_at IS NULL"
_INCOMPLETE = """
SELECT sha FROM git.repository_commits JOIN ingest.commits c USING (sha)
WHERE repository = %s AND NOT ingest.is_whole(c) ORDER BY 1
"""
_MOST_ROUNDS = 3000  # of a whole system's work, once faults have stopped


class Run:
    def __init__(self, world: World):
        self.world, self.checks = world, Checks(world)
        self.superproject = None  # made when it is first asked for

    def step(self):
        self.checks.follow_promises()  # in another step, a job may have ended, and be pruned now
        (chosen,) = self.world.chance.choices(list(actions.ACTIONS), list(actions.ACTIONS.values()))
        self.world.trace.append(f"{chosen.__name__} {self.world.rows(_JOBS)[0]}")
        chosen(self)
        self.checks.after_step()

    def drain(self):
        world = self.world
        for _ in range(_MOST_ROUNDS):
            self.checks.after_step()
            if not world.is_busy():
                return
            stages = world.ready_stages()  # another machine may have the clone
            if not sum(any(worker.run(stage) for worker in world.workers) for stage in stages):
                world.jump(300)
                world.tick()
        raise AssertionError(f"stuck: {world.rows(_OPEN)}")

    def finish(self):
        world = self.world
        undoing.finish_removals(self)
        world.rows("DELETE FROM ingest.watches")
        for worker in [worker for worker in world.workers if worker.submission]:
            world.dismiss(worker)
        self.drain()
        world.rows("DELETE FROM public.poison")
        with world.database.transaction() as tx:
            failures.retry(tx, world.column("SELECT id FROM ingest.jobs"), None)
        self.drain()
        self.checks.when_idle()
        for url in world.pushers:
            actions.ask(self, url, [url], Options())
        self.drain()
        for url, pusher in world.pushers.items():  # as `verify` would advise
            if incomplete := world.column(_INCOMPLETE, url):
                for number, sha in enumerate(incomplete):
                    pusher.repo.branch(f"refs/keep/{number}", sha)
                actions.ask(self, url, incomplete, Options())
        self.drain()
        self.checks.against_git()
        mailmaps.check_against_git(world)
        dependencies.check_against_git(self)
        self.checks.after_every_repository_is_crawled()
        questions.check_against_git(self)


def simulate(postgres, seed: int, steps: int) -> World:
    with postgres.cluster() as cluster, ExitStack() as stack:
        stack.callback(structlog.configure, **structlog.get_config())
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
        run = Run(World(cluster, seed, stack))
        try:
            while len(run.world.trace) < steps:
                run.step()
            run.finish()
        except Exception as error:
            error.add_note(
                f"Seed {seed}, after step {len(run.world.trace)}: {run.world.trace[-5:]}"
            )
            error.add_note(
                f"Replay: python -m tests.system.simulation --seed {seed} --steps {steps}"
            )
            raise
        return run.world

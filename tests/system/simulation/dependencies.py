"""Dependencies in the simulation: ranges, crawls and searches of a superproject, and a check."""

from tests.jobs.dependencies.test_random_superprojects import CHANGES, ROWS
from tests.support.superprojects import SOURCES, Project, expected_changes, expected_rows
from tests.system.simulation.actions import action, ask
from tests.system.simulation.questions import fetch_for
from worker.ledger.job import Options
from worker.questions import carried, commit, log


class Superproject:
    """A roll, a roll in a merge and a rollback, with one dependency nested in the other."""

    def __init__(self, world):
        source = world.chance.choice(SOURCES)
        self.top, middle, self.leaf = (
            Project(world.public, world.cluster.home, name) for name in ("top", "middle", "leaf")
        )
        # With the server's port in a URL, a seed would not replay.
        written = {"source": source, "url": "../middle", "recursed": source == "DEPS"}
        pins = [
            middle.at(middle.commit({"leaf": self.leaf.at(sha)}), **written)
            for sha in self.leaf.commits(4)
        ]
        self.old = self.top.commit({"middle": pins[0]})
        side = self.top.commit(parents=[self.old], branch="side")
        rolled = self.top.commit({"middle": pins[1]})
        self.top.commit({"middle": pins[3]}, parents=[rolled, side])
        self.new = self.top.commit({"middle": pins[2]})

    def ask(self, run, *, crawl: bool):
        target = self.top.url if crawl else self.top.span(self.old, self.new)
        ask(run, self.top.url, [target], Options(deps=True))


@action(0.7)
def open_rolls(run):
    world = run.world
    run.superproject = made = run.superproject or Superproject(world)
    if world.chance.random() < 0.5:
        fix = world.chance.choice(list(made.leaf.parents))
        asked = (
            carried.Question(made.top.url, fix, quick=world.chance.random() < 0.3),
            commit.Question(made.top.url, "main", deps=True),
            log.Question(made.top.url, made.old, "main", deps=True),
        )
        return fetch_for(world, world.chance.choice(asked), in_a_shell=True)
    return made.ask(run, crawl=world.chance.random() < 0.4)


def check_against_git(run):
    """Faults have stopped, so asking once more must mend whatever they left."""
    if made := run.superproject:
        top, world = made.top, run.world
        made.ask(run, crawl=False)
        run.drain()
        rows = world.rows(ROWS, top.url, made.old, made.new)
        assert sorted(rows) == sorted(expected_rows(top, made.old, made.new).elements())
        changes = [row for row in world.rows(CHANGES, top.url) if row[0] != made.old]
        assert sorted(changes) == sorted(expected_changes(top, top.between(made.old, made.new)))
        made.ask(run, crawl=True)  # which takes up what a cancelled crawl awaited
        run.drain()
        complete = "SELECT name, sha FROM git.refs WHERE repository = %s AND history_complete"
        assert ("refs/heads/main", made.new) in world.rows(complete, top.url)

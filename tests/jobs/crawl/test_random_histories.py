"""Whatever happens to a history, between crawls or during one, the database agrees with Git."""

import os
import random
import threading

import pytest

from tests.support import oracle
from tests.support.gitiles import GitRepository
from tests.support.histories import START, git_facts

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "8")))


class Pusher:
    def __init__(self, repo, chance: random.Random):
        self.repo, self.chance = repo, chance
        self.made: list[str] = []
        self.refs: set[str] = set()
        self.lock = threading.Lock()

    def act(self):
        with self.lock:
            actions = [self.extend] * 4 + [self.merge] * 2 + [self.force, self.tag, self.delete]
            self.chance.choice([*actions, self.root] if self.made else [self.root])()

    def extend(self):
        branch = self.branch()
        # Now and then more than one listing's worth, so that a walk has to go on.
        for _ in range(self.chance.choice([1, 1, 1, 2, 2, 3, 3, 5, 8, 12, 130])):
            self.commit(branch, [self.repo.tip(branch) or self.chance.choice(self.made)])

    def merge(self):
        branch, others = self.branch(), self.chance.choices(self.made, k=self.chance.randint(1, 3))
        self.commit(branch, [self.repo.tip(branch) or others[0], *others])

    def root(self):
        self.commit(self.branch(), [])

    def force(self):
        self.refs.add(branch := self.branch())
        self.repo.branch(branch, self.chance.choice(self.made))

    def tag(self):
        name, message = f"v{self.chance.randrange(5)}", self.chance.choice([None, "Release"])
        self.repo.tag(name, self.chance.choice(self.made), message)
        self.refs.add(f"refs/tags/{name}")

    def delete(self):
        if self.refs:
            self.refs.remove(name := self.chance.choice(sorted(self.refs)))
            self.repo.delete(name)

    def branch(self):
        return self.chance.choice(["main", "main", "a", "b", "c/d"])

    def commit(self, branch, parents):
        skewed = START + self.chance.randint(-9000, 9000) if self.chance.random() < 0.25 else None
        files = {
            f"d{self.chance.randrange(2)}/f{self.chance.randrange(4)}": self.chance.choice(
                [None, "one\n", "two\n", f"{len(self.made)}\n"]
            )
            for _ in range(self.chance.randrange(4))
        }
        self.made.append(self.repo.commit(None, files, parents=parents, branch=branch, time=skewed))
        self.refs.add(branch)


def assert_what_is_stored_is_true(pipeline, url, repo):
    stored = oracle.stored_facts(pipeline, url)
    if stored.commits:
        facts = git_facts(repo, "--no-walk", *stored.commits)
        assert (stored.commits, stored.changes) == (facts.commits, facts.changes)
    for sha in pipeline.column("SELECT sha FROM git.refs WHERE history_complete"):
        assert set(repo.git("rev-list", sha).split()) <= stored.commits.keys()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_database_agrees_with_git(pipeline, host, repo, seed):
    chance, url = random.Random(seed), host.add("repo", GitRepository(repo))
    pusher = Pusher(repo, random.Random(-seed))
    for _ in range(4):
        for _ in range(chance.randint(2, 12)):
            pusher.act()
        reachable = repo.git("rev-list", "--branches", "--tags").split()
        pipeline.ingest(*chance.sample(reachable, min(len(reachable), 3)), repo=url)

        pushes = iter([chance.random() < 0.4 for _ in range(30)])
        host.before = lambda request, pushes=pushes: pusher.act() if next(pushes, False) else None
        since = chance.choice([None, None, START + chance.randrange(5000)])
        pipeline.ingest(url, since=since, refs=chance.choice([(), (), ("main",), ("a", "v*")]))
        host.before = None
        assert_what_is_stored_is_true(pipeline, url, repo)

        if chance.random() < 0.7:
            pipeline.ingest(url)
            assert_what_is_stored_is_true(pipeline, url, repo)
            assert oracle.stored_facts(pipeline, url).refs == git_facts(repo).refs
            assert all(pipeline.column("SELECT history_complete FROM git.refs"))
    moves = "SELECT old_sha, new_sha, kind FROM git.ref_updates WHERE kind ~ '^f'"
    for old, new, kind in pipeline.rows(moves):
        assert (kind == "fast-forward") == (old in repo.git("rev-list", new))

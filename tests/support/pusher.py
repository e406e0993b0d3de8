"""Random pushes, force-pushes, merges, tags and deletions."""

import random
import threading

from tests.support.histories import START


class Pusher:
    def __init__(self, repo, chance: random.Random, longest=130):
        self.repo, self.chance, self.longest = repo, chance, longest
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
        for _ in range(self.chance.choice([1, 1, 1, 2, 2, 3, 3, 5, 8, 12, self.longest])):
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

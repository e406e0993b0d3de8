"""Whatever happens to a history, between crawls or during one, the database agrees with Git."""

import os
import random

import pytest

from tests.support import oracle
from tests.support.gitiles import GitRepository
from tests.support.histories import START, git_facts
from tests.support.pusher import Pusher

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "2")))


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

import random
from functools import cache

import pytest

from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import START, Repo
from tests.support.releases import releases


class Crawled:
    """A repository, and a database that holds its branches and tags."""

    def __init__(self, cluster, repo: Repo, *options):
        self.cluster, self.repo = cluster, repo
        with Gitiles() as host:
            self.url = host.add("team/project", GitRepository(repo))
            cluster.run("ingest", self.url, *options)
        repo.git("commit-graph", "write", "--reachable")  # tests ask Git hundreds of times
        self.shas = repo.git("rev-list", "--topo-order", "--branches", "--tags").split()
        # Git's own ranges go wrong under skewed clocks, but a whole history never does.
        self.history = cache(lambda sha: frozenset(repo.git("rev-list", sha).split()))


def _tangle(repo: Repo) -> Repo:
    """Criss-cross and octopus merges, two roots, branches of all lengths, and wrong clocks."""
    pick = random.Random(5)
    tips = {"main": repo.commit()}
    for number in range(1400):
        branch = pick.choice(["main", "stable", *tips])
        parents = [tips.get(branch, tips["main"])]
        if pick.random() < 0.15:
            others = sorted(set(tips) - {branch, "stable"})
            merged = pick.sample(others, min(len(others), pick.choice([1, 1, 1, 2])))
            parents += [tips[name] for name in merged]
            if merged and merged[0] != "main" and pick.random() < 0.7:
                del tips[merged[0]]
        elif pick.random() < 0.12:
            branch = f"topic-{number}"
            parents = [] if number % 100 < 5 else parents
        time = START + pick.randrange(-50_000, 150_000) if pick.random() < 0.1 else None
        tips[branch] = repo.commit(files={}, parents=parents, branch=branch, time=time)
        if number % 40 == 0:
            repo.tag(f"v{number}", tips[branch], pick.choice([None, "A release"]))
    return repo


@pytest.fixture(scope="session")
def tangle(postgres, tmp_path_factory):
    with postgres.cluster() as cluster:
        yield Crawled(cluster, _tangle(Repo(tmp_path_factory.mktemp("tangle") / "repo.git")))


def _verses(word: str, count: int = 20) -> str:
    return "".join(f"{word}, verse {n}\n" for n in range(count))


def _project(repo: Repo) -> Repo:
    """A small project in the style of Chromium. Its commits have names, in `.cases`."""
    cases, numbers = repo.cases, iter(range(1200341, 1200400))
    ana, bo = "Ana <ana@example.org>", "Bo <bo@example.org>"

    def land(case, text, files, footers="", **arguments):
        position = f"Cr-Commit-Position: refs/heads/main@{{#{next(numbers)}}}"
        return repo.commit(f"{text}\n\n{footers}{position}\n", files, case=case, **arguments)

    land("root", "Begin", {"net/sock.cc": _verses("sock"), "ui/view.cc": "view\n"}, author=ana)
    repo.tag("v1.0", land("grow", "Grow", {"net/sock.cc": _verses("sock", 22)}, author=ana), "One")
    land("move", "Rename", {"net/sock.cc": None, "net/socket.cc": _verses("sock", 22)}, author=bo)
    land("roll", "Roll zlib", {"third_party/zlib": ("160000", "a" * 40)})
    footers = "Fixed: 4242\nReviewed-by: Bo <bo@example.org>\n"
    fix = land("fix", "Fix a leak", {"net/socket.cc": _verses("sock", 23)}, footers, author=ana)
    risky = land("risky", "Speed up the view", {"ui/view.cc": "fast\n"}, "Bug: 77\n", author=bo)
    text = f'Revert "Speed up the view"\n\nThis reverts commit {risky}.'
    land("revert", text, {"ui/view.cc": "view\n"})
    text = f'Reland "Speed up the view"\n\nThis is a reland of commit {risky}'
    land("reland", text, {"ui/view.cc": "fast\n"}, author=bo)
    land("roll-again", "Roll zlib again", {"third_party/zlib": ("160000", "b" * 40)})
    side = repo.commit(
        "Document\n", {"docs/a.md": "a\nb\n"}, parents=[fix], branch=None, case="side"
    )
    repo.commit("Merge\n", {"docs/a.md": "a\nb\n"}, parents=[repo.tip(), side], case="merge")
    repo.tag("v2.0", cases["merge"])
    repo.commit(
        f"Fix a leak\n\n(cherry picked from commit {fix})\n\n"
        "Cr-Commit-Position: refs/branch-heads/1@{#1}\n",
        {"net/sock.cc": _verses("sock", 23)},
        parents=[cases["grow"]],
        branch="release-1",
        case="pick",
    )
    repo.tag("v1.1", cases["pick"], "A fix")
    return repo


@pytest.fixture(scope="session")
def project(postgres, tmp_path_factory):
    repo = _project(Repo(tmp_path_factory.mktemp("project") / "repo.git"))
    with postgres.cluster() as cluster:
        yield Crawled(cluster, repo, "--patches")


@pytest.fixture
def draft(project):
    """A transaction on the project's database, which is rolled back."""
    with project.cluster.connect() as connection, connection.transaction(force_rollback=True):
        yield connection


@pytest.fixture(scope="session")
def released(postgres, tmp_path_factory):
    repo = releases(Repo(tmp_path_factory.mktemp("released") / "repo.git"))
    with postgres.cluster() as cluster:
        yield Crawled(cluster, repo)

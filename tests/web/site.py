"""A small project with a dependency, stored and served, for every way of asking about it."""

from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.cluster import Cluster
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import GITLINK, Repo
from tests.web.client import READ_TOKEN, Server

ANA, BO = "Ana Arbor <ana@example.org>", "Bo Birch <bo@example.org>"
ROLLER = "lib-autoroll <lib-autoroll@ci.iam.gserviceaccount.com>"


@dataclass
class Site:
    """`up` runs, and the host still answers. Tests may add repositories, and change none."""

    cluster: Cluster
    server: Server
    host: Gitiles
    app: Repo
    lib: Repo
    url: str
    lib_url: str

    def __getitem__(self, case: str) -> str:
        return (self.app.cases | self.lib.cases)[case]


def _library(repo: Repo) -> Repo:
    repo.commit("Begin the library\n", {"zip.c": "1\n"}, case="lib-old")
    repo.commit("Inflate faster\n", {"zip.c": "2\n"}, case="lib-fast")
    repo.commit("Explain the window\n", {"doc/window.md": "w\n"}, case="lib-new")
    return repo


def _application(repo: Repo, lib: Repo) -> Repo:
    numbers = iter(range(1200341, 1200400))

    def land(case, text, files, footers="", author=ANA):
        position = f"Cr-Commit-Position: refs/heads/main@{{#{next(numbers)}}}"
        return repo.commit(f"{text}\n\n{footers}{position}\n", files, case=case, author=author)

    modules = '[submodule "lib"]\n\tpath = third_party/lib\n\turl = ../lib\n'
    first = {"net/socket.cc": "1\n", "ui/view.cc": "1\n", ".gitmodules": modules}
    root = land("root", "Begin", first | {"third_party/lib": (GITLINK, lib.cases["lib-old"])})
    repo.tag("v1.0", root)
    footers = f"Fixed: b/330910097\nReviewed-by: {BO}\n"
    footers += "Reviewed-on: https://review.example/c/app/+/4242\n"
    fix = land("fix", "Close the leaking socket_pool", {"net/socket.cc": "2\n"}, footers)
    risky = land("risky", "Speed up the view", {"ui/view.cc": "2\n"}, "Bug: 330910097\n", BO)
    text = f'Revert "Speed up the view"\n\nThis reverts commit {risky}.'
    land("revert", text, {"ui/view.cc": "1\n"}, author=BO)
    pin = {"third_party/lib": (GITLINK, lib.cases["lib-new"])}
    land("roll", "Roll lib", pin, author=ROLLER)
    repo.tag("v2.0", land("tidy", "Tidy the socket", {"net/socket.cc": "3\n"}))
    text = f"Close the leaking socket_pool\n\n(cherry picked from commit {fix})\n"
    pick = repo.commit(
        text, {"net/socket.cc": "2\n"}, parents=[root], branch="release-1", case="pick", author=ANA
    )
    repo.tag("v1.1", pick)
    return repo


@contextmanager
def running_site(postgres, folder):
    lib = _library(Repo(folder / "lib.git"))
    app = _application(Repo(folder / "app.git"), lib)
    with postgres.cluster() as cluster, Gitiles() as host:
        urls = host.add("team/app", GitRepository(app)), host.add("team/lib", GitRepository(lib))
        cluster.set(READ_TOKEN=READ_TOKEN, ALLOWED_HOSTS=host.origin)
        server = Server(cluster, "up")
        cluster.ingest(*urls)
        cluster.ingest(f"{urls[0]}/+log/v1.0..v2.0", deps=True)
        yield Site(cluster, server, host, app, lib, *urls)
        assert "Traceback" not in server.process.log(), server.process.log()[-5000:]

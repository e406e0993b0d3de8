"""A release's database with every kind of work stopped in mid-step, and finishing that work."""

import json
import lzma
import subprocess
from pathlib import Path

import zstandard
from msgspec import msgpack

from tests.jobs.dependencies.test_random_superprojects import ROWS
from tests.support import oracle
from tests.support.cluster import Cluster, eventually
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo
from tests.support.superprojects import Project, expected_rows
from worker.runtime.embedded import programs

# Each is run alone until it has nothing left, after a new set of targets has been queued.
_STAGES = ["fetch", "parse", "store"] * 4 + ["fetch", "parse", "fetch"]
_LEFT = "SELECT count(*) FROM ingest.jobs WHERE stage = %s AND state IN ('queued', 'running')"
_MOVE = """
UPDATE ingest.repositories SET url = replace(url, host, %(new)s), host = %(new)s;
UPDATE ingest.jobs SET target = replace(target, host, %(new)s), host = %(new)s
"""
_PARSED_INDEXES = """
SELECT id, data FROM ingest.jobs JOIN ingest.staging ON id = job_id
WHERE kind = 'index' AND stage = 'store'
"""
_MAILMAP = "Release Bot <bot@example.org>\n"
_MAILMAP_LINES = """
SELECT count(*) FROM ingest.mailmap_entries JOIN ingest.repositories r ON r.id = repository_id
WHERE url = %s
"""
_WITHOUT_PATCH = """
SELECT sha FROM git.repository_commits JOIN ingest.commits USING (sha)
WHERE repository = %s AND patch IS NULL
"""


def _serve(host: Gitiles, folder: Path) -> dict[str, Repo]:
    """The same repositories every time, by name."""
    repos = {}
    for number in range(len(_STAGES)):
        for use in ("crawl", "range", "index"):
            repo = repos[f"{use}/{number}/repo"] = Repo(folder / f"{use}{number}.git")
            root = repo.commit(f"For {use} {number}\n")
            repo.commits(3), repo.commit(parents=[root], branch="side")
            host.add(f"{use}/{number}/repo", GitRepository(repo))
    return repos


def _serve_superprojects(host: Gitiles, folder: Path) -> list[tuple[Project, str, str]]:
    """Each with a roll between two commits, and a mailmap. The first release knew neither."""
    made = []
    for number in range(len(_STAGES)):
        top, leaf = (Project(host, folder, f"{name}{number}") for name in ("top", "leaf"))
        first, _, last = leaf.commits(3)
        old = top.commit({"leaf": leaf.at(first)}, files={".mailmap": _MAILMAP})
        made.append((top, old, top.commit({"leaf": leaf.at(last)})))
    return made


def _move_to(cluster: Cluster, new: str) -> None:
    """The host has another port now, and a parsed index holds whole URLs."""
    old = cluster.value("SELECT host FROM ingest.jobs")
    for id_, data in cluster.rows(_PARSED_INDEXES):
        moved = json.dumps(msgpack.decode(zstandard.decompress(data))).replace(old, new)
        data = zstandard.compress(msgpack.encode(json.loads(moved)))
        cluster.rows("UPDATE ingest.staging SET data = %s WHERE job_id = %s", data, id_)
    cluster.rows(_MOVE % {"new": f"'{new}'"})


def record(cluster: Cluster, path: Path) -> None:
    with Gitiles() as host:
        _serve(host, cluster.home)
        superprojects = _serve_superprojects(host, cluster.home)
        scheduler = cluster.start("scheduler")
        for number, stage in enumerate(_STAGES):
            span = f"{host.url}/range/{number}/repo/+"
            crawl = f"{host.url}/crawl/{number}/repo"
            cluster.run("enqueue", crawl, f"{span}log/main~3..main", f"{span}/side", "--patches")
            cluster.run("enqueue", f"{host.url}/index/{number}/", "--all-repos")
            top, old, new = superprojects[number]
            cluster.run("enqueue", top.url, top.span(old, new), "--deps")
            worker = cluster.start("worker", "--queues", stage, "--concurrency", 1)
            eventually(lambda stage=stage: cluster.value(_LEFT, stage) == 0)
            worker.stop()
        scheduler.stop()
    command = [programs() / "pg_dump", "--no-owner", cluster.database_url]
    path.write_bytes(lzma.compress(subprocess.run(command, capture_output=True, check=True).stdout))


def finish(cluster: Cluster, path: Path) -> set[tuple[str, str]]:
    """Restores it in an empty database. Returns the kind and stage of each staged body."""
    command = [programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", cluster.database_url]
    dump = lzma.decompress(path.read_bytes())
    subprocess.run(command, input=dump, stdout=subprocess.DEVNULL, check=True)
    staged = set(
        cluster.rows("SELECT kind, stage FROM ingest.jobs JOIN ingest.staging ON id = job_id")
    )
    has_rolls = cluster.value("SELECT true FROM ingest.repositories WHERE name = 'top0'")
    with Gitiles() as host:
        repos = _serve(host, cluster.home)
        superprojects = _serve_superprojects(host, cluster.home) if has_rolls else []
        _move_to(cluster, host.origin.removeprefix("http://"))
        cluster.run("db", "migrate")
        cluster.start_pipeline()
        cluster.wait_until_idle()
    assert cluster.failures() == []
    for name, repo in repos.items():
        url = f"{host.url}/{name}"
        if name.startswith("range"):
            assert oracle.held(cluster, url) == set(repo.git("rev-list", "--all").split())
        else:
            oracle.assert_mirrors(cluster, url, repo)
        assert name.startswith("index") or cluster.column(_WITHOUT_PATCH, url) == []
    for top, old, new in superprojects:
        rows = cluster.rows(ROWS, top.url, old, new)
        assert sorted(rows) == sorted(expected_rows(top, old, new).elements())
        assert cluster.value(_MAILMAP_LINES, top.url) == 1
    return staged

"""The clones are a cache: bounded, on one machine, and of no value."""

import random
import shutil

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository, faults
from tests.support.gitiles.backend import fetches
from tests.support.histories import Repo
from worker.errors import PassingError
from worker.sources.git import program
from worker.sources.git.cache import Cache
from worker.sources.git.clone import Clone


def flip(ending):
    def damage(folder):
        for path in folder.glob(f"objects/pack/*.{ending}"):
            data = path.read_bytes()
            path.unlink()
            path.write_bytes(data[:40] + bytes(255 - byte for byte in data[40:]))

    return damage


DAMAGE = [
    shutil.rmtree,
    flip("pack"),
    flip("idx"),
    lambda folder: [(folder / n).write_bytes(b"\xff\0 [\n") for n in ("config", "server.json")],
    lambda folder: (folder / "journal").write_bytes(b"\xff\0 \n"),
]


def test_a_deleted_or_damaged_clone_loses_nothing(pipeline, repo, served):
    repo.commits(20)
    pipeline.ingest(served)
    for damage in DAMAGE:
        damage(oracle.clone_folder(pipeline, served))
        repo.commits(2)
        pipeline.ingest(served)
        assert pipeline.failures() == []
    oracle.assert_mirrors(pipeline, served, repo)


def test_the_least_used_clone_goes_and_one_too_large_fails_once(cluster, plain, tmp_path):
    urls = []
    for number, size in enumerate((300_000, 300_000, 300_000, 1_500_000)):
        repo = Repo(tmp_path / f"{number}.git")
        first = repo.commit(files={"noise": random.Random(number).randbytes(size)})
        urls.append(plain.add(str(number), GitRepository(repo)))
    cluster.set(CACHE_GB=0.0008)
    cluster.start_pipeline()
    for url in urls[:3]:
        cluster.ingest(url, patches=True)
    assert sorted(Cache(cluster.settings).urls()) == urls[1:3]

    plain.requests.clear()
    for _ in range(2):
        cluster.ingest(urls[3], patches=True)
        (cause,) = cluster.failures()
        assert "GITILES_INGEST_CACHE_GB" in cause
    assert len(fetches(plain)) == 1
    kept = Cache(cluster.settings).root.rglob("*")
    assert sum(path.stat().st_size for path in kept) < 800_000
    cluster.ingest(f"{urls[3]}/+/{first}")  # which needs no blob
    assert oracle.held(cluster, urls[3]) == {first}


def test_a_long_fetch_shows_progress_keeps_its_lease_and_stops_on_cancel(
    cluster, plain, repo, served
):
    repo.commits(3)
    plain.inject(faults.EndlessPack(), lambda request: b"want " in request.body)
    cluster.set(LEASE_SECONDS=1, STEP_SECONDS=1, REQUEST_SECONDS=1)
    command = cluster.start("ingest", served)
    received = "SELECT (progress ->> 'received')::int FROM ingest.jobs WHERE kind = 'crawl'"
    eventually(lambda: (cluster.value(received) or 0) > 28 * faults.EndlessPack.PIECE)
    assert len(fetches(plain)) == 1
    cluster.run("cancel", "--repo", served)
    assert command.wait() == 1
    eventually(lambda: fetches(plain)[0].ended)

    cluster.run("ingest", served)
    oracle.assert_mirrors(cluster, served, repo)
    assert list(oracle.clone_folder(cluster, served).glob("objects/pack/tmp*")) == []


def test_two_machines_fetch_a_repository_once_and_one_takes_over(cluster, plain, repo, served):
    repo.commits(50)
    cluster.set(PAGE_SIZE=5, LEASE_SECONDS=3)
    cluster.start("scheduler")
    machines = {}
    for name in ("one", "two"):
        cluster.set(HOME=cluster.home / name)
        machines[cluster.home / name] = cluster.start("worker", "--concurrency", 2)
    eventually(lambda: cluster.value("SELECT count(*) FROM ingest.processes") == 5)
    cluster.ingest(served)
    assert len(fetches(plain)) == 1

    (owner,) = (home for home in machines if (home / "clones").exists())
    machines.pop(owner).stop()
    repo.commits(7)
    cluster.ingest(served)
    oracle.assert_mirrors(cluster, served, repo)

    cluster.set(HOME=cluster.home / "three")
    cluster.run("repo", "remove", served, "--yes")
    eventually(lambda: not any((next(iter(machines)) / "clones").iterdir()))


@pytest.fixture
def cache(pipeline):
    return Cache(pipeline.settings)


def receive(cache, repo, sha, *had):
    lines = "".join(f"{line}\n" for line in (sha, *(f"^{one}" for one in had)))
    pack = oracle.git_bytes(repo, "pack-objects", "-q", "--revs", "--stdout", stdin=lines.encode())
    clone = Clone(cache, "http://127.0.0.1/repo", program.installed(), lambda _: None)
    try:
        with clone.receiving([sha]) as write:
            write(pack)
    finally:
        clone.close()
    return clone


def test_many_pushes_leave_few_packs(cache, repo):
    line = repo.commits(55)
    for number, sha in enumerate(line):
        clone = receive(cache, repo, sha, *line[:number][-1:])
    assert len(list(clone.folder.glob("objects/pack/*.pack"))) < 10
    assert clone.git.run("rev-list", line[-1]).decode().split() == clone.tips() == line[::-1]


def test_a_full_disk_is_named_and_may_pass(cache, repo, monkeypatch):
    sha = repo.commit()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 9, 0))
        with pytest.raises(PassingError, match="is full"):
            receive(cache, repo, sha)
    assert receive(cache, repo, sha).tips() == [sha]

from contextlib import closing

from tests.support.gitiles import Generated, GitRepository
from worker.db.connection import Database
from worker.query import repositories
from worker.query.reading import reading


def test_each_has_its_commits_refs_watch_and_share_of_the_disk(pipeline, host, repo):
    repo.tag("v1", repo.commits(3)[0])
    small = host.add("team/small", GitRepository(repo))
    large = host.add("teamwork", Generated(30))
    pipeline.ingest(small, large)
    pipeline.run("watch", "add", f"{host.url}/team", "--all-repos", "--every", "1h")
    pipeline.wait_until_idle()
    with closing(Database(pipeline.settings)) as database, reading(database) as tx:
        first, second = repositories.listing(tx)
        size = repositories.database_bytes(tx)
    assert (first.url, first.name, first.commits, first.refs) == (small, "team/small", 3, 2)
    assert (first.watch.url, first.watch.every_seconds) == (f"{host.url}/team", 3600)
    assert (second.commits, second.watch) == (30, None) and second.last_crawled_at
    assert 0 < 9 * first.estimated_bytes < second.estimated_bytes < size
    listed = pipeline.run("repo", "list").stdout.splitlines()
    assert "every 1:00:00" in listed[2] and "not watched" in listed[3]


def test_a_name_that_looks_like_a_host_still_names_its_repository(pipeline, host, repo):
    sha = repo.commit()
    pipeline.ingest(host.add("socket.io", GitRepository(repo)))
    assert pipeline.json("show", "main", "--repo", "socket.io", "--json")["sha"] == sha
    later = repo.commit()
    pipeline.run("enqueue", "--repo", "socket.io", later)
    pipeline.wait_until_idle()
    assert set(pipeline.column("SELECT sha FROM git.repository_commits")) == {sha, later}
    assert "socket.io" in pipeline.run("enqueue", "--repo", "socket", later, status=2).stderr

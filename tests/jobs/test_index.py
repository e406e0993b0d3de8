"""Crawling every repository under a host or a prefix."""

import pytest

from tests.support import oracle
from tests.support.gitiles import GitRepository
from tests.support.histories import Repo

CRAWLED = "SELECT name, last_crawled_at FROM git.repositories"


@pytest.mark.parametrize("ref", ["refs/heads/main", "main"])
def test_with_named_refs_only_what_has_moved_is_crawled(pipeline, host, repo, tmp_path, ref):
    repo.commit(), (busy := Repo(tmp_path / "busy.git")).commit("Busy\n")
    for name in ("a", "b", "c"):
        host.add(name, GitRepository(repo))
    host.add("empty", GitRepository(Repo(tmp_path / "empty.git")))
    url = host.add("busy", GitRepository(busy))
    pipeline.ingest(host.url, all_repos=True, refs=(ref,))
    before = dict(pipeline.rows(CRAWLED))

    host.requests.clear()
    pipeline.ingest(host.url, all_repos=True, refs=(ref,))
    assert len(host.requests) == 1
    assert all(time > before[name] for name, time in pipeline.rows(CRAWLED))

    busy.commit(), host.requests.clear()
    pipeline.ingest(host.url, all_repos=True, refs=(ref,))
    assert {request.path.partition("/+")[0] for request in host.requests} == {"/", "/busy"}
    oracle.assert_mirrors(pipeline, url, busy)


def test_a_repository_that_was_crawled_with_other_options_has_not_been_crawled(
    pipeline, host, repo
):
    repo.commit(time=1000), repo.commit(time=9000)
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(host.url, all_repos=True, refs=("main",), since=5000)
    pipeline.ingest(host.url, all_repos=True, refs=("main",))
    oracle.assert_mirrors(pipeline, url, repo)


@pytest.mark.parametrize("context", ["/r/plugins/gitiles", "/code"])
def test_under_gerrits_plugin_a_prefix_takes_only_what_lies_below_it(pipeline, host, repo, context):
    repo.commit()
    host.context_path, host.ignores_prefix = context, True
    names = ("team/a", "team/b/c", "teamwork/x", "other", "other/team/y")
    urls = [host.add(name, GitRepository(repo)) for name in names]
    pipeline.ingest(f"{host.url}/team/", all_repos=True)
    assert pipeline.column("SELECT url FROM git.repositories ORDER BY 1") == urls[:2]
    assert pipeline.failures() == []

"""The ends of a range, which only the host can tell from a path."""

import pytest

from tests.support import oracle
from tests.support.gitiles import GitRepository


@pytest.fixture
def url(host, repo):
    repo.tag("v1", repo.commit(files={"lib/a/b": "1"}))
    repo.commit(files={"lib/a/b": "2"})
    repo.tag("v2", repo.commit(files={"docs": "3"}), "Two")
    repo.branch("release/2", repo.tip())
    return host.add("repo", GitRepository(repo))


@pytest.mark.parametrize(
    ("end", "path"),
    [("v2", "/lib"), ("v2", "/lib/a/b"), ("v2", "/gone"), ("release/2", ""), ("release/2", "/lib")],
)
def test_a_path_after_the_end_means_the_whole_range(pipeline, repo, url, end, path):
    pipeline.ingest(f"{url}/+log/v1..{end}{path}")
    between = "SELECT sha FROM git.commits_between(%s, 'v1', %s)"
    assert pipeline.column(between, url, end) == repo.git("rev-list", "v1..v2").split()


def test_the_log_of_a_path_is_refused_with_the_whole_log_to_give(pipeline, url):
    pipeline.ingest(f"{url}/+log/v2/lib")
    assert pipeline.failures()[0].endswith(f"{url}/+log/v2") and not oracle.held(pipeline, url)


def test_a_404_says_which_end_is_unknown(pipeline, url):
    targets = f"{url}/+log/v0..v2", f"{url}/+log/v1..v3"
    summary = pipeline.run("ingest", *targets, status=1).stdout
    assert "older end, v0, is unknown" in summary and "newer end, v3, is unknown" in summary

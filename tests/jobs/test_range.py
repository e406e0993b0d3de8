"""The ends of a range, which only the host can tell from a path."""

import pytest

from tests.support import oracle
from tests.support.cluster import OPEN, eventually
from tests.support.gitiles import GitRepository, faults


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


@pytest.mark.parametrize("refuses_logs", [False, True])
def test_commits_that_come_in_a_ranges_last_step_count_as_stored(
    pipeline, host, repo, url, refuses_logs
):
    """A fork adopts them from its listing; without logs, the range's own job brings them."""
    if not refuses_logs:
        pipeline.ingest(url)
    fork, old = host.add("fork", GitRepository(repo)), repo.git("rev-parse", "v1").strip()
    pipeline.ingest(old, repo=fork)
    open_parts = f"SELECT true FROM ingest.jobs WHERE parent_id IS NOT NULL AND {OPEN}"

    def let_the_older_end_finish_first(request):
        eventually(lambda: ".." not in request.path or not pipeline.value(open_parts))
        return faults.Status(403) if refuses_logs and "+log" in request.path else None

    host.before = let_the_older_end_finish_first
    (id_,) = pipeline.ingest(f"{fork}/+log/v1..release/2")
    assert pipeline.rows("SELECT state, error FROM ingest.jobs WHERE id = %s", id_) == [
        ("done", None)
    ]
    assert oracle.held(pipeline, fork) == set(repo.git("rev-list", "v2").split())

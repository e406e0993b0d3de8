"""A crawl with --patches remembers what it has seen to, and still leaves no commit out."""

import pytest

from tests.support.costs import metered
from tests.support.gitiles import GitRepository
from worker.control.cancel import cancel
from worker.ledger.cancelling import Work

PATCHED = "SELECT sha FROM git.file_changes WHERE lines_added IS NOT NULL"
PATCH_JOBS = "SELECT id FROM ingest.jobs WHERE kind = 'patch' AND state = 'queued'"


@pytest.fixture(scope="module")
def _meter(postgres):
    with metered(postgres) as made:
        yield made


@pytest.fixture
def meter(_meter):
    yield _meter
    _meter.cluster.empty()


@pytest.mark.parametrize("refs", [(), ("main",)])
@pytest.mark.parametrize("cancelled", ["the crawl", "one patch"])
def test_the_next_crawl_gets_the_patches_that_were_cancelled(meter, host, repo, refs, cancelled):
    shas, url = repo.commits(3), host.add("repo", GitRepository(repo))
    (crawl,) = meter.cluster.enqueue(url, patches=True, refs=refs)
    meter.work(until=lambda: meter.cluster.column(PATCH_JOBS))
    ids = [crawl] if cancelled == "the crawl" else meter.cluster.column(PATCH_JOBS)[:1]
    cancel(meter.database, Work.of_roots(ids), "by a test.")
    meter.ask(lambda tx: tx.run("SELECT ingest.wake_jobs()"))
    meter.work()
    assert len(meter.cluster.column(PATCHED)) < 3
    shas.append(repo.commit())
    meter.ingest(url, patches=True, refs=refs)
    assert sorted(meter.cluster.column(PATCHED)) == sorted(shas)


@pytest.mark.parametrize("refs", [(), ("main",)])
def test_commits_that_other_jobs_have_stored_meanwhile_get_patches(meter, host, repo, refs):
    below, tip = repo.commits(2)
    side = repo.commit(parents=[below], branch=None)
    repo.branch("refs/changes/01/1/1", side)
    url, fork = (host.add(name, GitRepository(repo)) for name in ("repo", "fork"))
    meter.ingest(f"{fork}/+/{side}")  # so its row is older than those that come to be planned
    meter.ingest(url, patches=True, refs=refs)
    assert sorted(meter.cluster.column(PATCHED)) == sorted([below, tip])
    repo.commit(parents=[tip, side])
    last = repo.commit()
    meter.ingest(url)
    meter.ingest(url, patches=True, refs=refs)
    assert sorted(meter.cluster.column(PATCHED)) == sorted([below, tip, side, last])

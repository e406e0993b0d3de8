"""Refs, and the record of how they moved."""

from contextlib import closing

import pytest

from tests.support import oracle
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import HideRef, Status
from tests.support.histories import git_facts
from worker.db.connection import Database
from worker.jobs import endings

MAIN = "refs/heads/main"
UPDATES = "SELECT name, old_sha, new_sha, kind FROM git.ref_updates ORDER BY seen_at, name"
DEFAULT = "SELECT default_branch FROM git.repositories"


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


def test_each_kind_of_move_is_recorded_and_old_commits_stay(pipeline, repo, url):
    first, topic = repo.commit(), repo.commit(branch="topic")
    pipeline.ingest(url)
    second = repo.commits(3)[-1]
    repo.delete("topic")
    pipeline.ingest(url)
    forced = repo.commit(parents=[first])
    pipeline.ingest(url)
    repo.branch("main", first)
    pipeline.ingest(url)
    pipeline.ingest(url)
    assert pipeline.rows(UPDATES) == [
        (MAIN, None, first, "create"),
        ("refs/heads/topic", None, topic, "create"),
        (MAIN, first, second, "fast-forward"),
        ("refs/heads/topic", topic, None, "delete"),
        (MAIN, second, forced, "force"),
        (MAIN, forced, first, "force"),
    ]
    oracle.assert_mirrors(pipeline, url, repo, topic, second, forced)


def test_a_move_to_an_older_clock_is_still_a_fast_forward(pipeline, repo, url):
    repo.commits(3)
    pipeline.ingest(url)
    for n in range(12):
        repo.commit(time=1000 - n)
    pipeline.ingest(url)
    assert [update[3] for update in pipeline.rows(UPDATES)] == ["create", "fast-forward"]
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_branch_missing_from_one_answer_is_not_deleted(pipeline, host, repo, url):
    repo.commit(), repo.commit(branch="topic")
    pipeline.ingest(url)
    host.inject(HideRef("refs/heads/topic"))
    pipeline.ingest(url)
    assert [update[3] for update in pipeline.rows(UPDATES)] == ["create", "create"]


def test_only_covered_refs_can_be_recorded_as_deleted(pipeline, repo, url):
    repo.commit(), repo.commit(branch="topic")
    pipeline.ingest(url)
    repo.delete("topic")
    pipeline.ingest(url, refs=("main",))
    assert len(pipeline.rows("TABLE git.refs")) == 2


def test_the_default_branch_follows_head(pipeline, repo, url):
    repo.commit(), repo.commit(branch="next")
    pipeline.ingest(url)
    assert pipeline.value(DEFAULT) == MAIN
    repo.set_head("next")
    pipeline.ingest(url)
    assert pipeline.value(DEFAULT) == "refs/heads/next"


def test_a_renamed_default_branch_is_followed_at_the_same_commit(pipeline, repo, url):
    sha = repo.commit(branch="master")
    repo.set_head("master")
    pipeline.ingest(url)
    repo.branch("trunk", sha), repo.set_head("trunk"), repo.delete("master")
    pipeline.ingest(url)
    assert pipeline.value(DEFAULT) == "refs/heads/trunk"


def test_a_default_branch_that_is_gone_is_forgotten(pipeline, repo, url):
    repo.commit(), repo.commit(branch="other")
    pipeline.ingest(url)
    repo.delete("main")
    pipeline.ingest(url)
    assert pipeline.value(DEFAULT) is None


@pytest.mark.parametrize("packed", [False, True])
def test_tags_are_peeled_once_and_those_of_no_commit_left_out(pipeline, host, repo, url, packed):
    root, only_tagged = repo.commit(), repo.commit(branch=None)
    repo.tag("nested", repo.tag("annotated", only_tagged, "One"), "Two")
    repo.tag("of-main", root, "Three")
    repo.tag("blob", repo.write("blob", "a key"), "Four")
    repo.tag("light-tree", repo.git("rev-parse", "main^{tree}"))
    if packed:
        repo.git("pack-refs", "--all")
    pipeline.ingest(url)
    assert pipeline.failures() == []
    oracle.assert_mirrors(pipeline, url, repo)
    host.requests.clear()
    pipeline.ingest(url)
    assert len(host.requests) == 3
    assert len(pipeline.rows(UPDATES)) == len(git_facts(repo).refs) == 4


def test_a_crawl_ends_its_old_failure_while_another_process_reviews_it(pipeline, host, repo, url):
    repo.commit()
    host.before = lambda _: Status(403)
    failed = pipeline.ingest(url)
    assert len(pipeline.failures()) == 1
    host.before = None
    with closing(Database(pipeline.settings)) as database, database.transaction() as tx:
        endings.review_failures(tx, failed)
        pipeline.ingest(url)
    assert pipeline.failures() == []


def test_a_ref_above_a_commit_that_the_host_withholds_is_incomplete_until_it_is_given(
    pipeline, host, repo, url
):
    shas, other = repo.commits(6), repo.commit(branch="other")

    def withhold(request):
        listed = request.query.get("name-status") and "/+log/" in request.path
        return Status(404) if listed or request.path.endswith(f"/+/{shas[2]}") else None

    host.before = withhold
    pipeline.ingest(url)
    assert oracle.held(pipeline, url) == {*shas, other} - {shas[2]}
    complete = dict(pipeline.rows("SELECT name, history_complete FROM git.refs"))
    assert complete == {MAIN: False, "refs/heads/other": True}
    assert any(shas[2] in failure for failure in pipeline.failures())
    host.before = None
    pipeline.ingest(url)
    oracle.assert_mirrors(pipeline, url, repo)
    assert pipeline.failures() == []

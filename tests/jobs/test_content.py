"""The content store, filled by its job."""

import pytest

from tests.support.gitiles import GitRepository, faults
from worker import limits
from worker.db import contents, repositories
from worker.db.contents import File, Patch
from worker.jobs import content
from worker.ledger import changes
from worker.ledger.job import NewJob
from worker.targets import host_of


@pytest.fixture
def fetch(pipeline, host, repo):
    """Runs the jobs of one round, and returns what is stored and how many requests that took."""

    def run(*wanted):
        url = host.add("repo", GitRepository(repo))
        pipeline.ingest(url)
        before = len(host.requests)
        with pipeline.enqueue_through.transaction() as tx:
            own = {"repository_id": repositories.find(tx, url), "host": host_of(url), "priority": 1}
            needs = content.needs(tx, url, wanted)
            changes.add(tx, [NewJob(kind=need.kind, **own, **need.fields) for need in needs])
        pipeline.wait_until_idle()
        with pipeline.enqueue_through.transaction() as tx:
            found = contents.read(tx, wanted)
        return [found[one] for one in wanted], len(host.requests) - before

    return run


def test_patches_and_files_are_fetched_once(fetch, repo):
    repo.commit(files={"a": "one\ntwo\n"})
    sha = repo.commit(files={"a": "one\n2"})
    later, blob = repo.commit(), repo.git("rev-parse", f"{sha}:a")
    (patch, file), requests = fetch(Patch(sha), File(sha, "a"))
    (diff,) = patch.diffs()
    assert (diff.path, diff.hunks[0].lines) == ("a", [" one", "-two", "+2"])
    assert (file.lines(), file.blob, requests) == (["one", "2"], blob, 2)
    (_, same), requests = fetch(Patch(sha), File(later, "a", blob))
    assert (same.data, requests) == (b"one\n2", 0)


def test_what_cannot_be_had_says_why_and_only_a_refusal_is_asked_again(fetch, host, repo):
    files = {"image": b"\0", "huge": "x" * (limits.FILE_BYTES + 9), "secret": "s", "empty": ""}
    sha = repo.commit(files=files)
    wanted = [File(sha, path) for path in (*files, "gone")]
    host.before = lambda request: faults.Status(403) if "secret" in request.path else None
    found, _ = fetch(*wanted)
    assert [one.problem for one in found] == ["binary", "too large", "refused", None, "absent"]
    assert [one.blob for one in found[:2]] == repo.git(
        "rev-parse", f"{sha}:image", f"{sha}:huge"
    ).split()
    host.before = None
    found, requests = fetch(*wanted)
    assert (found[2].data, requests) == (b"s", 1)

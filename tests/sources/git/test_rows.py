"""What is stored by Git's protocol is what Git has, and what Gitiles gives."""

import pytest

from tests.jobs.dependencies.asking import answered
from tests.support import oracle
from tests.support.gitiles import GitRepository
from tests.support.gitiles.backend import fetches
from tests.support.histories import corrupt_repository, git_bytes, git_facts, odd_repository
from tests.support.shared import needs_shared
from tests.support.superprojects import Project, expected_rows
from worker.questions import carried

SERVERS = {
    "version 2": {},
    "no filters": {"git_filters": False},
    "version 0": {"git_version": 0},
    "no IDs": {"git_version": 0, "git_by_id": False},
}


def on_servers(*names):
    return pytest.mark.parametrize("options", [SERVERS[name] for name in names], ids=names)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return odd_repository(tmp_path_factory.mktemp("git") / "odd.git")


def assert_same_by_both(pipeline, host, path, copy: str, **options):
    host.serves_git = True
    url, found = host.add("repo", GitRepository(path)), {}
    for via in ("gitiles", "git"):
        pipeline.empty()
        host.requests.clear()
        pipeline.ingest(url, via=via, **options)
        assert pipeline.failures() == []
        found[via] = oracle.all_rows(pipeline)
    assert not any("/+" in request.path for request in host.requests)
    # JGit calls a deleted file's second heir a copy, and Git calls it new.
    assert oracle.differing_commits(*found.values()) == {copy}


def test_rows_do_not_depend_on_the_source(pipeline, host, odd):
    assert_same_by_both(pipeline, host, odd, odd.cases["copy"])


@needs_shared
def test_nor_do_those_of_the_recorded_repository(pipeline, host, recorded_repositories):
    path = recorded_repositories["awkward"]
    copy = git_facts(path, "case/copy^!").refs["refs/heads/case/copy"]
    assert_same_by_both(pipeline, host, path, copy)


def test_line_counts_and_merges_changes_come_with_one_fetch(pipeline, plain, odd):
    pipeline.ingest(plain.add("odd", GitRepository(odd)), patches=True)
    assert pipeline.failures() == []
    assert oracle.stored_counts(pipeline) == oracle.git_counts(odd)
    assert len(fetches(plain)) == 1


def test_stored_commits_get_their_counts_by_the_page(pipeline, host, odd):
    url, host.serves_git = host.add("odd", GitRepository(odd)), True
    pipeline.ingest(url)
    assert fetches(host) == []
    host.requests.clear()
    pipeline.ingest(url, patches=True, via="git")
    assert oracle.stored_counts(pipeline) == oracle.git_counts(odd)
    assert pipeline.value("SELECT count(*) FROM ingest.jobs WHERE kind = 'patch'") == 0
    assert len(host.requests) <= 8


@on_servers("version 2", "no filters", "no IDs")
def test_a_crawl_follows_pushes_and_a_force_push(pipeline, plain, repo, served, options):
    vars(plain).update(options)
    poem = "".join(f"line {n}\n" for n in range(20))
    repo.commit(files={"old.txt": poem, ".mailmap": "W <w@example.org> <wren@example.org>\n"})
    moved = repo.commit(files={"old.txt": None, "new.txt": poem + "more\n"})
    repo.tag("v1", repo.commit(parents=[moved], branch=None), "Annotated")
    lost = repo.commits(3)[-1]
    pipeline.ingest(served)
    oracle.assert_mirrors(pipeline, served, repo)
    renames = "SELECT old_path, new_path FROM git.file_changes WHERE change = 'rename'"
    assert pipeline.rows(renames) == [("old.txt", "new.txt")]
    assert pipeline.value("SELECT count(*) FROM ingest.mailmap_entries") == 1

    plain.requests.clear()
    pipeline.ingest(served)
    assert (len(plain.requests), fetches(plain)) == (
        1 if options.get("git_version") == 0 else 2,
        [],
    )

    repo.commit(parents=[moved])
    pipeline.ingest(served)
    oracle.assert_mirrors(pipeline, served, repo, lost)
    assert pipeline.value("SELECT kind FROM git.ref_updates WHERE old_sha = %s", lost) == "force"
    assert len(fetches(plain)) == 1
    assert pipeline.failures() == []


@on_servers("version 2", "version 0", "no IDs")
def test_commits_and_ranges_by_any_name(pipeline, plain, repo, served, options):
    vars(plain).update(options)
    line = repo.commits(12)
    side = repo.commit(parents=[line[1]], branch=None)
    merge = repo.commit(parents=[line[-1], side])
    repo.tag("v1", line[4], "Annotated")
    steps = {
        f"+/{line[2]}": [line[2]],
        "+/v1": [line[4]],
        f"+log/v1..{line[7]}": line[5:8],
        f"+log/{line[10]}..main": [line[10], line[11], side, merge],
        f"+/{line[0][:9]}": [line[0]],
        "+/main~3": [line[9]],
    }
    expected = set()
    for target, shas in steps.items():
        pipeline.ingest(f"{served}/{target}", patches=True)
        expected.update(shas)
        assert oracle.held(pipeline, served) == expected, target
    assert pipeline.failures() == []
    assert oracle.stored_counts(pipeline) == oracle.git_counts(repo, "--no-walk", *expected)


def test_a_commit_or_a_straight_range_brings_no_history(pipeline, plain, repo, served):
    line = [repo.commit(files={}) for _ in range(1060)]  # more than one listing's worth
    pipeline.ingest(f"{served}/+/{line[20]}", f"{served}/+log/{line[50]}..{line[-3]}")
    assert oracle.held(pipeline, served) == {line[20], *line[50:-2]}
    assert oracle.cloned_commits(pipeline, served) == {*line[19:21], *line[49:-2]}


def test_what_is_not_there_fails_with_the_cause(pipeline, plain, repo, served):
    repo.commit()
    names = ("1" * 40, "nothing", "main~5")
    pipeline.ingest(*(f"{served}/+log/{name}" for name in names))
    assert ["The repository has no" in cause for cause in pipeline.failures()] == [True] * 3


def test_a_blob_that_the_host_has_lost_fails_only_its_commit(pipeline, plain, repo, served):
    line = [repo.commit(files={"old.txt": "lost\n"}), *repo.commits(6)]
    moved = repo.commit(files={"old.txt": None, "new.txt": "found\n"})
    line += repo.commits(6)
    blob = git_bytes(repo.path, "rev-parse", f"{moved}~:old.txt").decode().strip()
    (repo.path / "objects" / blob[:2] / blob[2:]).unlink()
    pipeline.ingest(served)
    assert oracle.held(pipeline, served) == set(line)
    assert any(f"{blob}. It has lost" in cause for cause in pipeline.failures())
    assert all(b"filter blob:none" in request.body for request in fetches(plain))


def test_an_empty_repository_and_a_commit_that_gitiles_cannot_print(
    pipeline, plain, served, tmp_path
):
    poison = corrupt_repository(tmp_path / "poison.git")
    url = plain.add("poison", GitRepository(poison))
    pipeline.ingest(served, url)
    assert pipeline.failures() == []
    assert oracle.stored_facts(pipeline, url).changes == git_facts(poison).changes


def test_a_range_opens_a_dependency_on_a_plain_host(pipeline, plain, tmp_path):
    top, middle, low = (Project(plain, tmp_path, name) for name in ("top", "middle", "low"))
    lows = low.commits(4)
    middles = [middle.commit({"low": low.at(sha)}) for sha in lows]
    old, _, new = (top.commit({"lib": middle.at(middles[n], "DEPS")}) for n in (0, 1, 3))
    pipeline.ingest(top.span(old, new), deps=True)
    query = """
    SELECT repository, sha, dependency, rolled_by, removed FROM git.log(%s, %s, %s, deps => true)
    WHERE dependency IS NOT NULL
    """
    rows = pipeline.rows(query, top.url, old, new)
    assert sorted(rows) == sorted(expected_rows(top, old, new)) != []


def test_carried_reads_a_thousand_versions_of_a_pin_file_in_a_few_requests(
    pipeline, plain, tmp_path
):
    top, lib = (Project(plain, tmp_path, name) for name in ("top", "lib"))
    shas, rolls = lib.commits(2), []
    for number in range(1000):
        other = lib.at(f"{number + 1:040x}", "DEPS", url="http://127.0.0.1:1/other")
        pins = {"lib": lib.at(shas[number >= 600], "DEPS"), "other": other}
        rolls.append(top.commit(pins, files={}))
    pipeline.ingest(top.url, lib.url)
    plain.requests.clear()
    answer = answered(pipeline, carried.Question(top.url, shas[1], lib.url))
    assert [roll.sha for roll in answer.rolls] == [rolls[600]]
    assert pipeline.value("SELECT count(*) FROM ingest.pin_files") == 1000
    assert len(plain.requests) <= 10, [request.body[:80] for request in plain.requests]

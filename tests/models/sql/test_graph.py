"""The graph functions against Git, on a history with merges and skewed clocks."""

import random
from collections import Counter

import psycopg
import pytest

from tests.models.sql.asking import (
    BETWEEN,
    CONTAINING,
    IS_ANCESTOR,
    ask,
    forget,
    named_commit,
    refusal,
)
from tests.support.gitiles import GitRepository
from tests.support.histories import START, git_facts


@pytest.fixture
def connection(tangle):
    with tangle.cluster.connect() as made, made.transaction(force_rollback=True):
        yield made


@pytest.fixture(params=["main", "stable", None])
def any_mainline(request, tangle, connection):
    """The mainline only saves time, so the answers must not depend on where it runs."""
    if request.param is None:
        connection.execute("DELETE FROM ingest.mainline")
    else:
        query = "SELECT ingest.extend_mainline(id, %s) FROM ingest.repositories"
        connection.execute(query, [tangle.repo.tip(request.param)])


def pairs(shas, count):
    """Half of them close together, as real ranges are."""
    pick = random.Random(1)
    for number in range(count):
        place = pick.randrange(len(shas))
        near = min(max(place + pick.randrange(-10, 40), 0), len(shas) - 1)
        yield shas[near] if number % 2 else pick.choice(shas), shas[place]


def refs_by_git(tangle, sha):
    return tangle.repo.git("for-each-ref", "--format=%(refname)", "--contains", sha).split()


def test_a_range_has_gits_commits_with_children_first(tangle, connection, any_mainline):
    facts = git_facts(tangle.repo).commits
    for old, new in pairs(tangle.shas, 60):
        found = ask(connection, BETWEEN, tangle.url, old, new)
        assert sorted(found) == sorted(tangle.history(new) - tangle.history(old))
        places = {sha: place for place, sha in enumerate(found)}
        assert all(places.get(p, len(found)) > places[c] for c in found for p in facts[c].parents)


@pytest.mark.parametrize("unlinked", [0, 3])
def test_a_first_mainline_is_numbered_as_a_walk_would(tangle, connection, unlinked):
    """A commit that the same transaction has adopted is not yet linked to its repository."""
    tip = tangle.repo.tip("main")
    connection.execute("DELETE FROM ingest.mainline")
    connection.execute(
        """DELETE FROM ingest.repository_commits
           WHERE commit_id IN (SELECT id FROM ingest.commits WHERE sha = ANY (%s))""",
        [sorted(tangle.history(tip))[:unlinked]],
    )
    connection.execute("SELECT ingest.extend_mainline(id, %s) FROM ingest.repositories", [tip])
    walk = "SELECT id, place, clock FROM ingest.sorted_walk(%s, '{}', NULL, 0, 0)"
    numbered = connection.execute("SELECT commit_id, place, clock FROM ingest.mainline").fetchall()
    assert sorted(numbered) == sorted(connection.execute(walk, [tip]))
    assert len(numbered) == len(tangle.history(tip))


def test_ancestry_is_gits(tangle, connection, any_mainline):
    for old, new in pairs(tangle.shas, 60):
        assert ask(connection, IS_ANCESTOR, old, new) == [old in tangle.history(new)]
        assert ask(connection, IS_ANCESTOR, new, old) == [new in tangle.history(old)]


def test_the_refs_that_contain_a_commit_are_gits(tangle, connection, any_mainline):
    for sha in tangle.shas[::60]:
        assert ask(connection, CONTAINING, tangle.url, sha) == refs_by_git(tangle, sha)


@pytest.mark.parametrize("loss", ["the old part", "a few commits"])
def test_an_answer_is_gits_or_else_names_a_missing_commit(tangle, connection, loss):
    if loss == "the old part":
        lost = tangle.history(tangle.repo.git("rev-parse", "main~150"))
    else:
        lost = set(random.Random(2).sample(tangle.shas, 6))
    forget(connection, lost)
    outcomes = Counter()

    def check(expected, query, *parameters):
        try:
            assert sorted(ask(connection, query, *parameters)) == sorted(expected)
            outcomes[query, "answered"] += 1
        except psycopg.errors.NoDataFound as error:
            assert named_commit(str(error)) in lost
            outcomes[query, "refused"] += 1

    for old, new in pairs([sha for sha in tangle.shas if sha not in lost], 60):
        check(tangle.history(new) - tangle.history(old), BETWEEN, tangle.url, old, new)
        check([old in tangle.history(new)], IS_ANCESTOR, old, new)
        check([new in tangle.history(old)], IS_ANCESTOR, new, old)
    for sha in tangle.shas[::100]:
        check(refs_by_git(tangle, sha), CONTAINING, tangle.url, sha)
    assert all(outcomes[query, "answered"] for query in (BETWEEN, IS_ANCESTOR))
    assert any(outcomes[query, "refused"] for query in (BETWEEN, IS_ANCESTOR, CONTAINING))


@pytest.mark.parametrize("branch", ["main", "release"])
def test_a_short_range_does_not_read_the_whole_history(pipeline, host, repo, branch):
    repo.branch("release", repo.commit())
    shas = [repo.commit(files={}, branch=branch) for _ in range(3000)]
    url = host.add("long", GitRepository(repo))
    pipeline.ingest(url)
    with pipeline.connect(autocommit=False) as connection:
        connection.execute("SELECT")  # begins the transaction whose reads are counted
        assert ask(connection, BETWEEN, url, shas[-21], branch) == shas[:-21:-1]
        assert ask(connection, IS_ANCESTOR, shas[-1], shas[-21]) == [False]
        (read,) = ask(
            connection,
            """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_all_tables
               WHERE relid = 'ingest.commits'::regclass""",
        )
    assert 20 < read < 2000


def test_missing_history_stops_only_the_questions_that_need_it(project, draft):
    cases, url = project.repo.cases, project.url
    forget(draft, [cases["root"]])
    assert ask(draft, BETWEEN, url, cases["grow"], cases["roll"]) == [cases["roll"], cases["move"]]
    assert ask(draft, BETWEEN, url, cases["root"], "v1.0") == [cases["grow"]]
    assert ask(draft, IS_ANCESTOR, cases["root"], cases["fix"]) == [True]
    assert ask(draft, IS_ANCESTOR, cases["pick"], cases["fix"]) == [False]
    assert ask(draft, CONTAINING, url, "v1.1") == ["refs/heads/release-1", "refs/tags/v1.1"]

    forget(draft, [cases["roll"]])
    for query, *parameters in [
        (BETWEEN, url, "v1.0", "v2.0"),
        (IS_ANCESTOR, cases["grow"], cases["fix"]),
        (CONTAINING, url, "v1.0"),
    ]:
        assert cases["roll"] in refusal(draft, "P0002", query, *parameters)


def test_an_unknown_commit_is_an_error_and_not_a_no(project, draft):
    unknown, tip = "f" * 40, project.repo.tip()
    assert unknown in refusal(draft, "P0002", IS_ANCESTOR, unknown, tip)
    assert unknown in refusal(draft, "P0002", IS_ANCESTOR, tip, unknown)
    assert unknown in refusal(draft, "P0002", BETWEEN, project.url, unknown, tip)
    assert unknown in refusal(draft, "P0002", CONTAINING, project.url, unknown)


def test_a_range_is_in_gits_order_where_clocks_are_right(project, draft):
    expected = project.repo.git("rev-list", "v1.1..v2.0").split()
    assert ask(draft, BETWEEN, project.url, "v1.1", "v2.0") == expected


def releases(repo):
    """OLD is on a release branch, and NEW has merged work that began before the two parted."""
    early = repo.commits(30)
    topic = [repo.commit(parents=[early[4]], branch="topic"), *repo.commits(3, "topic")]
    repo.branch("release", early[20])
    repo.tag("TAG1", repo.commits(3, "release")[-1], "The old release")
    repo.commit(parents=[repo.tip(), topic[-1]])
    repo.tag("TAG2", repo.commits(5)[-1], "The new release")
    repo.commits(3)
    return early


def test_an_ingested_range_answers_by_its_names_with_no_more_history(pipeline, host, repo):
    early = releases(repo)
    url = host.add("releases", GitRepository(repo))
    pipeline.ingest(f"{url}/+log/TAG1..TAG2", f"{url}/+log/TAG2..{early[2]}")
    expected = repo.git("rev-list", "TAG1..TAG2").split()
    old, new = repo.git("rev-parse", "TAG1^{}", "TAG2^{}").split()

    assert set(pipeline.column("SELECT sha FROM git.commits")) == {*expected, old}
    with pipeline.connect() as connection:
        for names in [("TAG1", "TAG2"), ("refs/tags/TAG1", "refs/tags/TAG2"), (old, new[:9])]:
            assert ask(connection, BETWEEN, url, *names) == expected
        assert ask(connection, BETWEEN, url, "TAG2", early[2]) == []
        assert ask(connection, BETWEEN, url, "TAG2~2", "TAG2") == expected[:2]
        message = refusal(connection, "P0002", BETWEEN, url, "TAG2", "TAG1")
        assert named_commit(message) == repo.git("rev-parse", "TAG1^")


def test_an_ingested_range_may_span_unrelated_histories(pipeline, host, repo):
    shas, url = repo.commits(3), host.add("apart", GitRepository(repo))
    repo.commits(3, "other")
    pipeline.ingest(f"{url}/+log/other..main")
    assert pipeline.column(BETWEEN, url, "other", "main") == shas[::-1]


def test_what_a_host_lists_wrongly_is_left_out_and_a_crawl_moves_the_names(pipeline, host, repo):
    base = repo.commits(3)[-1]
    repo.branch("slow", base)
    for number in range(12):
        repo.commit(branch="slow", time=START - 9000 + number)
    first = repo.commit()
    url = host.add("skewed", GitRepository(repo))
    pipeline.ingest(f"{url}/+log/slow..main")
    assert base in pipeline.column("SELECT sha FROM git.commits")  # the host listed too much
    assert pipeline.column(BETWEEN, url, "slow", "main") == [first]

    second = repo.commit()
    pipeline.ingest(url)
    assert pipeline.column(BETWEEN, url, "slow", "main") == [second, first]

    third = repo.commit()
    pipeline.ingest(f"{url}/+log/slow..main")
    assert pipeline.column(BETWEEN, url, "slow", "main") == [third, second, first]

"""The search for the rolls that brought a commit in or took it out."""

from contextlib import closing

import psycopg
import pytest

from tests.jobs.dependencies.asking import answered
from tests.support.histories import GITLINK
from worker.db.connection import Database
from worker.errors import NotStoredError
from worker.questions import ask
from worker.questions.carried import Question

DAY = 86400


def carried(cluster, top, sha):
    """As a role that may read schema git, and nothing else."""
    with cluster.connect() as connection, connection.transaction(force_rollback=True):
        connection.execute("CREATE ROLE sheriff; GRANT USAGE ON SCHEMA git TO sheriff")
        connection.execute("SET LOCAL ROLE sheriff")
        return connection.execute("SELECT * FROM git.carried(%s, %s)", [top.url, sha]).fetchall()


def rolls(answer):
    return [(roll["sha"], roll["added"]) for roll in answer["rolls"]]


def asked(pipeline, top, lib, sha):
    return answered(pipeline, Question(top.url, sha, lib.url))


def versions_read(host):
    return sum(request.path.endswith("/DEPS") for request in host.requests)


def test_quick_says_what_it_did_not_read_and_the_default_misses_nothing(cluster, host, project):
    top, lib = project("top"), project("lib")
    shas, others = lib.commits(6), (f"{n + 1:040x}" for n in range(200))

    def roll(sha, others_first, message=None):
        for _ in range(others_first):
            top.commit({"other": lib.at(next(others), "DEPS", url="https://other.invalid/x")})
        return top.commit({"lib": lib.at(sha, "DEPS")}, message=message)

    roll(shas[0], 0)
    first = roll(shas[3], 3)
    reverted, again = (
        roll(shas[1], 40, f"Revert\n\nThis reverts commit {first}.\n"),
        roll(shas[4], 2),
    )
    out, last = roll(shas[1], 40), roll(shas[5], 9)  # with no word in their messages
    roll(shas[5], 10)
    expected = [(first, True), (reverted, False), (again, True), (out, False), (last, True)]

    quick = cluster.json("carried", shas[2][:10], "--in", top.url, "--quick", "--json")
    assert rolls(quick) == expected[:3]
    assert (quick["versions"], quick["unread"]) == (110, 110 - versions_read(host))
    said = cluster.run("carried", shas[2], "--in", top.url, "--quick").stderr
    assert f"did not read {quick['unread']} of 110 versions" in said
    with pytest.raises(psycopg.errors.NoDataFound, match="not stored"):
        carried(cluster, top, shas[2])

    assert rolls(cluster.json("carried", shas[2], "--in", top.url, "--json")) == expected
    assert versions_read(host) == 110
    assert carried(cluster, top, shas[2]) == [(sha, "lib", added) for sha, added in expected]
    host.requests.clear()
    assert f"{last[:10]}  in " in cluster.run("carried", shas[2], "--in", "top").stdout
    assert len(host.requests) == 1  # which confirms the branch


@pytest.mark.parametrize(
    ("skew", "own_skew"), [(0, 400 * DAY), (400 * DAY, 0)], ids=["its own", "all"]
)
def test_only_versions_since_the_commit_are_read_though_dates_are_wrong(
    pipeline, host, project, skew, own_skew
):
    top, lib = project("top"), project("lib")
    lib.repo.now = top.repo.now + skew
    first = lib.commit()
    lib.repo.now += 10 * DAY
    base = lib.commit()
    lib.repo.now += own_skew
    side = lib.commit(parents=[base], branch="side")
    merge = lib.commit(parents=[base, side])
    for number in range(50):
        top.commit({"lib": lib.at(first, "DEPS"), f"{number}": lib.at(first, "DEPS", url="u")})
    top.repo.now += 20 * DAY
    landed = [top.commit({"lib": lib.at(sha, "DEPS")}) for sha in (merge, first)]

    answer = asked(pipeline, top, lib, side)
    assert [(roll.sha, roll.added) for roll in answer.rolls] == [
        (landed[0], True),
        (landed[1], False),
    ]
    assert versions_read(host) == (51 if skew else 2)


def test_an_old_side_branch_that_is_merged_late_hides_no_roll(pipeline, project):
    top, lib = project("top"), project("lib")
    root = top.repo.commit()
    side = top.repo.commit(parents=[root], branch="side")
    lib.repo.now = top.repo.now + 10 * DAY
    shas = lib.commits(2)
    top.repo.now += 20 * DAY
    landed = [
        top.repo.commit(files={"DEPS": f"deps = {{'lib': '{lib.url}@{s}'}}"}) for s in shas[::-1]
    ]
    top.repo.commits(50)
    top.repo.commit(parents=[top.repo.tip(), side])
    assert [roll.sha for roll in asked(pipeline, top, lib, shas[1]).rolls] == landed


def test_gitlinks_that_are_declared_in_step_stand_for_their_file(pipeline, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(12)

    def roll(pinned, linked):
        files = {
            "DEPS": f"git_dependencies = 'SYNC'\ndeps = {{'src/lib': '{lib.url}@{pinned}'}}",
            ".gitmodules": f'[submodule "lib"]\npath = lib\nurl = {lib.url}',
            "lib": (GITLINK, linked),
        }
        return top.repo.commit("Roll", files)

    landed = [roll(sha, sha) for sha in shas[:8]]
    by_hand = roll(shas[1], shas[7])  # which forgot the gitlink
    later = [roll(sha, sha) for sha in shas[8:]]
    answer = asked(pipeline, top, lib, shas[4])
    assert [roll.sha for roll in answer.rolls] == [landed[4], by_hand, later[0]]
    assert versions_read(host) <= 6


def test_carried_reaches_nested_dependencies_and_never_guesses(cluster, project):
    top, middle, lib = project("top"), project("middle"), project("lib")
    shas = lib.commits(3)
    forked = lib.commit(parents=[shas[1]], branch=None)
    pins = [middle.commit({"lib": lib.at(sha)}) for sha in (shas[0], shas[1], forked, shas[2])]
    landed = [top.commit({"middle": middle.at(sha)}) for sha in pins]
    cluster.run("ingest", top.url, lib.url)
    with pytest.raises(psycopg.errors.NoDataFound, match="not stored"):
        carried(cluster, top, shas[1])

    # The fork's pin may have taken it out for a while.
    ran = cluster.run("carried", f"{lib.url}/+/{shas[1]}", "--in", top.url, status=1)
    assert ran.stdout.startswith(f"{landed[1][:10]}  in ") and "middle/lib" in ran.stdout
    assert f"1 version of the pins ({landed[2][:10]}) could not be looked into" in ran.stderr
    with pytest.raises(psycopg.errors.NoDataFound, match="only a fork has"):
        carried(cluster, top, shas[1])


def test_versions_behind_a_closed_dependency_are_unknown_unless_older_than_the_commit(
    pipeline, project
):
    top, lib = project("top"), project("lib")
    old = lib.commits(2)
    lib.repo.now += 20 * DAY
    new = lib.commits(2)
    closed = "https://closed.invalid/middle"
    first = top.commit({"lib": lib.at(old[1])})
    behind = [
        top.commit({"lib": None, "middle": lib.at(f"{n + 1:040x}", url=closed)}) for n in range(70)
    ]
    top.commit({"lib": lib.at(old[1])})
    top.repo.now += 30 * DAY
    last = top.commit({"lib": lib.at(new[1])})

    for quick in (True, False):
        answer = answered(pipeline, Question(top.url, old[1], lib.url, quick))
        assert [(roll.sha, roll.added) for roll in answer.rolls] == [(first, True)]
        assert [(g.first, g.last, g.versions) for g in answer.gaps] == [(behind[0], behind[-1], 70)]
        assert answer.problem.startswith("middle: ")
        assert bool(answer.unread) == quick
    with pytest.raises(psycopg.errors.NoDataFound, match="in doubt: middle: "):
        carried(pipeline, top, old[1])
    assert asked(pipeline, top, lib, new[1]).problem is None
    assert carried(pipeline, top, new[1]) == [(last, "lib", True)]


def test_a_fork_in_a_dependencys_place_is_unknown_until_it_is_stored(pipeline, project):
    top, lib, fork = project("top"), project("lib"), project("fork")
    fix = lib.commit()
    others = {"other": lib.at("1" * 40, "DEPS", url="https://closed.invalid/other")}
    first = top.commit(others | {"lib": lib.at(fix, "DEPS")})
    dropped = top.commit({"lib": None})
    again = top.commit({"lib": lib.at(fix, "DEPS")})
    forked = top.commit({"lib": fork.at(fork.commit(), "DEPS")})
    answer = asked(pipeline, top, lib, fix)
    assert [roll.sha for roll in answer.rolls] == [first, dropped, again]
    assert [gap.first for gap in answer.gaps] == [forked] and fork.url in answer.problem
    pipeline.ingest(lib.url, fork.url)
    assert carried(pipeline, top, fix)[2:] == [(again, "lib", True), (forked, "lib", False)]


def test_an_old_pin_on_a_branch_may_have_a_newer_commit(pipeline, project):
    top, lib = project("top"), project("lib")
    lib.repo.now += 10 * DAY
    first, fix = lib.commits(2)
    floating = top.commit({"lib": lib.at(first, "DEPS", revision="HEAD")})
    top.repo.now += 20 * DAY
    top.commit({"lib": lib.at(first, "DEPS")})
    answer = asked(pipeline, top, lib, fix)
    assert (answer.rolls, [gap.first for gap in answer.gaps]) == ([], [floating])


def test_an_answer_takes_the_search_of_its_own_job_and_of_no_other(pipeline, project):
    top, lib = project("top"), project("lib")
    fix = lib.commit()
    roll = top.commit({"lib": lib.at(fix)})
    question = Question(top.url, fix[:10])
    assert [each.sha for each in answered(pipeline, question).rolls] == [roll]
    assert pipeline.value("SELECT count(*) FROM ingest.jobs WHERE kind = 'carried'") == 1
    pipeline.rows("DELETE FROM ingest.commit_pins")  # with which no search can answer
    with closing(Database(pipeline.settings)) as database:
        assert ask.ask(database, question, None).answer.rolls[0].sha == roll
        with pytest.raises(NotStoredError):
            ask.ask(database, Question(top.url, fix), None)


@pytest.mark.parametrize("crawled", [False, True], ids=["from nothing", "after --since"])
def test_a_recent_commit_costs_only_recent_history_though_one_date_is_wrong(
    pipeline, project, crawled
):
    top, lib = project("top"), project("lib")
    lib.repo.now += 1000 * DAY
    shas = lib.commits(2)
    ancient = top.repo.commits(2)

    def pin(sha):
        return top.repo.commit(files={"DEPS": f"deps = {{'lib': '{lib.url}@{sha}'}}"})

    top.repo.now += 990 * DAY
    top.repo.commits(60)
    top.repo.now += 12 * DAY
    landed = [pin(shas[1]), pin(shas[0])]
    now, top.repo.now = top.repo.now, top.repo.now - 100 * DAY
    top.repo.commit()
    top.repo.now = now
    landed.append(pin(shas[1]))
    if crawled:
        pipeline.ingest(top.url, since=now - DAY)

    assert [roll.sha for roll in asked(pipeline, top, lib, shas[1]).rolls] == landed
    assert [sha for sha, _, _ in carried(pipeline, top, shas[1])] == landed
    assert pipeline.rows("SELECT FROM git.commits WHERE sha = %s", ancient[0]) == []

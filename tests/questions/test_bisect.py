"""`bisect` finds each planted culprit, with Git's word on what every build holds."""

import json
import math
import os
import random
import subprocess

import pytest

import worker
from tests.support.bisecting import commits_in, straight_superproject

pytestmark = pytest.mark.usefixtures("quick_fetches")

SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))


def search(db, top, old, new, verdict, **options):
    """The last answer, and how many tests it took."""
    marks = {"good": [], "bad": [], "skip": []}
    while (answer := db.bisect(top.url, old, new, **marks, **options)).test:
        marks[verdict(answer.test)].append(answer.test.id)
    return answer, sum(map(len, marks.values()))


def planted(top, culprit, *, by_absence=False):
    def verdict(test):
        return "bad" if (culprit in commits_in(top, test.sha, test.pins)) != by_absence else "good"

    return verdict


@pytest.fixture
def rolled(site, project):
    """Eight commits of a library in the second of three. Gives both projects and their commits."""
    top, lib = project(), project()
    theirs = lib.commits(9)
    ours = [top.commit({"lib": lib.at(theirs[0])}), top.commit()]
    ours += [top.commit({"lib": lib.at(theirs[-1])}), top.commit()]
    site.cluster.ingest(top.span(ours[0], ours[-1]), deps=True)
    return top, lib, ours, theirs


@pytest.mark.parametrize("seed", SEEDS)
def test_on_straight_histories_it_takes_one_step_over_halving_at_most(site, db, tmp_path, seed):
    top = straight_superproject(site.host, tmp_path, seed, size=7)
    old, *_, new = top.parents
    site.cluster.ingest(top.span(old, new), deps=True)
    before, after = commits_in(top, old, {}), commits_in(top, new, {})
    culprits = sorted(before ^ after)
    for culprit in random.Random(seed).sample(culprits, min(len(culprits), 6 * len(SEEDS))):
        answer, tests = search(
            db, top, old, new, planted(top, culprit, by_absence=culprit in before)
        )
        assert (answer.culprit.sha, answer.culprit.removed) == (culprit, culprit in before)
        assert tests <= math.ceil(math.log2(len(culprits))) + 1


def test_a_merge_that_is_to_blame_is_searched_within(site, db, project):
    top, lib = project(), project()
    root, *_, pinned = lib.commits(3)
    side = [lib.commit(parents=[root], branch="side"), lib.commit(branch="side")]
    merge = lib.commit(parents=[lib.commit(), side[-1]])
    old, new = (top.commit({"lib": lib.at(sha)}) for sha in (pinned, merge))
    site.cluster.ingest(top.span(old, new), deps=True)
    for culprit in lib.between(pinned, merge):
        assert search(db, top, old, new, planted(top, culprit))[0].culprit.sha == culprit


def test_a_roll_on_a_side_branch_names_what_it_moves(db, project):
    top, lib = project(), project()
    old = top.commit()
    side = top.commit({"lib": lib.at(lib.commit())}, parents=[old], branch="side")
    new = top.commit({"lib": lib.at(lib.repo.tip())}, parents=[old, side])
    culprit = db.bisect(top.url, old, new, bad=side, fetch=True).culprit
    assert (culprit.sha, culprit.unopened) == (side, ["lib"])


def test_two_branches_are_bisected_down_one_and_up_the_other(site, db, project):
    made = project()
    root, fix, old = made.commits(3)
    new = made.commit(parents=[made.commit(parents=[root], branch="next")], branch="next")
    assert db.bisect(made.url, old, new, fetch=True).remaining == 4
    culprit = search(db, made, old, new, planted(made, fix, by_absence=True))[0].culprit
    assert (culprit.sha, culprit.removed) == (fix, True)


def test_skips_leave_the_commits_that_they_hide(db, rolled):
    top, _, ours, theirs = rolled
    is_bad = planted(top, theirs[4])

    def verdict(test):
        return "skip" if test.pins.get("lib") in theirs[3:5] else is_bad(test)

    answer, _ = search(db, top, ours[0], ours[-1], verdict)
    assert (answer.culprit, [each.sha for each in answer.candidates]) == (None, theirs[5:2:-1])
    whole_roll = db.bisect(top.url, ours[1], ours[2], skip=f"{ours[1]}..{theirs[-1][:7]}")
    assert (whole_roll.test, whole_roll.remaining) == (None, 9)


def test_marks_that_cannot_be_are_refused_by_name(db, rolled):
    top, _, ours, theirs = rolled
    for marks, cause in [
        ({"good": theirs[5], "bad": theirs[2]}, f"{theirs[5][:10]} is good, and yet has all"),
        ({"good": ours[1], "bad": ours[1]}, "both good and bad"),
        ({"bad": ours[0]}, "both good and bad"),
        ({"skip": "0123abcd"}, "0123abcd is no build of this range"),
    ]:
        with pytest.raises(worker.UsageError, match=cause):
            db.bisect(top.url, ours[0], ours[-1], **marks)
    with pytest.raises(worker.UsageError, match="backwards"):
        db.bisect(top.url, ours[-1], ours[0])


def test_a_roll_that_was_undone_is_opened_once_it_is_to_blame(db, project):
    top, lib = project(), project()
    first, *_ = theirs = lib.commits(4)
    old, roll = top.commit({"lib": lib.at(first)}), top.commit({"lib": lib.at(theirs[-1])})
    new = top.commit({"lib": lib.at(first)})
    answer = db.bisect(top.url, old, new, bad=roll, fetch=True)
    assert (answer.remaining, answer.test.pins) == (4, {"lib": theirs[-1]})


def test_a_merge_is_opened_against_the_parent_that_leads_to_the_good_end(db, project):
    top, lib = project(), project()
    theirs = lib.commits(3)
    root = top.commit({"lib": lib.at(theirs[0])})
    old, side = top.commit(parents=[root], branch="side"), top.commit(branch="side")
    new = top.commit(parents=[top.commit({"lib": lib.at(theirs[2])}), side])
    answer = db.bisect(top.url, old, new, good=side, fetch=True)
    assert (answer.test.sha, list(answer.test.pins)) == (side, ["lib"])


def test_gclient_is_given_each_pin_by_its_url(site, db, project):
    top, lib = project(), project()
    theirs = lib.commits(3)
    old, new = (top.commit({"lib": lib.at(sha, "DEPS")}) for sha in theirs[::2])
    site.cluster.ingest(top.span(old, new), deps=True)
    assert db.bisect(top.url, old, new).test.commands == [
        f"git checkout --detach {old}",
        f"gclient sync --revision {old} --revision {lib.url}@{theirs[1]}",
    ]


def test_run_finds_it_in_a_real_checkout_of_nested_submodules(site, project, tmp_path):
    top, lib, inner = project(), project(), project()
    theirs = [inner.commit(files={"n": str(n)}) for n in range(7)]
    pins = [lib.commit({"in ner": inner.at(sha)}) for sha in theirs[::6]]
    old, roll = (top.commit({"$(lib)": lib.at(sha)}) for sha in pins)
    new = top.commit()
    subprocess.run(["git", "clone", "-q", top.repo, checkout := tmp_path / "checkout"], check=True)
    command = f"""cd {checkout}; export GIT_ALLOW_PROTOCOL=file
        sh -ec "$BISECT_CHECKOUT" || exit 200
        echo noise; test "$(cat '$(lib)/in ner/n')" -lt 4"""
    result = site.cluster.run("bisect", top.span(old, new), "--run", command, "--json")
    culprit = json.loads(result.stdout)["culprit"]
    assert (culprit["sha"], culprit["rolls"]) == (theirs[4], [roll, pins[1]])

    stopped = site.cluster.run("bisect", top.span(old, new), "--run", "no-such-test", status=1)
    assert "could not run it" in stopped.stderr and "To go on from here" in stopped.stderr

"""`affected` finds who wrote the flaw, and judges each ref by the stories of both commits."""

import json

import pytest

import worker
from tests.support.superprojects import Project

pytestmark = pytest.mark.usefixtures("quick_fetches")

OTHERS = "".join(f"int other_function_{n}(void) {{\n  return {n};\n}}\n" for n in range(9))
SOUND = OTHERS + "int copy(char *out, size_t room) {\n  prepare_output(out);\n  return 1;\n}\n"
FLAWED = SOUND.replace("(out);\n", "(out);\n  memcpy(out, source_buffer, source_length);\n")
WRAPPED = FLAWED.replace("(out, source_buffer, ", "(out,\n         source_buffer, ")


def mended(text):
    return text.replace("source_length);", "smaller_of(room, source_length));")


@pytest.fixture(scope="module")
def case(site, tmp_path_factory):
    """The flawed line is reverted, relanded, wrapped and renamed before it is fixed."""
    made = Project(site.host, tmp_path_factory.mktemp("affected"), "flawed")
    shas = {}

    def land(name, message, files, **more):
        shas[name] = made.commit(message=message + "\n", files=files, **more)
        made.repo.tag(name, shas[name])

    land("root", "Begin", {"a.c": SOUND})
    land("flaw", "Copy it (#12)", {"a.c": FLAWED})
    land("revert", f'Revert "Copy it (#12)"\n\nThis reverts commit {shas["flaw"]}.', {"a.c": SOUND})
    land("reland", f'Reland "Copy it (#12)"\n\nThis is a reland of {shas["flaw"]}', {"a.c": FLAWED})
    land("wrap", "Format", {"a.c": WRAPPED})
    land("move", "Move", {"a.c": None, "lib/b.c": WRAPPED})
    land("tidy", "Tidy", {"lib/b.c": WRAPPED.replace("return 3", "return 33")})
    land("fix", "Bound the copy", {"lib/b.c": mended(WRAPPED.replace("return 3", "return 33"))})
    pick = "{}\n\n(cherry picked from commit {})".format
    side = {"parents": [shas["root"]], "branch": "release"}
    land("flaw-pick", pick("Copy it (#12)", shas["flaw"]), {"a.c": FLAWED}, **side)
    land("fix-pick", pick("Bound the copy", shas["fix"]), {"a.c": mended(FLAWED)}, branch="release")
    land("named", "Mend more\n\nThis broke in #12.", {"c.c": "1\n"})
    return made, shas


def test_the_guess_looks_past_rewraps_renames_and_relands(site, db, case, requests_of):
    made, shas = case
    target = f"{made.url}/+/{shas['fix']}"
    text = site.cluster.run("affected", target).stdout
    assert f"A guess from the code: {shas['flaw'][:10]}" in text and "Or else" in text
    answer = db.affected(made.url, "fix")
    assert [(one.sha, one.evidence) for one in answer.introduced] == [(shas["flaw"], "code")]
    assert answer.candidates[0].reasons[0].startswith("wrote lib/b.c:31")
    assert {ref.ref.split("/")[-1]: ref.status for ref in answer.refs} == {
        **dict.fromkeys(["root", "revert"], "unaffected"),
        **dict.fromkeys(["flaw", "reland", "wrap", "move", "tidy", "flaw-pick"], "affected"),
        **dict.fromkeys(["fix", "fix-pick", "named", "main", "release"], "fixed"),
    }
    assert requests_of("affected", target) == requests_of("contains", target)

    record = json.loads(site.cluster.run("affected", target, "--format=osv", "--offline").stdout)
    (listed,) = record["affected"]
    events = {(kind, sha) for event in listed["ranges"][0]["events"] for kind, sha in event.items()}
    assert events == {
        *(("introduced", shas[name]) for name in ("flaw", "reland", "flaw-pick")),
        *(("fixed", shas[name]) for name in ("revert", "fix", "fix-pick")),
    }
    assert set(listed["versions"]) == {"flaw", "reland", "wrap", "move", "tidy", "flaw-pick"}
    assert record["id"].startswith("x_") and "guess" in record["details"]


def test_what_is_given_or_named_comes_before_a_guess(site, db, case):
    made, shas = case
    site.cluster.ingest(made.url)

    def asked(fix, **options):
        answer = db.affected(made.url, fix, **options)
        affected = {ref.ref.split("/")[-1] for ref in answer.refs if ref.status == "affected"}
        return [(one.sha, one.evidence) for one in answer.introduced], affected

    assert asked("fix", introduced="move") == ([(shas["move"], "given")], {"move", "tidy"})
    assert asked("named", refs="fix") == ([(shas["flaw"], "message")], {"fix"})
    reverted = asked("revert", refs=["root", "flaw", "revert"])
    assert reverted == ([(shas["flaw"], "message")], {"flaw"})
    with pytest.raises(worker.UsageError, match="does not come before the fix"):
        asked("flaw", introduced="fix")


def test_who_took_a_condition_away_comes_before_who_wrote_the_line(db, project):
    made = project()
    guarded = FLAWED.replace("  memcpy", "  if (is_experimental)\n    memcpy")
    _, wrote, freed, fix = (
        made.commit(files={"a.c": text}) for text in (SOUND, guarded, FLAWED, mended(FLAWED))
    )
    first, second, *_ = db.affected(made.url, fix, fetch=True).candidates
    assert (first.sha, second.sha) == (freed, wrote)
    assert first.reasons[0].startswith("took away `if (is_experimental)` around a.c:30")


def test_the_test_that_shows_a_flaw_is_not_its_cause(db, project):
    made = project()
    wrote = made.commit(files={"a.c": FLAWED})
    made.commit(files={"test/a.c": "DISABLED_copy(source_length, room);\n"})
    fix = made.commit(files={"a.c": mended(FLAWED), "test/a.c": "copy(source_length, room);\n"})
    assert [one.sha for one in db.affected(made.url, fix, fetch=True).candidates] == [wrote]


def test_with_nothing_to_go_by_no_ref_is_called_unaffected(site, project):
    made = project()
    made.repo.tag("v1", made.commit())
    result = site.cluster.run("affected", f"{made.url}/+/{made.commit()}", "--json", status=1)
    assert json.loads(result.stdout)["counts"] == {
        "affected": 0,
        "fixed": 1,
        "unaffected": 0,
        "unknown": 1,
    }

"""What messages say, as it is stored, and as `db rederive` works it out again."""

import json
import random
import re

from tests.models.sql.asking import ask
from tests.support.gitiles import GitRepository
from tests.system.migrations.releases import VERSIONS

NAMES_MIGRATION = VERSIONS / "0003" / "30_names.sql"
VIEWS = ("commits", "trailers", "commit_links", "commit_bugs", "commit_positions")


def test_links_bugs_and_positions_are_stored(project):
    cases, rows = project.repo.cases, project.cluster.rows
    assert set(rows("TABLE git.commit_links")) == {
        (cases["revert"], "revert", cases["risky"]),
        (cases["reland"], "reland", cases["risky"]),
        (cases["pick"], "cherry-pick", cases["fix"]),
    }
    assert set(rows("TABLE git.commit_bugs")) == {
        (cases["fix"], "4242", True),
        (cases["risky"], "77", False),
    }
    assert (cases["fix"], "refs/heads/main", 1200345) in rows("TABLE git.commit_positions")


def test_rederive_mends_what_older_rules_stored_with_no_host(pipeline, host, repo):
    old = repo.commit("Old\n\nBug: 1\n")
    new = repo.commit(f"Undo\n\nThis reverts commit {old}.\n\nCr-Commit-Position: refs/x@{{#2}}\n")
    untouched = [repo.commit(files={}) for _ in range(1001)]
    pipeline.ingest(host.add("repo", GitRepository(repo)))
    right = {view: sorted(pipeline.rows(f"TABLE git.{view}")) for view in VIEWS}
    pipeline.rows(
        """DELETE FROM ingest.trailers; DELETE FROM ingest.commit_positions;
           UPDATE ingest.commit_bugs SET fixes = true;
           UPDATE ingest.commit_links SET kind = 'reland';
           UPDATE ingest.commits SET subject = '?' WHERE subject = 'Old'"""
    )
    host.requests.clear()

    assert pipeline.run("db", "rederive").stdout == "Read 1,003 messages; 2 changed.\n"
    assert {view: sorted(pipeline.rows(f"TABLE git.{view}")) for view in VIEWS} == right
    assert "0 changed" in pipeline.run("db", "rederive").stdout
    again = pipeline.column("SELECT sha FROM git.feed(%s, 10)", len(untouched) + 2)
    assert sorted(again) == sorted([old, new]) and host.requests == []


def test_status_says_that_rederive_is_due_until_it_has_made_the_new_ties(pipeline, host, repo):
    repo.commit(files={"a": "0\n"})
    sha = repo.commit("Set a\n", {"a": "1\n"})
    revert = repo.commit('Revert "It"\n', {"a": "0\n"})
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    pipeline.rows("DELETE FROM ingest.commit_names; DELETE FROM ingest.revert_checksums")
    # What the upgrade does, on a database that has commits.
    pipeline.rows(re.search("INSERT INTO ingest.rederive_due .*", NAMES_MIGRATION.read_text())[0])
    assert "gitiles-ingest db rederive" in pipeline.run("status").stdout
    pipeline.run("db", "rederive")
    assert pipeline.json("status", "--json")["rederive_due"] is False
    assert pipeline.column("SELECT sha FROM git.story(%s, %s)", url, sha) == [sha, revert]


def test_a_trailer_is_found_by_its_key_on_either_side_of_what_a_b_tree_takes(pipeline, host, repo):
    noise = "k" + random.Random(0).randbytes(2000).hex()
    keys = [noise[:length] for length in (999, 1000, 1001, 4000)]
    repo.commit("Keys\n\n" + "".join(f"{key}: {len(key)}\n" for key in keys))
    pipeline.ingest(host.add("repo", GitRepository(repo)))
    with pipeline.connect() as connection:
        connection.execute("SET enable_seqscan = off; SET enable_indexscan = off")
        for key in keys:
            found = ask(connection, "SELECT value FROM git.trailers WHERE key = %s", key)
            assert found == [str(len(key))]


def test_very_long_values_are_stored_whole_and_found_by_index(pipeline, tmp_path):
    long = random.Random(0).randbytes(50_000).hex()  # does not compress
    bug = f"https://example.org/{long[:9000]}/issues/1"
    person = {"name": "Long", "email": long, "time": "Thu Apr 07 21:29:13 2022 -0400"}
    for digit in "12":
        change = {"type": "rename", "score": 100, "old_path": long, "new_path": f"{long}/{digit}"}
        change |= {"old_id": "a" * 40, "new_id": "a" * 40, "old_mode": 33188, "new_mode": 33188}
        commit = {"commit": digit * 40, "tree": "b" * 40, "parents": [], "tree_diff": [change]}
        message = f"Long\n\nK{long}: {long}\nBug: {bug}\n"
        commit |= {"author": person, "committer": person, "message": message}
        (tmp_path / f"{digit}.json").write_text(json.dumps(commit))
    pipeline.ingest(tmp_path)
    with pipeline.connect() as connection:
        connection.execute("SET enable_seqscan = off")
        for source, value in {
            "commits WHERE author_email = %s": long,
            "file_changes WHERE path ^@ %s": f"{long}/",
            "trailers WHERE key = %s": f"k{long}",
            "trailers WHERE value = %s": long,
            "commit_bugs WHERE bug = %s": bug,
        }.items():
            found = ask(connection, f"SELECT sha FROM git.{source} ORDER BY 1", value)
            assert found == ["1" * 40, "2" * 40], source

"""What messages say, as it is stored, and as `db rederive` works it out again."""

import json
import random
from contextlib import closing

import msgspec

from tests.models.sql.asking import ask
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from worker.db import commits, messages
from worker.db.connection import Database
from worker.db.feed import News
from worker.records import Commit, ParsedMessage

VIEWS = ("commits", "trailers", "commit_links", "commit_bugs", "commit_positions")
STORY = "SELECT sha FROM git.story(%s, %s)"
AS_AFTER_AN_UPGRADE = """
DELETE FROM ingest.commit_names; DELETE FROM ingest.revert_checksums;
INSERT INTO ingest.outdated_messages SELECT id FROM ingest.commits
"""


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


def reverted_by_title(repo) -> list[str]:
    repo.commit(files={"a": "0\n"})
    return [repo.commit("Set a\n", {"a": "1\n"}), repo.commit('Revert "It"\n', {"a": "0\n"})]


def test_after_an_upgrade_the_scheduler_reads_the_messages_again(pipeline, host, repo):
    shas, url = reverted_by_title(repo), host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    pipeline.rows(AS_AFTER_AN_UPGRADE)
    eventually(lambda: pipeline.column(STORY, url, shas[0]) == shas)
    assert pipeline.json("status", "--json")["rederive_due"] is False


def test_a_question_reads_again_only_its_own_repository(cluster, host, repo, tmp_path):
    other = type(repo)(tmp_path / "other.git")
    other.commit("Another\n")
    shas, url = reverted_by_title(repo), host.add("repo", GitRepository(repo))
    cluster.run("ingest", url, host.add("other", GitRepository(other)))
    cluster.rows(AS_AFTER_AN_UPGRADE)
    id_ = cluster.value("SELECT ingest.repository_id(%s)", url)
    with closing(Database(cluster.settings)) as database:
        assert not messages.catch_up(database, id_, seconds=0)
        assert cluster.column(STORY, url, shas[0]) == shas[:1]
        assert messages.catch_up(database, id_)
    assert cluster.column(STORY, url, shas[0]) == shas
    assert cluster.json("status", "--json")["rederive_due"] is True


def test_a_commit_that_an_older_release_staged_is_read_again(pipeline):
    staged = msgspec.json.decode(b'["Fix", [], [], [], []]', type=ParsedMessage)
    commit = Commit("a" * 40, "b" * 40, [], None, None, "Fix\n\nBug: 7\n", staged, [], True)
    with pipeline.enqueue_through.transaction() as tx:
        commits.upsert(tx, [commit], News())
    assert eventually(lambda: pipeline.column("SELECT bug FROM git.commit_bugs")) == ["7"]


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

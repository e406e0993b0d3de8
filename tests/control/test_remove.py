import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest
from psycopg.errors import SerializationFailure

from models import Base
from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import Generated, GitRepository
from tests.support.histories import Repo
from tests.support.superprojects import Project
from worker.control import failures, remove, watches
from worker.db import commits, merging, removal, repositories
from worker.db.connection import Database
from worker.db.feed import News
from worker.ledger.job import Options

SEEDS = range(int(os.environ.get("TEST_FORK_SEEDS", "1")))
COLUMNS = """
SELECT table_name::text, column_name::text FROM information_schema.columns
JOIN information_schema.tables USING (table_schema, table_name)
WHERE table_schema = 'ingest' AND table_type = 'BASE TABLE'
  AND column_name ~ '(commit|repository)_id$'
"""
BLANKS = "SELECT * FROM git.feed(0, 1000000) WHERE repository IS NULL OR sha IS NULL"
TALLIES = """
SELECT (SELECT commits FROM ingest.feed_counter) - (SELECT count(*) FROM ingest.commits),
       (SELECT coalesce(sum(commits), 0) FROM ingest.repository_tallies)
       - (SELECT count(*) FROM ingest.repository_commits)
"""


def assert_nothing_dangles(cluster):
    for table, column in cluster.rows(COLUMNS):
        owner = "commits" if column.endswith("commit_id") else "repositories"
        live = "(finished_at IS NULL OR state = 'failed')" if table == "jobs" else "true"
        dangling = f"{live} AND {column} <> 0 AND {column} NOT IN (SELECT id FROM ingest.{owner})"
        assert cluster.rows(f"SELECT '{table}' FROM ingest.{table} WHERE {dangling}") == []
    assert cluster.rows(BLANKS) == [] and cluster.rows(TALLIES) == [(0, 0)]


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    """Two forks that share 150 commits, and have 5 each of their own."""
    folder = tmp_path_factory.mktemp("forks")
    made = SimpleNamespace(a=Repo(folder / "a.git"), b=Repo(folder / "b.git"))
    for name, repo in vars(made).items():
        repo.tag("v1", repo.commits(150)[70])
        for number in range(5):
            repo.commit(f"Only in {name}\n\nBug: {number}\n")
    return made


@pytest.fixture
def forks(host, histories):
    return [host.add(name, GitRepository(repo)) for name, repo in vars(histories).items()]


def test_every_table_that_names_a_repository_or_a_commit_is_handled(pipeline):
    found = pipeline.rows(COLUMNS)
    assert {column for _, column in found} == {"repository_id", "commit_id"}
    with_repository = {table for table, column in found if column == "repository_id"}
    assert with_repository == merging.RULES.keys(), "Say in db/merging.py what a rename does to it."
    removed = [*removal.repository_tables(), *removal.commit_tables()]
    assert {table for table, _ in found} == {*removal.APART, *(table.name for table in removed)}
    keys = """SELECT DISTINCT attname::text FROM pg_constraint, pg_attribute
              WHERE attrelid = conrelid AND attnum = ANY (conkey)
                AND confrelid::regclass::text IN ('ingest.repositories', 'ingest.commits')"""
    assert set(pipeline.column(keys)) <= {"repository_id", "commit_id"}


# The tables that name neither a repository nor a commit. A new one must be put in one of these.
CLEARED_BY_A_STEP = {"commits", "paths", "range_commits", "repositories", "staging", "watches"}
OF_NO_REPOSITORY = {
    *("alembic_version", "bot_patterns", "feed_counter", "first_era", "log_sizes"),
    *("minute_tallies", "processes", "rederive_due", "removed_repositories", "time_marks"),
    "wakeups",
}


def test_every_table_says_whose_its_rows_are():
    tables = Base.metadata.sorted_tables
    unowned = {t.name for t in tables if not {"repository_id", "commit_id"} & {*t.columns.keys()}}
    assert unowned <= CLEARED_BY_A_STEP | OF_NO_REPOSITORY, "Say what `repo remove` does to it."


def contents(cluster):
    """Every row of every table, as text."""
    tables = cluster.column("SELECT tablename::text FROM pg_tables WHERE schemaname = 'ingest'")
    return {t: sorted(cluster.column(f"SELECT t::text FROM ingest.{t} t")) for t in tables}


def test_nothing_that_only_it_held_stays_in_any_table(pipeline, database, host, tmp_path):
    lib, other, top = (Project(host, tmp_path, name) for name in ("lib", "other", "top"))
    shas = lib.commits(2)
    other.commit({"lib": lib.at(shas[0], "DEPS")}, files={"shared.txt": "other"})
    pipeline.ingest(lib.url, other.url, deps=True, patches=True)
    before = contents(pipeline)

    for number, sha in enumerate(shas):
        pins = {
            "lib": lib.at(sha, "DEPS"),
            "secret/far": lib.at(f"{number}" * 40, "DEPS", url="https://secret.example/x"),
            "secret/missing": lib.at(f"{number}" * 40, url=f"{host.url}/secret-missing"),
            "secret/listed": lib.at(sha, "manifest"),
        }
        files = {"secret.txt": sha, "shared.txt": sha, ".mailmap": "Secret <secret@example.org>"}
        message = f"Revert secret\n\nThis reverts commit {'5' * 40}.\n\nBug: secret:{number}1\n"
        top.commit(pins, files=files, message=message)
    side = top.commit(parents=[next(iter(top.parents))], branch="secret-side")
    top.repo.tag("secret-tag", top.commit(parents=[top.repo.tip(), side]), "Secret")
    targets = top.url, top.span("secret-side", "secret-tag"), f"{top.url}/+log/secret-typo"
    pipeline.ingest(*targets, deps=True, patches=True)
    filled = {table for table, rows in contents(pipeline).items() if "secret" in str(rows)}
    assert filled >= {"commits", "jobs", "paths", "pin_files", "pin_sets", "refs", "repositories"}

    remove.remove(database, top.url)
    after = contents(pipeline)
    traces = ["secret", b"secret".hex(), *top.parents]
    for table, rows in after.items():
        assert [row for row in rows if any(trace in row.lower() for trace in traces)] == []
        if table not in {*OF_NO_REPOSITORY, "jobs"}:
            assert (table, rows) == (table, before[table])

    pipeline.ingest(top.url)  # by a worker that remembers the paths that went
    oracle.assert_mirrors(pipeline, top.url, top.repo)


def test_it_says_what_will_go_and_leaves_the_fork_and_its_cursors(pipeline, host, forks, histories):
    a, b = forks
    pipeline.ingest(a, f"{a}/+/{histories.a.tip()}", f"{a}/+log/v1..main")
    summary = pipeline.run("ingest", b).stdout
    assert "5 new, 150 already stored for another repository, 0 already stored" in summary
    pipeline.ingest(f"{a}/+log/no-such-branch")
    feed = pipeline.rows("SELECT * FROM git.feed(0, 1000) WHERE repository = %s", b)

    said = pipeline.run("repo", "remove", a, status=2).stderr
    assert "5 commits, 2 refs, 1 failure" in said and "150 commits that other" in said
    assert "--yes" in said
    oracle.assert_mirrors(pipeline, a, histories.a)

    pipeline.run("repo", "remove", "a", "--yes")
    oracle.assert_mirrors(pipeline, b, histories.b)
    assert pipeline.column("SELECT url FROM git.repositories") == [b]
    assert pipeline.value("SELECT count(*) FROM git.commits") == 155
    assert pipeline.rows("SELECT * FROM git.feed(0, 1000)") == feed
    assert_nothing_dangles(pipeline)


def test_a_removal_that_is_cut_short_anywhere_shows_no_blank_and_resumes(
    pipeline, database, forks, monkeypatch
):
    pipeline.ingest(forks[0])
    monkeypatch.setattr(remove, "_FIRST_BATCH", 40)
    for allowed in count(1, 2):
        begun = (database.transaction() for _ in range(allowed))
        with suppress(StopIteration, RuntimeError):  # the latter from within a generator
            remove.remove(SimpleNamespace(transaction=begun.__next__), forks[0])
            break
        assert pipeline.rows(BLANKS) == [] and pipeline.rows(TALLIES) == [(0, 0)]
        if pipeline.rows("TABLE git.refs"):
            assert pipeline.value("SELECT count(*) FROM git.commits") == 155
    assert allowed > 10
    assert pipeline.rows("TABLE git.commits") == pipeline.rows("TABLE git.repositories") == []
    assert_nothing_dangles(pipeline)


def test_a_commit_is_never_both_adopted_and_removed(pipeline, database, host):
    url = host.add("a", Generated(2))
    pipeline.ingest(url)
    first, second = pipeline.column("SELECT id FROM ingest.commits ORDER BY id")
    with database.transaction() as tx:
        ids = repositories.ensure(tx, [url, f"{url}-fork"])
    with ThreadPoolExecutor() as pool, closing(Database(pipeline.settings)) as store:
        with store.transaction() as tx:
            commits.link(tx, {(first, ids[f"{url}-fork"])}, News())
            removing = pool.submit(remove.remove, database, url)
            eventually(lambda: pipeline.column("SELECT id FROM ingest.commits") == [first])
        assert removing.result() == 1
        assert pipeline.column("SELECT id FROM ingest.commits") == [first]
        with pytest.raises(SerializationFailure), store.transaction() as tx:
            commits.link(tx, {(second, ids[f"{url}-fork"])}, News())


@pytest.mark.parametrize("seed", SEEDS)
def test_removing_a_fork_while_the_other_is_crawled_leaves_that_whole(
    pipeline, database, forks, histories, monkeypatch, seed
):
    chance, (a, b) = random.Random(seed), forks
    pipeline.ingest(a)
    monkeypatch.setattr(remove, "_FIRST_BATCH", 10)
    monkeypatch.setattr(remove, "_LARGEST_BATCH", 10)
    start, batches = chance.randrange(12), count()

    def between_batches(_):
        if (number := next(batches)) == start:
            pipeline.enqueue(b)
        if number >= start:
            time.sleep(chance.uniform(0, 0.08))

    remove.remove(database, a, between_batches)
    pipeline.wait_until_idle()
    oracle.assert_mirrors(pipeline, b, histories.b)
    assert pipeline.value("SELECT count(*) FROM git.commits") == 155
    assert pipeline.failures() == []
    assert_nothing_dangles(pipeline)


def test_a_watch_of_its_host_does_not_bring_it_back_until_someone_asks(pipeline, database, host):
    a, b = (host.add(name, Generated(2, seed=seed)) for seed, name in enumerate("ab"))

    def run_the_watch():
        with database.transaction() as tx:
            watches.add(tx, host.url, Options(), all_repos=True, schedule=timedelta(hours=1))
        eventually(lambda: pipeline.value("SELECT next_run_at > now() FROM ingest.watches"))
        pipeline.wait_until_idle()
        return sorted({request.path[1] for request in host.requests if "+" in request.path})

    assert run_the_watch() == ["a", "b"]
    remove.remove(database, a)
    host.requests.clear()
    assert run_the_watch() == ["b"]
    assert pipeline.column("SELECT url FROM git.repositories") == [b]
    pipeline.ingest(a)
    host.requests.clear()
    assert run_the_watch() == ["a", "b"]


def test_a_mistyped_repository_goes_with_its_last_failure(pipeline, database, host):
    url = f"{host.url}/mistyped"
    first, second = pipeline.ingest(url, f"{url}/+log/main")
    assert f"gitiles-ingest forget {first}" in pipeline.run("failures").stdout
    for id_, left in ((first, [url]), (second, [])):
        with database.transaction() as tx:
            failures.forget(tx, [id_])
        assert pipeline.column("SELECT url FROM git.repositories") == left

"""A path's ID always leads back to that path, whatever a connection remembers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.cluster import eventually
from worker.db import paths
from worker.db.connection import Database

NAMES = {"a", "dir/b", 'quote"\\ {,}', "NULL", "é\n😀"}
A_CHANGE = """
INSERT INTO ingest.file_changes (commit_id, path_id, position, change)
VALUES (1, %(path)s, 0, 'add')
"""


@pytest.fixture
def database(cluster):
    with closing(Database(cluster.settings, pipeline=True)) as made:
        yield made


def assert_identified(database, names):
    with database.transaction() as tx:
        ids = paths.identify(tx, names)
        stored = dict(tx.rows("SELECT id, path FROM ingest.paths"))
    assert {name: stored.get(ids[name]) for name in names} == {name: name for name in names}


def test_a_path_is_added_once_even_by_a_connection_that_forgot_it(cluster, database):
    assert_identified(database, NAMES)
    database.close()
    assert_identified(database, NAMES | {"new"})
    assert sorted(cluster.column("SELECT path FROM ingest.paths")) == sorted(NAMES | {"new"})


def test_a_known_path_is_not_looked_up_until_the_memory_is_full(database, monkeypatch):
    scans = "SELECT pg_stat_get_xact_numscans('ingest.paths_whole'::regclass)"
    with database.transaction() as tx:
        paths.identify(tx, NAMES)
        before = tx.value(scans)
        paths.identify(tx, NAMES)
        assert tx.value(scans) == before
        monkeypatch.setattr(paths, "_MEMORY_BYTES", 100)
        assert paths.identify(tx, {"a"}).keys() == {"a"}
        assert tx.value(scans) == before + 1


def test_ids_from_a_transaction_that_rolled_back_are_forgotten(cluster, database):
    assert_identified(database, {"kept"})
    with pytest.raises(InterruptedError), database.transaction() as tx:
        paths.identify(tx, NAMES)
        cluster.rows("INSERT INTO ingest.paths (path) VALUES ('from another writer')")
        paths.identify(tx, {"from another writer"})
        raise InterruptedError
    assert_identified(database, NAMES)


def test_ids_are_forgotten_when_the_table_is_filled_anew(cluster, database):
    assert_identified(database, {"a"})
    assert_identified(database, {"b"})
    cluster.rows("TRUNCATE ingest.paths RESTART IDENTITY")
    cluster.rows("INSERT INTO ingest.paths (path) VALUES ('other'), ('b')")
    assert_identified(database, {"a", "b"})


def test_writers_of_one_new_path_do_not_wait_for_each_other(cluster, database):
    with database.transaction() as first, database.transaction() as second:
        second.run("SET LOCAL lock_timeout = '5s'")
        ids = [paths.identify(tx, {"a"})["a"] for tx in (first, second)]
    assert cluster.column("SELECT id FROM ingest.paths WHERE path = 'a' ORDER BY id") == ids


def test_a_path_that_a_writer_is_using_is_not_deleted_under_it(cluster, database):
    def delete_unused():
        with closing(Database(cluster.settings)) as other, other.transaction() as tx:
            paths.delete_unused(tx, 0)

    assert_identified(database, {"unused"})
    assert_identified(database, {"used"})
    with ThreadPoolExecutor() as pool, database.transaction() as tx:
        id_ = paths.identify(tx, {"used"})["used"]
        pool.submit(delete_unused)
        eventually(lambda: cluster.rows("SELECT true FROM pg_locks WHERE NOT granted"))
        tx.run(A_CHANGE, path=id_)
    assert cluster.column("SELECT path FROM ingest.paths") == ["used"]
    assert_identified(database, {"unused", "used"})

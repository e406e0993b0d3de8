"""Packed rows read back as the records that they were made from."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from msgspec.structs import replace

from tests.support.cluster import IS_WAITED_FOR, eventually
from worker import formats
from worker.db import commits
from worker.db.connection import Database
from worker.db.feed import News
from worker.records import Commit, FileChange, Person

OLD, NEW = b"\x01" * 20, b"\xff" * 20
FILES = [
    FileChange("modify", "é\t\\.", None, OLD, NEW, 0o100644, 0o100755, None),
    FileChange("modify", "no IDs", None, None, None, None, None, None),
    FileChange("add", "added", None, None, NEW, None, 0o160000, None),
    FileChange("delete", "deleted", None, OLD, None, 0o120000, None, None),
    FileChange("rename", "to", "from 😀", OLD, NEW, 0o100644, 0o100644, 0),
]
FIELDS = "change::text, path, source_path, old_id, new_id, old_mode, new_mode, similarity"


def record(digit: str, **fields) -> Commit:
    plain = Commit(digit * 40, "f" * 40, [], None, None, "", formats.parse_message(""), [], True)
    return replace(plain, **fields)


def store(cluster, *records) -> dict[str, int]:
    with (
        closing(Database(cluster.settings, pipeline=True)) as database,
        database.transaction() as tx,
    ):
        return commits.upsert(tx, records, News())


def test_every_shape_of_file_is_kept_in_order_across_chunks(cluster, monkeypatch):
    monkeypatch.setattr(commits, "_FILES_AT_ONCE", 3)
    ids = store(cluster, record("1", files=FILES), record("2", files=FILES[:1]))
    rows = cluster.rows(f"""
        SELECT commit_id, position, {FIELDS}
        FROM ingest.file_changes JOIN ingest.paths ON id = path_id""")
    assert {(id_, n): FileChange(*rest) for id_, n, *rest in rows} == {
        (ids["2" * 40], 0): FILES[0],
        **{(ids["1" * 40], n): file for n, file in enumerate(FILES)},
    }


def test_times_at_the_ends_of_postgres_range_are_exact(cluster):
    first, last = -210_866_803_200, 9_224_318_015_999
    people = {"author": Person("", "", first, -5999), "committer": Person("", "", last, None)}
    store(cluster, record("1", **people), record("2", parents=["3" * 40, "1" * 40], files=None))
    assert cluster.rows("""
        SELECT authored_at::text, committed_at = '294276-12-31 23:59:59Z', author_utc_offset,
               committer_utc_offset, parents, parents = '{}'
        FROM git.commits ORDER BY sha""") == [
        ("4714-11-24 00:00:00+00 BC", True, -5999, None, [], True),
        (None, None, None, None, ["3" * 40, "1" * 40], False),
    ]


def test_a_writer_that_loses_the_race_for_a_commit_stores_the_others(cluster):
    shared = record("2", files=FILES)
    with closing(Database(cluster.settings)) as database, ThreadPoolExecutor() as pool:
        with database.transaction() as tx:
            won = commits.upsert(tx, [shared], News())
            loser = pool.submit(store, cluster, record("1"), shared, record("3"))
            eventually(lambda: tx.value(IS_WAITED_FOR))
        ids = loser.result()
    assert ids == dict(cluster.rows("SELECT sha, id FROM ingest.commits"))
    assert (len(ids), ids[shared.sha]) == (3, won[shared.sha])
    assert cluster.value("SELECT count(*) FROM git.file_changes") == len(FILES)


def test_writers_whose_transactions_overlap_share_the_paths_that_were_added_ahead(cluster):
    files = [replace(FILES[0], path=f"file{number}") for number in range(500)]
    with ExitStack() as stack:
        for digit in "12":
            database = stack.enter_context(closing(Database(cluster.settings, pipeline=True)))
            records = [record(digit, files=files)]
            commits.add_paths_ahead(database, records)
            commits.upsert(stack.enter_context(database.transaction()), records, News())
    assert cluster.value("SELECT count(*) FROM ingest.paths") == len(files)
    assert cluster.rows("SELECT sha, path FROM git.file_changes ORDER BY sha, position") == [
        (digit * 40, file.path) for digit in "12" for file in files
    ]

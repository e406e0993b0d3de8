"""Exports, as DuckDB and a JSON parser read them."""

import hashlib
import json
import resource
import subprocess
import sys
from contextlib import closing

import duckdb
import psycopg
import pytest
from psycopg.sql import SQL

from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo, odd_repository
from tests.support.shared import SHARED, needs_shared
from worker.db.connection import Database
from worker.errors import NotStoredError, UsageError
from worker.query.export import snapshot, views

TIME = "timestamp with time zone"
DUCKDB_TYPES = {"text": "VARCHAR", "text[]": "VARCHAR[]"}
AWKWARD = ["", "\\.", "\\N", '"', '\ufeffa,"b"\r\n\n\\.\n\x01\x02\x1f', "NULL", "x" * 100_000]


def export(cluster, folder, format_="parquet", **options):
    with closing(Database(cluster.settings)) as database:
        return snapshot.export(database, folder, format_, **options)


def duck(query):
    with duckdb.connect() as connection:
        return connection.execute(query).fetchall()


def shas(folder, view="commits"):
    return sorted(sha for (sha,) in duck(f"SELECT DISTINCT sha FROM '{folder}/{view}.parquet'"))


@pytest.fixture(scope="module")
def odd(postgres, tmp_path_factory):
    repo = odd_repository(tmp_path_factory.mktemp("odd") / "repo.git")
    for message in AWKWARD:
        repo.commit(message)
    repo.commit(time=253_402_300_800)  # the year 10000
    with postgres.cluster() as cluster:
        with Gitiles() as host:
            cluster.run("ingest", host.add("odd", GitRepository(repo)))
        with closing(Database(cluster.settings)) as database, database.transaction() as tx:
            cluster.views = views.listing(tx)
        yield cluster


def test_every_view_is_exported_and_none_of_a_users(odd, tmp_path):
    ours = odd.column("SELECT viewname FROM pg_views WHERE schemaname = 'git'")
    odd.rows("CREATE VIEW git.mine AS SELECT sha FROM git.commits")
    manifest = export(odd, tmp_path)
    odd.rows("DROP VIEW git.mine")
    assert {path.name for path in tmp_path.iterdir()} == {
        "export.json",
        *(f"{name}.parquet" for name in ours),
    }
    assert manifest.rows == {name: odd.value(f"SELECT count(*) FROM git.{name}") for name in ours}


def test_parquet_has_each_value_exactly_and_typed(odd, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "_CHUNK_BYTES", 2000)
    monkeypatch.setattr("worker.query.export.parquet._ROW_GROUP_BYTES", 5000)
    export(odd, tmp_path)
    for view in odd.views:
        file = f"'{tmp_path}/{view.name}.parquet'"
        assert [row[:2] for row in duck(f"DESCRIBE FROM {file}")] == [
            (name, DUCKDB_TYPES.get(type_, type_.upper())) for name, type_ in view.columns.items()
        ]

        def values(microseconds, columns=view.columns):
            return ", ".join(
                (microseconds if t == TIME else "{}").format(n) for n, t in columns.items()
            )

        stored = odd.rows(
            f"SELECT {values('(extract(epoch FROM {}) * 1e6)::bigint')} FROM git.{view.name}"
        )
        read = duck(f"SELECT {values('epoch_us({})')} FROM {file}")
        assert sorted(read, key=repr) == sorted(stored, key=repr), view.name
    assert set(AWKWARD) <= {m for (m,) in duck(f"SELECT message FROM '{tmp_path}/commits.parquet'")}


def test_json_lines_have_each_value_exactly(odd, tmp_path):
    manifest = export(odd, tmp_path, "jsonl")
    with odd.connect() as connection:
        connection.execute("SET TIME ZONE 'UTC'")
        for view in odd.views:
            stored = [
                row for (row,) in connection.execute(f"SELECT to_json(v) FROM git.{view.name} v")
            ]
            read = list(
                map(json.loads, (tmp_path / f"{view.name}.jsonl").read_bytes().splitlines())
            )
            assert sorted(read, key=repr) == sorted(stored, key=repr), view.name
            assert manifest.rows[view.name] == len(stored)


def test_what_is_stored_meanwhile_is_all_in_the_next_export(pipeline, host, repo, tmp_path):
    url, old, new = host.add("repo", GitRepository(repo)), repo.commits(3), []
    pipeline.ingest(url)

    def push(view, rows):
        if not new:
            new.extend(repo.commits(2))
            pipeline.ingest(url)

    first = export(pipeline, tmp_path / "1", on_view=push)
    printed = pipeline.run("export", tmp_path / "2", "--after", first.cursor).stdout
    assert (first.cursor, printed) == (3, "5\n")
    for folder, expected in (tmp_path / "1", old), (tmp_path / "2", new):
        for view in ("commits", "file_changes", "commit_people", "repository_commits"):
            assert shas(folder, view) == sorted(expected)
        assert shas(folder, "refs") == expected[-1:]
    pipeline.ingest(f"{url}/+/{old[0]}", patches=True)
    export(pipeline, tmp_path / "3", after=5)
    assert duck(f"SELECT sha, lines_added FROM '{tmp_path}/3/file_changes.parquet'") == [
        (old[0], 1)
    ]
    assert shas(tmp_path / "3", "refs") == new[-1:]


def test_a_repository_is_exported_without_its_forks_commits(pipeline, host, repo, tmp_path):
    fork = Repo(tmp_path / "fork.git")
    common, own = repo.commits(2), fork.commits(3)
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    pipeline.ingest(host.add("fork", GitRepository(fork)))
    rows = export(pipeline, tmp_path / "1", repository="repo").rows
    assert shas(tmp_path / "1") == shas(tmp_path / "1", "file_changes") == sorted(common)
    assert (rows["repositories"], rows["refs"], rows["repository_commits"]) == (1, 1, 2)
    assert export(pipeline, tmp_path / "2", repository=url, after=2).rows["commits"] == 0
    export(pipeline, tmp_path / "3", repository="fork", after=2)
    assert shas(tmp_path / "3") == sorted(own)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"after": 10**30}, UsageError, "no cursor of this database"),
        ({"repository": "http://127.0.0.1:1/\udcff"}, UsageError, "not UTF-8"),
        ({"only": ["comits"]}, UsageError, "no view comits"),
        ({"repository": "http://127.0.0.1:1/none"}, NotStoredError, "not stored"),
    ],
)
def test_a_wrong_call_is_refused_and_writes_nothing(odd, tmp_path, options, error, cause):
    with pytest.raises(error, match=cause):
        export(odd, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("last", [3, 30_000])
def test_rows_that_an_error_cuts_short_are_not_taken_for_all(odd, last):
    query = SQL("SELECT 1 / ({0} - n) FROM generate_series(1, {0}) n").format(last)
    with (
        pytest.raises(psycopg.errors.DivisionByZero),
        closing(Database(odd.settings)) as database,
        database.transaction() as tx,
    ):
        list(views.chunks(tx, query, SQL("FORMAT csv")))


def test_ctrl_c_as_a_copy_begins_is_only_an_interruption(odd, tmp_path, monkeypatch):
    def interrupted(tx, *_):
        tx.driver.pgconn.send_query(b"COPY (TABLE git.commits) TO STDOUT")
        raise KeyboardInterrupt

    monkeypatch.setattr(views, "chunks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(odd, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_an_earlier_export_is_never_replaced(odd, tmp_path):
    export(odd, tmp_path, only=["git.Commits"])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UsageError, match="a folder of its own"):
        export(odd, tmp_path, after=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before and len(before) == 2


def test_without_pyarrow_it_says_how_to_get_it(odd, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match="pip install"):
        export(odd, tmp_path)
    assert export(odd, tmp_path, "jsonl").rows["commits"]


@pytest.mark.parametrize("format_", snapshot.FORMATS)
def test_a_write_that_fails_is_one_line_and_leaves_no_file(odd, tmp_path, format_):
    result = subprocess.run(
        [*odd.command, "export", tmp_path, "--format", format_],
        env=odd.env | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "") and "File too large" in line
    assert list(tmp_path.iterdir()) == []


@needs_shared
def test_duckdb_finds_gits_figures_in_irees_export(iree_cluster, tmp_path):
    facts = json.loads((SHARED / "gitiles/iree/facts.json").read_text())
    export(iree_cluster, tmp_path)
    (totals,) = duck(f"""
        SELECT count(*), count(*) FILTER (is_merge), sum(len(parents)),
               list(sha ORDER BY sha) FILTER (parents = []),
               sum(epoch_ms(authored_at) // 1000), sum(epoch_ms(committed_at) // 1000)
        FROM '{tmp_path}/commits.parquet'""")
    names = "commit_count merge_count parent_edge_count root_commits author_time_sum"
    assert list(totals) == [facts[name] for name in [*names.split(), "committer_time_sum"]]
    changes = duck(f"""
        WITH changes AS (FROM '{tmp_path}/file_changes.parquet')
        SELECT sha, 'A', new_path FROM changes WHERE change IN ('add', 'copy', 'rename')
        UNION ALL SELECT sha, 'D', old_path FROM changes WHERE change IN ('delete', 'rename')
        UNION ALL SELECT sha, 'M', new_path FROM changes WHERE change = 'modify'""")
    lines = sorted(("\t".join(change) + "\n").encode() for change in changes)
    assert len(lines) == facts["change_digest"]["line_count"]
    assert hashlib.sha256(b"".join(lines)).hexdigest() == facts["change_digest"]["sha256"]

import fcntl
import gzip
import json
import lzma
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo, odd_repository
from tests.support.oldest_postgres import running_oldest_postgres
from tests.system.migrations.releases import RELEASED
from worker.db import schema
from worker.db.connection import Database
from worker.errors import IngestError, ServiceError, UsageError
from worker.runtime import backup
from worker.runtime.embedded import programs

RELATIONS = """
SELECT oid::regclass::text FROM pg_class
WHERE relkind IN ('r', 'v') AND relnamespace::regnamespace::text IN ('git', 'ingest', 'public')
"""
STRUCTURE = """
SELECT indexname FROM pg_indexes WHERE schemaname = 'ingest' UNION ALL
SELECT conname FROM pg_constraint WHERE contype = 'f' AND convalidated UNION ALL
SELECT tgname || tgenabled::text FROM pg_trigger WHERE NOT tgisinternal UNION ALL
SELECT sequencename || last_value FROM pg_sequences ORDER BY 1
"""
OWN_OBJECTS = """
CREATE TABLE public.notes (id serial PRIMARY KEY, sha text, note text);
INSERT INTO public.notes (sha, note) SELECT min(sha), E'100%\\n\\\\.\\n' FROM git.commits;
CREATE VIEW public.noted AS SELECT subject, note FROM git.commits JOIN public.notes USING (sha);
CREATE INDEX own_index ON ingest.commits (committer_email)
"""


def contents(cluster) -> dict:
    """Every row of every table and view, but for the feed's counter, which a restore moves."""
    with cluster.connect() as connection:
        connection.execute("SET TIME ZONE 'UTC'; SET search_path = pg_catalog")
        names = {name for (name,) in connection.execute(RELATIONS)} - {"ingest.feed_counter"}
        rows = {n: sorted(connection.execute(f"SELECT r::text FROM {n} r")) for n in names}
        return rows | {"structure": connection.execute(STRUCTURE).fetchall()}


def back_up(cluster, path, other_schemas=True):
    with closing(Database(cluster.settings)) as database:
        backup.back_up(database, cluster.database_url, path, other_schemas=other_schemas)


def restore(cluster, path):
    with closing(Database(cluster.settings)) as database, path.open("rb") as file:
        return backup.restore(database, file)


@pytest.fixture(scope="module")
def source(postgres, tmp_path_factory):
    """Odd commits, a watch, a feed consumer, queued work and the user's own objects."""
    folder = tmp_path_factory.mktemp("backup")
    with postgres.cluster() as cluster, Gitiles() as host:
        odd = host.add("odd", GitRepository(odd_repository(folder / "odd.git")))
        later = Repo(folder / "later.git")
        later.commits(3)
        cluster.run("ingest", odd)
        cluster.run("watch", "add", odd)
        cluster.rows("INSERT INTO ingest.feed_consumers VALUES ('reader', 5)")
        queued = host.add("later", GitRepository(later))
        cluster.enqueue(queued)
        cluster.rows(OWN_OBJECTS)
        cluster.run("db", "backup", folder / "backup")
        yield SimpleNamespace(cluster=cluster, file=folder / "backup", queued=queued, later=later)


@pytest.fixture
def empty(postgres):
    with postgres.cluster("template0") as made:
        yield made


def test_it_moves_to_postgres_15_and_back_and_the_queued_work_goes_on(source, empty):
    expected = contents(source.cluster)
    assert all(expected[name] for name in ("git.commits", "ingest.watches", "public.noted"))
    with running_oldest_postgres() as oldest, oldest.cluster("template0") as moved:
        moved.run("db", "restore", source.file)
        assert moved.value("SHOW server_version").startswith("15.")
        assert contents(moved) == expected

        back_up(moved, moved.home / "back")
        empty.run("db", "restore", "-", input=(moved.home / "back").read_bytes())
        assert contents(empty) == expected

        cursor = source.cluster.value("SELECT cursor FROM ingest.feed_counter") + 1000
        moved.start_pipeline()
        eventually(lambda: oracle.held(moved, source.queued))
        moved.wait_until_idle()
        oracle.assert_mirrors(moved, source.queued, source.later)
        # A reader whose own cursor had gone beyond the backup's.
        new = moved.column("SELECT sha FROM git.feed(%s, 100)", cursor)
        assert set(new) == set(source.later.git("rev-list", "main").split())


def test_a_second_restore_gives_out_no_cursor_of_the_first(source, postgres):
    cursors = []
    for _ in range(2):
        with postgres.cluster() as restored:  # it has the schema, and no rows
            restore(restored, source.file)
            cursors.append(restored.value("SELECT cursor FROM ingest.feed_counter"))
    assert cursors[0] + 1000 < cursors[1] < 2**53


def test_a_database_that_is_not_empty_is_refused(source, empty, cluster):
    before = contents(source.cluster)
    (line,) = source.cluster.run("db", "restore", source.file, status=2).stderr.splitlines()
    assert "not empty" in line and contents(source.cluster) == before
    empty.rows("CREATE TABLE public.theirs ()")
    with pytest.raises(UsageError, match=r"public\.theirs"):
        restore(empty, source.file)
    cluster.rows("INSERT INTO ingest.feed_consumers VALUES ('only', 0)")
    with pytest.raises(UsageError, match="feed_consumers has rows"):
        restore(cluster, source.file)
    assert cluster.column("SELECT name FROM ingest.feed_consumers") == ["only"]


def test_a_bad_file_changes_nothing(source, cluster, tmp_path):
    whole = source.file.read_bytes()
    script, middle = gzip.decompress(whole), len(whole) // 2
    before = contents(cluster), cluster.value("SELECT 'ingest.commits'::regclass::oid")
    for data, cause in [
        (b"", "no backup"),
        (b"SELECT 1;\n", "no backup"),
        (gzip.compress(b"SELECT 1;\n"), "no backup"),
        (b"PGDMP and then nothing of use", "Cannot read the dump"),
        (whole[:20], "cut off"),
        (whole[:middle], "cut off"),
        (whole[:-1], "cut off"),
        (gzip.compress(script[: script.rindex(b"COPY ")]), "cut off"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "nothing was changed"),
        (gzip.compress(script.replace(b'"revision":"0', b'"revision":"9', 1)), "too new"),
    ]:
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(IngestError, match=cause):
            restore(cluster, tmp_path / "bad")
    assert (contents(cluster), cluster.value("SELECT 'ingest.commits'::regclass::oid")) == before


def test_a_backup_that_fails_leaves_the_earlier_file(source, tmp_path):
    (tmp_path / "backup").write_text("earlier")
    settings = source.cluster.settings
    with (
        closing(Database(settings)) as database,
        pytest.raises(ServiceError, match="--skip-other-schemas"),
    ):
        gone = settings.database_url.replace("?", "-gone?")
        backup.back_up(database, gone, tmp_path / "backup", other_schemas=True, force=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("backup", "earlier")]


def test_a_file_that_is_no_backup_of_this_database_is_kept(source, cluster, tmp_path):
    file, whole = tmp_path / "backup", source.file.read_bytes()
    for data in (whole, unnamed(whole), whole[:-99], b"notes", gzip.compress(b"PGDMP")):
        file.write_bytes(data)
        assert "--force" in cluster.run("db", "backup", file, status=2).stderr
        assert file.read_bytes() == data
    cluster.run("db", "backup", file, "--force")
    cluster.run("db", "backup", file)  # now its own, though it holds no commit


def unnamed(backup_bytes):
    """With the header that version 1.1 wrote."""
    start, header, script = gzip.decompress(backup_bytes).split(b"\n", 2)
    kept = {key: json.loads(header)[key] for key in ("revision", "indexes")}
    return gzip.compress(b"\n".join([start, json.dumps(kept).encode(), script]))


def test_a_backup_by_an_earlier_release_is_replaced_by_its_own_database(source, tmp_path):
    (file := tmp_path / "backup").write_bytes(unnamed(source.file.read_bytes()))
    back_up(source.cluster, file, other_schemas=False)
    assert b'"database"' in gzip.decompress(file.read_bytes())


def test_a_restored_database_replaces_the_backup_it_came_from_but_no_later_one(
    source, postgres, host, repo, tmp_path
):
    (file := tmp_path / "backup").write_bytes(source.file.read_bytes())
    with postgres.cluster() as live, postgres.cluster() as copy:
        restore(live, file), restore(copy, file)
        live.run("ingest", f"{host.add('new', GitRepository(repo))}/+/{repo.commit('Later')}")
        back_up(live, file, other_schemas=False)
        with pytest.raises(UsageError, match="not an earlier backup"):
            back_up(copy, file, other_schemas=False)


def test_the_draft_of_a_killed_backup_goes_at_the_next(cluster, tmp_path):
    file = tmp_path / "back[up]"
    with cluster.connect(autocommit=False) as blocker:
        blocker.execute("LOCK ingest.bot_patterns")
        killed = cluster.start("db", "backup", file)
        eventually(lambda: list(tmp_path.iterdir()))
        killed.kill()
    (tmp_path / "back[up].mine.partial").touch()
    with (tmp_path / "back[up].in_use00.partial").open("w") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        back_up(cluster, file)
    left = {each.name.removeprefix(file.name) for each in tmp_path.iterdir()}
    assert left == {"", ".mine.partial", ".in_use00.partial"}


def test_an_older_releases_database_is_migrated_from_a_backup_or_a_pg_dump(postgres, empty):
    release = json.loads(lzma.decompress((RELEASED / "0002.json.xz").read_bytes()))
    psql = [programs() / "psql", "-X", "--set=ON_ERROR_STOP=1", empty.database_url]
    subprocess.run(psql, input=release["dump"].encode(), stdout=subprocess.DEVNULL, check=True)
    empty.rows(OWN_OBJECTS.rpartition(";")[0])
    files = empty.home / "backup", empty.home / "dump"
    back_up(empty, files[0])
    subprocess.run([programs() / "pg_dump", "-Fc", "-f", files[1], empty.database_url], check=True)
    with closing(Database(empty.settings)) as database:
        schema.migrate(database)
    expected = {name: rows for name, rows in contents(empty).items() if "ingest." not in name}
    for file in files:
        with postgres.cluster() as restored:
            assert restore(restored, file).revision == "0002"
            assert restored.value("TABLE ingest.alembic_version") == schema.REVISIONS[-1]
            assert expected.items() <= contents(restored).items()

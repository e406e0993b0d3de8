import lzma
import shutil

import pytest

from tests.system.migrations import half_done, own_objects, releases
from tests.system.migrations.releases import RELEASED, ROOT, VERSIONS
from worker.db import schema

DATABASES = sorted(RELEASED.glob("*.json.xz"))
needs_release = pytest.mark.skipif(not DATABASES, reason="no release has been sealed")

SEARCH_INDEX = "SELECT 'ingest.commits_search'::regclass::oid"
NEXT = f"{int(schema.REVISIONS[-1]) + 1:04}"


@pytest.fixture(scope="module")
def todays_database(postgres, tmp_path_factory):
    with postgres.cluster() as made:
        return releases.record_database(made, tmp_path_factory.mktemp("released"))


def use_next_release(cluster, folder, *statements):
    """The cluster's commands become a copy of the source that has one more migration."""
    for name in ("worker", "models", "alembic"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / "alembic" / "versions" / f"{NEXT}_next.py").write_text(
        "from alembic import op\n"
        f"revision, down_revision = {NEXT!r}, {schema.REVISIONS[-1]!r}\n"
        f"def upgrade(): op.execute({'; '.join(statements)!r})\n"
    )
    cluster.env |= {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


@needs_release
@pytest.mark.parametrize("path", DATABASES, ids=lambda path: path.name[:4])
def test_a_database_of_an_earlier_release_opens_whole(empty, path):
    releases.check_upgrade(empty, path)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.half-done.sql.xz")), ids=lambda p: p.name)
def test_work_that_an_earlier_release_left_half_done_finishes(empty, path):
    staged = half_done.finish(empty, path)
    kinds = ("commit", "crawl", "index", "page", "patch", "range")
    assert staged >= {(kind, "store") for kind in kinds} | {("crawl", "parse"), ("index", "parse")}


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.backup.xz")), ids=lambda p: p.name[:4])
def test_a_backup_of_an_earlier_release_opens_with_peoples_own_views(empty, path):
    file = empty.home / "backup"
    file.write_bytes(lzma.decompress(path.read_bytes()))
    said, is_older = empty.run("db", "restore", file).stdout, path.name[:4] < schema.REVISIONS[-1]
    assert (f"from revision {path.name[:4]}" in said) == is_older
    own_objects.check(empty)
    assert empty.value("SELECT count(*) FROM ingest.jobs WHERE state = 'queued'") > 0
    assert empty.value("SELECT ingest.search_is_indexed()") == (path.name[:4] >= "0004")


def test_a_migration_may_change_what_views_read_while_the_search_index_stays(cluster, tmp_path):
    cluster.run("ingest", ROOT / "examples")
    cluster.run("search", "--build-index")
    index = cluster.value(SEARCH_INDEX)
    use_next_release(
        cluster,
        tmp_path,
        "ALTER TABLE ingest.paths ALTER path TYPE text USING upper(path)",
        "UPDATE ingest.commits SET message = message || ' xyzzy'",
    )
    cluster.run("db", "migrate")
    assert cluster.value(SEARCH_INDEX) == index
    assert cluster.value("SELECT count(*) FROM git.search('xyzzy')") == 8
    assert cluster.value("SELECT bool_and(path = upper(path)) FROM git.file_changes")


def test_todays_database_opens_whole_in_a_later_release(empty, todays_database, tmp_path):
    use_next_release(empty, tmp_path, "ALTER TABLE ingest.commits ADD signer text")
    releases.check_upgrade(empty, todays_database)
    assert empty.value("SELECT version_num FROM ingest.alembic_version") == NEXT


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("DELETE FROM ingest.file_changes WHERE position = 1", "git.file_changes changed"),
        ("UPDATE ingest.commits SET message = rtrim(message, E'\\n')", "git.commits changed"),
    ],
    ids=["loses rows", "alters text"],
)
def test_the_check_fails_a_migration_that_harms_data(
    empty, todays_database, tmp_path, statement, complaint
):
    use_next_release(empty, tmp_path, statement)
    with pytest.raises(AssertionError, match=complaint):
        releases.check_upgrade(empty, todays_database)


def test_a_migration_that_fails_changes_nothing(cluster, tmp_path):
    use_next_release(cluster, tmp_path, "CREATE TABLE ingest.half ()", "SELECT 1 / 0")
    (line,) = cluster.run("db", "migrate", status=1).stderr.splitlines()
    assert "division by zero" in line
    assert cluster.value("SELECT to_regclass('ingest.half')") is None
    assert cluster.value("SELECT version_num FROM ingest.alembic_version") == schema.REVISIONS[-1]


@needs_release
def test_no_released_migration_was_edited():
    assert (RELEASED / "checksums.json").exists()
    edited = releases.edited_since_release(VERSIONS, RELEASED)
    assert not edited, "Users' databases have run these. Restore them, and add a new migration."


def test_the_guard_sees_any_change_to_a_released_revision_and_allows_a_new_one(tmp_path):
    versions = tmp_path / "versions"
    (versions / "0001").mkdir(parents=True)
    for name in ("0001_first.py", "0001/edited.sql", "0001/removed.sql"):
        (versions / name).write_text("as released\n")
    releases.record_checksums(versions, tmp_path)

    (versions / "0002_second.py").write_text("new\n")
    assert releases.edited_since_release(versions, tmp_path) == []

    (versions / "0001/added.sql").write_text("new\n")
    (versions / "0001/edited.sql").write_text("edited\n")
    (versions / "0001/removed.sql").unlink()
    changed = ["0001/added.sql", "0001/edited.sql", "0001/removed.sql"]
    assert releases.edited_since_release(versions, tmp_path) == changed

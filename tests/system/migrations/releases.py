"""What a release leaves for later ones to be tested against. `scripts/seal-release` runs this.

`released/` has the checksums of the migrations, and for each released revision
a dump of a database that it filled, with the answers that the database gave then, and a backup.
"""

import hashlib
import json
import lzma
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from models import sql
from tests.support.cluster import Cluster
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import odd_repository
from tests.support.postgres import running_postgres
from tests.system.migrations import half_done, own_objects
from worker.db import schema
from worker.runtime.embedded import programs

ROOT = Path(__file__).resolve().parents[3]
RELEASED = Path(__file__).with_name("released")
VERSIONS = schema.SCRIPTS / "versions"
_VIEWS = "SELECT viewname FROM pg_views WHERE schemaname = 'git'"
_CUSTOMISE = """
GRANT SELECT ON ALL TABLES IN SCHEMA git TO pg_monitor;
GRANT EXECUTE ON FUNCTION git.enqueue TO pg_monitor;
CREATE VIEW ingest.own_view AS SELECT count(*) FROM git.commits;
CREATE FUNCTION ingest.own_function() RETURNS int RETURN 1
"""
_PRIVATE = """
SELECT proname FROM pg_proc WHERE pronamespace = 'ingest'::regnamespace
UNION SELECT viewname FROM pg_views WHERE schemaname = 'ingest'
"""
_GRANTS = """
SELECT table_name FROM information_schema.table_privileges WHERE grantee = 'pg_monitor'
UNION SELECT routine_name FROM information_schema.routine_privileges WHERE grantee = 'pg_monitor'
"""


def checksums(versions: Path) -> dict[str, str]:
    files = (path for path in versions.rglob("*") if path.suffix in (".py", ".sql"))
    return {
        # A checkout may have changed the line ends, which reading as text undoes.
        path.relative_to(versions).as_posix(): hashlib.sha256(path.read_text().encode()).hexdigest()
        for path in sorted(files)
    }


def edited_since_release(versions: Path, released: Path) -> list[str]:
    """The files of released revisions that were changed, removed or added."""
    listed = released / "checksums.json"
    then = json.loads(listed.read_text()) if listed.exists() else {}
    now, revisions = checksums(versions), {name[:4] for name in then}
    return sorted(n for n in then | now if n[:4] in revisions and then.get(n) != now.get(n))


def record_checksums(versions: Path, released: Path) -> None:
    (released / "checksums.json").write_text(json.dumps(checksums(versions), indent=2) + "\n")


def record_database(cluster: Cluster, released: Path) -> Path:
    """Fills the database with history, a failure, a watch and work that is still queued."""
    with tempfile.TemporaryDirectory() as folder, Gitiles() as host:
        url = host.add("odd", GitRepository(odd_repository(Path(folder, "odd.git"))))
        cluster.run("ingest", url, f"{url}/+/{'f' * 40}", status=1)
        cluster.run("watch", "add", url)
    jobs = cluster.enqueue(ROOT / "examples" / "log.json", repo=url)
    # The queued job is named after its file, whose place on this machine is no one's business.
    cluster.rows("UPDATE ingest.jobs SET target = replace(target, %s, '')", f"{ROOT}/")
    command = [programs() / "pg_dump", "--no-owner", cluster.database_url]
    dump = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    release = {
        "dump": dump,
        "answers": _answers(cluster),
        "watched": url,
        "queued": jobs,
    }
    path = released / f"{schema.REVISIONS[-1]}.json.xz"
    path.write_bytes(lzma.compress(json.dumps(release).encode()))
    return path


def record_backup(cluster: Cluster, path: Path) -> None:
    own_objects.create(cluster)
    cluster.run("search", "--build-index")
    cluster.run("db", "backup", cluster.home / "backup")
    path.write_bytes(lzma.compress((cluster.home / "backup").read_bytes()))


def check_upgrade(cluster: Cluster, path: Path) -> None:
    """Restores a release's dump in the cluster's empty database, and migrates it."""
    release = json.loads(lzma.decompress(path.read_bytes()))
    command = [programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", cluster.database_url]
    subprocess.run(command, input=release["dump"].encode(), stdout=subprocess.DEVNULL, check=True)
    own_objects.create(cluster)
    cluster.rows(_CUSTOMISE)
    grants = cluster.rows(_GRANTS)
    cluster.run("db", "migrate")

    now = _answers(cluster)
    for name, rows in release["answers"].items():
        assert name in now, f"{name} is gone"
        # A later release may add columns.
        columns = list(rows[0]) if rows else []
        assert not rows or _bag(now[name], columns) == _bag(rows, columns), f"{name} changed"
    own_objects.check(cluster)
    # Any other name was left by a release, and belongs in `schema._RETIRED`.
    assert set(cluster.column(_PRIVATE)) - set(sql.names("ingest")) == {"own_view", "own_function"}
    assert set(grants) <= set(cluster.rows(_GRANTS))
    assert release["watched"] in cluster.run("watch", "list").stdout

    # No scheduler, since it would crawl the watched port, which is no longer this test's.
    cluster.start("worker", "--concurrency", 1)
    fresh = cluster.run("enqueue", min((ROOT / "examples").glob("commit-*.json"))).stdout
    cluster.wait_until_idle()
    for job in (*release["queued"], int(fresh)):
        assert cluster.value("SELECT state FROM git.job_status(%s)", job) == "done"


def _answers(cluster: Cluster) -> dict[str, list[dict]]:
    sources = [*(f"git.{view}" for view in cluster.column(_VIEWS)), "git.feed(0, 10000)"]
    answers = {source: cluster.column(f"SELECT to_json(r) FROM {source} r") for source in sources}
    failures = cluster.json("failures", "--json")
    columns = ("id", "target", "stage", "error")
    return answers | {"failures": [{name: row[name] for name in columns} for row in failures]}


def _bag(rows: list[dict], columns: list[str]) -> Counter[str]:
    return Counter(json.dumps([row.get(name, "missing") for name in columns]) for row in rows)


def main() -> None:
    if edited := edited_since_release(VERSIONS, RELEASED):
        sys.exit(f"Released migrations were edited: {', '.join(edited)}. Restore them first.")
    RELEASED.mkdir(exist_ok=True)
    if not (RELEASED / f"{schema.REVISIONS[-1]}.json.xz").exists():
        with running_postgres() as postgres, postgres.cluster() as cluster:
            record_database(cluster, RELEASED)
            record_backup(cluster, RELEASED / f"{schema.REVISIONS[-1]}.backup.xz")
        with running_postgres() as postgres, postgres.cluster() as cluster:
            half_done.record(cluster, RELEASED / f"{schema.REVISIONS[-1]}.half-done.sql.xz")
    record_checksums(VERSIONS, RELEASED)
    print(f"Sealed up to revision {schema.REVISIONS[-1]}. Commit {RELEASED.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()

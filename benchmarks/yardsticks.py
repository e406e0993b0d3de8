"""What a crawl is compared with: Perceval on a clone, and a bare COPY of the same rows."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.measuring import Figures, measured
from tests.support.cluster import Cluster

_TABLES = """
CREATE TABLE commits AS TABLE git.commits WITH NO DATA;
CREATE TABLE file_changes AS TABLE git.file_changes WITH NO DATA;
ALTER TABLE commits ADD PRIMARY KEY (sha);
ALTER TABLE file_changes ADD PRIMARY KEY (sha, position);
CREATE INDEX ON file_changes (path);
"""


def perceval(program: str, clone: Path, tip: str, commits: int) -> Figures:
    """Reads a view of the clone that has only the corpus's branch, so the work is the same."""
    with tempfile.TemporaryDirectory() as folder:
        view, output = Path(folder, "iree.git"), Path(folder, "commits.jsonl")
        # Not with alternates, since Perceval would then read all of the clone's refs too.
        where = ["git", "-C", clone, "rev-parse", "--path-format=absolute", "--git-path", "objects"]
        (view / "refs" / "heads").mkdir(parents=True)
        (view / "objects").symlink_to(subprocess.check_output(where, text=True).strip())
        (view / "refs" / "heads" / "main").write_text(f"{tip}\n")
        (view / "HEAD").write_text("ref: refs/heads/main\n")
        command = [program, "git", "iree", "--git-path", view, "--no-update", "--json-line"]
        with measured() as figures:
            subprocess.run([*command, "-o", output], check=True, capture_output=True)
        with output.open("rb") as lines:
            assert sum(1 for _ in lines) == commits
    return figures


def bare_copy(crawled: Cluster) -> Figures:
    """The rows are ready as bytes, so this is Postgres's work alone."""
    with crawled.connect(autocommit=False) as connection, connection.cursor() as cursor:
        data = {}
        for table in ("commits", "file_changes"):
            with cursor.copy(f"COPY (TABLE git.{table}) TO STDOUT") as copy:
                data[table] = b"".join(copy)
        cursor.execute(_TABLES)
        connection.commit()
        with measured() as figures:
            for table, rows in data.items():
                with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                    copy.write(rows)
            connection.commit()
        cursor.execute("DROP TABLE commits, file_changes")
    return figures

"""What a crawl is compared with: Perceval, Git by itself, and a bare COPY of the same rows."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import Figures, measured
from tests.support.cluster import Cluster
from tests.support.gitiles import Gitiles

_QUIETLY = {"check": True, "capture_output": True}
_TABLES = """
CREATE TABLE commits AS TABLE git.commits WITH NO DATA;
CREATE TABLE file_changes AS TABLE git.file_changes WITH NO DATA;
ALTER TABLE commits ADD PRIMARY KEY (sha);
ALTER TABLE file_changes ADD PRIMARY KEY (sha, position);
CREATE INDEX ON file_changes (path);
"""


@contextmanager
def hosted(clone: Path, tip: str) -> Iterator[Path]:
    """A repository with only the corpus's branch, packed with bitmaps as a host would have it."""
    refs = _git("-C", clone, "show-ref").decode()
    if refs == f"{tip} refs/heads/main\n" and any(clone.glob("objects/pack/*.bitmap")):
        yield clone
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hosted.git")
        _git("init", "--bare", "-b", "main", path)
        pack = ["pack-objects", "-q", "--revs", "--delta-base-offset", path / "objects/pack/pack"]
        subprocess.run(["git", "-C", clone, *pack], input=f"{tip}\n".encode(), **_QUIETLY)
        _git("-C", path, "update-ref", "refs/heads/main", tip)
        _git("-C", path, "repack", "-adb")
        yield path


def perceval(program: str, clone: Path, tip: str, commits: int) -> Figures:
    """On a clone that is there already."""
    with hosted(clone, tip) as path:
        return _perceval([program, "git", "iree", "--git-path", path, "--no-update"], commits)


def perceval_cloning(program: str, url: str, commits: int, host: Gitiles) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        return _perceval([program, "git", url, "--git-path", f"{folder}/clone"], commits, host)


def clone_and_numstat(url: str, host: Gitiles) -> Figures:
    """On every core, each taking a thousand commits at a time."""

    def read(shas: list[bytes]) -> None:
        log = ("log", "--numstat", "--diff-merges=first-parent", "--no-walk", "--stdin")
        subprocess.run(["git", "-C", folder, *log], input=b"".join(shas), **_QUIETLY)

    with tempfile.TemporaryDirectory() as folder, measured(host) as figures:
        _git("clone", "--bare", url, folder)
        shas = _git("-C", folder, "rev-list", "--all").splitlines(keepends=True)
        with ThreadPoolExecutor(os.cpu_count()) as cores:
            list(cores.map(read, (shas[n : n + 1000] for n in range(0, len(shas), 1000))))
    return figures


def clone_and_raw_log(url: str, host: Gitiles, *, renames: bool = False) -> Figures:
    """For renames, which it finds by default, Git fetches blobs a commit at a time."""
    options = () if renames else ("--no-renames", "--no-abbrev", "--no-mailmap")
    with tempfile.TemporaryDirectory() as folder, measured(host) as figures:
        _git("clone", "--bare", "--filter=blob:none", url, folder)
        _git("-C", folder, "-c", "gc.auto=0", "log", "--raw", *options)
    return figures


def _perceval(command: list, commits: int, host: Gitiles | None = None) -> Figures:
    with tempfile.NamedTemporaryFile() as output:
        with measured(host) as figures:
            subprocess.run([*command, "--json-line", "-o", output.name], **_QUIETLY)
        assert sum(1 for _ in output) == commits
    return figures


def _git(*arguments: str | Path) -> bytes:
    return subprocess.run(["git", *arguments], **_QUIETLY).stdout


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

"""Debian's Postgres 15, the oldest that is supported, on a unix socket."""

import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cluster import eventually
from tests.support.postgres import Postgres
from worker.runtime.embedded.server import unprivileged

PROGRAMS = Path("/usr/lib/postgresql/15/bin")


@contextmanager
def running_oldest_postgres():
    if not (PROGRAMS / "postgres").exists():
        pytest.skip("needs Debian's Postgres 15, which .ci/install-tools installs")
    account = unprivileged()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        account.take_over(Path(folder))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        options = {"cwd": folder, "user": account.user, "group": account.group, **quiet}
        initdb = ["-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run([PROGRAMS / "initdb", *initdb], check=True, **options)
        server = [PROGRAMS / "postgres", "-D", "data", "-h", "", "-k", folder, "-p", "5432", "-F"]
        with subprocess.Popen(server, **options) as process:
            try:
                ready = [PROGRAMS / "pg_isready", "-h", folder, "-p", "5432"]
                eventually(lambda: subprocess.run(ready, **quiet).returncode == 0)
                yield Postgres(None, f"postgresql://postgres@/postgres?host={folder}&port=5432")
            finally:
                process.send_signal(signal.SIGINT)

"""A real PgBouncer in transaction mode, otherwise as it comes, in front of a cluster's Postgres."""

import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.cluster import Cluster, eventually
from worker.runtime.embedded.folders import is_listening
from worker.runtime.embedded.server import unprivileged

# It refuses to run as root, and another account can reach the server's folder only from inside.
_CONFIGURATION = """
[databases]
* = host={inside} port={port}

[pgbouncer]
pool_mode = transaction
unix_socket_dir = {folder}
auth_type = trust
auth_file = {folder}/users
admin_users = postgres
"""


class PgBouncer:
    def __init__(self, folder: Path, database_url: str, settings: dict):
        server, account = conninfo_to_dict(database_url), unprivileged()
        self._folder, self._server_folder = folder, server["host"]
        self.url = f"postgresql://postgres@/{server['dbname']}?host={folder}&port=6432"
        inside = server["host"]
        if account.user is not None:
            settings, inside = settings | {"user": pwd.getpwuid(account.user)[0]}, "/proc/self/cwd"
        (folder / "users").write_text('"postgres" ""\n')
        (folder / "pgbouncer.ini").write_text(
            _CONFIGURATION.format(inside=inside, port=server["port"], folder=folder)
            + "".join(f"{name} = {value}\n" for name, value in settings.items())
        )
        account.take_over(folder)

    def start(self):
        with (self._folder / "log").open("ab") as log:
            command = ["pgbouncer", self._folder / "pgbouncer.ini"]
            self._process = subprocess.Popen(command, cwd=self._server_folder, stderr=log)
        eventually(self._listens)

    def kill(self):
        self._process.kill()
        self._process.wait()
        (self._folder / ".s.PGSQL.6432").unlink(missing_ok=True)

    def log(self) -> str:
        return (self._folder / "log").read_text()

    def _listens(self) -> bool:
        assert self._process.poll() is None, self.log()
        return is_listening(self._folder / ".s.PGSQL.6432")


@contextmanager
def behind_pgbouncer(cluster: Cluster, **settings):
    """The cluster's commands go through it. A test's own queries still go straight to Postgres."""
    if not shutil.which("pgbouncer"):
        pytest.skip("needs pgbouncer, which .ci/install-tools installs")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        (pooler := PgBouncer(Path(folder), cluster.database_url, settings)).start()
        cluster.set(DATABASE_URL=pooler.url)
        try:
            yield pooler
        finally:
            cluster.set(DATABASE_URL=cluster.database_url)
            pooler.kill()

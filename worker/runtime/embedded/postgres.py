"""The embedded Postgres: its data folder and its settings."""

import shutil
import signal
from contextlib import suppress
from io import FileIO
from pathlib import Path

import psutil

from worker.errors import ServiceError
from worker.runtime.embedded.folders import is_listening, make_folders, sync
from worker.runtime.embedded.install import POSTGRES_MAJOR
from worker.runtime.embedded.server import Server

ROLE = DATABASE = "postgres"
PORT = 5432  # Only a part of the socket's name.
SOCKET = f".s.PGSQL.{PORT}"
SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "max_connections": 200,
    "timezone": "UTC",
    "fsync": "on",
    "work_mem": "16MB",
    "maintenance_work_mem": "128MB",
    "default_toast_compression": "lz4",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "wal_buffers": "16MB",
    "wal_init_zero": "off",  # or a first crawl writes its log twice, and every writer waits
    # After a checkpoint each index page is logged whole, and IDs touch them all: keep it rare.
    "max_wal_size": "8GB",
    "checkpoint_timeout": "15min",
    "random_page_cost": 1.1,
    "jit": "off",
    "io_method": "sync",
    "max_logical_replication_workers": 0,
    # Nothing rotates the log, and one failed statement can hold megabytes.
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",
}
_QUICKER_INITDB = ("default_toast_compression", "wal_level", "max_wal_senders", "wal_init_zero")
INITDB = [
    "initdb",
    f"--username={ROLE}",
    "--auth-local=trust",
    "--auth-host=reject",
    "--encoding=UTF8",
    "--locale=C",
    # Sorts by code point, as C does, but knows the case of letters beyond ASCII.
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
    "--no-instructions",
    *(f"--set={name}={SETTINGS[name]}" for name in _QUICKER_INITDB),
]
_WORKING_FOLDER = Path("/proc/self/cwd")


class Postgres(Server):
    name = "Postgres"
    program = "postgres"
    stop_signal = signal.SIGINT  # Its "fast" shutdown: roll back, checkpoint and exit.

    def url(self, short_path: Path) -> str:
        # The port is spelled out so that PGPORT cannot change it.
        return f"postgresql://{ROLE}@/{DATABASE}?host={short_path / self.folder.name}&port={PORT}"

    def is_ready(self, short_path: Path) -> bool:
        try:
            lines = (self.folder / "postmaster.pid").read_bytes().splitlines()
        except FileNotFoundError:
            return False
        # It listens while it still recovers; the eighth line is the state, as pg_ctl reads it.
        ready = len(lines) >= 8 and lines[7].strip() == b"ready"
        return ready and is_listening(short_path / self.folder.name / SOCKET)

    def _arguments(self, tag: str) -> list[str]:
        settings = {"cluster_name": tag, "shared_buffers": f"{_buffer_megabytes()}MB", **SETTINGS}
        options = [f"--{name}={value}" for name, value in settings.items()]
        return ["-D", self._seen_from_inside(self.folder), *options]

    def _prepare(self, lock: FileIO) -> None:
        if not self.folder.exists():
            self._create(lock)
        version = (self.folder / "PG_VERSION").read_text(errors="replace").strip()
        if version != str(POSTGRES_MAJOR):
            raise ServiceError(
                f"{self.folder} holds data of Postgres {version}, but the embedded server is "
                f"{POSTGRES_MAJOR}. Convert it with pg_upgrade, or set GITILES_INGEST_HOME to "
                "another folder."
            )
        self.account.take_over(self.folder)
        self.folder.chmod(0o700)

    def _create(self, lock: FileIO) -> None:
        """Build the data folder aside, so that one with the real name is always whole."""
        draft = self.folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        make_folders(draft, 0o700)
        self.account.take_over(draft)
        with self._spawn([*INITDB, "-D", self._seen_from_inside(draft)], draft, lock) as initdb:
            try:
                initdb.wait()
            finally:
                initdb.terminate()
        if initdb.returncode != 0:
            raise self._failure("could not create its data folder")
        draft.rename(self.folder)
        sync(self.folder.parent)

    def _seen_from_inside(self, folder: Path) -> str:
        """Root starts Postgres inside a folder whose parents its account may not search."""
        return str(_WORKING_FOLDER if _WORKING_FOLDER.is_symlink() else folder)

    def _remove_leftovers(self) -> None:
        # Postgres would refuse to start if the pids in these now belonged to other processes.
        for name in ("postmaster.pid", SOCKET, f"{SOCKET}.lock"):
            (self.folder / name).unlink(missing_ok=True)


def _buffer_megabytes() -> int:
    """An eighth of the memory, up to what the indexes of a million commits need."""
    memory = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's limit, which may also read "max"
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(128, min(memory // 8 >> 20, 2048))

"""The embedded Redis. It only wakes workers, so it keeps nothing on disk."""

import signal
from io import FileIO
from pathlib import Path

from worker.runtime.embedded.folders import is_listening, make_folders
from worker.runtime.embedded.server import Server

SOCKET = "redis.sock"
SETTINGS = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "700",
    "save": "",
    "appendonly": "no",
    "hz": "1",  # of housekeeping, which is nearly all that an idle Redis does
    "loglevel": "warning",
}


class Redis(Server):
    name = "Redis"
    program = "redis-server"
    stop_signal = signal.SIGKILL  # It has nothing to save, and takes 100 ms to notice SIGTERM.

    def url(self, short_path: Path) -> str:
        return f"unix://{short_path / self.folder.name / SOCKET}"

    def is_ready(self, short_path: Path) -> bool:
        return is_listening(short_path / self.folder.name / SOCKET)

    def _arguments(self, tag: str) -> list[str]:
        settings = {"proc-title-template": f"{self.program} {tag}", **SETTINGS}
        return [word for name, value in settings.items() for word in (f"--{name}", value)]

    def _prepare(self, lock: FileIO) -> None:
        make_folders(self.folder, 0o700)

    def _remove_leftovers(self) -> None:
        for name in (SOCKET, "dump.rdb"):
            (self.folder / name).unlink(missing_ok=True)

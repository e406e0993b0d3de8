"""Sharing the two servers between commands: the first starts them, the last stops them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import platformdirs

from worker.errors import ServiceError
from worker.runtime.embedded import locks
from worker.runtime.embedded.folders import (
    APPLICATION,
    make_private,
    open_private,
    remove_short_path,
    short_path,
)
from worker.runtime.embedded.install import OWN_SERVERS
from worker.runtime.embedded.postgres import Postgres
from worker.runtime.embedded.redis import Redis
from worker.runtime.embedded.server import Account, Server, unprivileged


@dataclass(frozen=True, slots=True)
class Addresses:
    database_url: str | None
    redis_url: str


class Servers:
    """The embedded servers of one home folder; with None, of the user's data folder."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = (home or platformdirs.user_data_path(APPLICATION)).absolute()
        self._folder = Path(os.path.realpath(self.home)) / "servers"
        self._users = self._folder / "users.lock"
        self._redis = Redis(self._folder, Account())
        self._postgres = Postgres(self._folder, unprivileged())
        self._all = [self._redis, self._postgres]
        # Each open `use`: its share of the users' lock, which a fork closes, and its servers.
        self._uses: dict[FileIO, list[Server]] = {}

    @contextmanager
    def use(self, postgres: bool = True) -> Iterator[Addresses]:
        """Start what is not running. The servers stop with their last user, unless kept."""
        wanted = self._wanted(postgres)
        with self._turn():
            self._forget_lapsed_keep()
            share = locks.acquire(self._users, fcntl.LOCK_SH)
        try:
            with self._turn():
                addresses = self._start(wanted)
                self._uses[share] = wanted
            yield addresses
        finally:
            self._uses.pop(share, None)
            if not share.closed:
                locks.release(share)
                with self._turn():
                    self._stop_if_unused()

    def keep(self, postgres: bool = True) -> Addresses:
        """Start the servers and leave them running until `stop`."""
        with self.use(postgres) as addresses, self._turn():
            for server in self._wanted(postgres):
                open_private(server.kept, "w").close()
        return addresses

    def stop(self) -> bool:
        """Drop the keep. False if commands still use the servers; the last will stop them."""
        if not os.path.lexists(self._folder):
            return True
        with self._turn():
            self._drop_keep()
            return self._stop_if_unused()

    def is_new(self) -> bool:
        """Whether its database has yet to be created."""
        return not os.path.lexists(self._postgres.folder)

    def running(self) -> Addresses | None:
        """Where the servers are, if any runs. Starts and installs nothing."""
        if not os.path.lexists(self._folder):
            return None
        with self._turn():
            alive = [server for server in self._all if server.is_alive()]
            return self._addresses(alive) if alive else None

    def revive(self) -> None:
        """Inside `use`, restart a server that died. Does nothing in a forked child."""
        if all(share.closed for share in list(self._uses)):
            return
        with self._turn():
            # Read only now: another thread may have left `use` and stopped the servers.
            for wanted in list(self._uses.values()):
                self._start(wanted)

    def _wanted(self, postgres: bool) -> list[Server]:
        return self._all if postgres else [self._redis]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One command at a time looks at the servers or changes them."""
        try:
            make_private(self._folder)
            with locks.holding(self._folder / "turn.lock"):
                yield
        except OSError as error:
            raise ServiceError(
                f"Cannot run the embedded servers in {self.home}: {error}. "
                f"Set GITILES_INGEST_HOME to another folder, or {OWN_SERVERS}."
            ) from error

    def _start(self, wanted: list[Server]) -> Addresses:
        path = short_path(self._folder)
        # Twice, since a server that a killed command had told to stop must first finish that.
        for _ in range(2):
            down = [server for server in wanted if not server.is_ready(path)]
            for server in down:
                server.launch()
            for server in down:
                server.wait_until_ready(path)
        for server in down:
            if not server.is_ready(path):
                raise server.start_failure()
        return self._addresses(wanted)

    def _addresses(self, servers: list[Server]) -> Addresses:
        path = short_path(self._folder)
        database_url = self._postgres.url(path) if self._postgres in servers else None
        return Addresses(database_url, self._redis.url(path))

    def _stop_if_unused(self) -> bool:
        if locks.is_held(self._users):
            return False
        unkept = [server for server in self._all if not server.kept.exists()]
        for server in unkept:
            server.stop()
        if unkept == self._all:
            remove_short_path(self._folder)
        return True

    def _forget_lapsed_keep(self) -> None:
        """A keep ends with a reboot, or the next command would leave servers behind unasked."""
        if not locks.is_held(self._users) and not any(s.is_alive() for s in self._all):
            self._drop_keep()

    def _drop_keep(self) -> None:
        for server in self._all:
            server.kept.unlink(missing_ok=True)

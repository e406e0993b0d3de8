"""The life of one server's processes, and who they run as.

Each server inherits a lock on a file, and its children with it. So a free lock proves that
none of them runs, whatever pid files and sockets were left by a crash or a reboot.
"""

import os
import pwd
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import psutil

from worker.errors import ServiceError
from worker.runtime.embedded import locks
from worker.runtime.embedded.folders import APPLICATION, open_private
from worker.runtime.embedded.install import OWN_SERVERS, programs

# Other daemons run as nobody too. With a group that they lack, the kernel lets them neither
# trace the server nor follow its links in /proc into the data folder.
_UNASSIGNED_GROUP = 65533

START_SECONDS = 300  # Long enough to replay the whole write-ahead log after a crash.
STOP_SECONDS = 60

# The servers that this process started and must reap, by their folders.
_children: dict[Path, subprocess.Popen[bytes]] = {}


class Account(NamedTuple):
    """By default, the caller's own."""

    user: int | None = None
    group: int | None = None

    @property
    def owner(self) -> int:
        return os.geteuid() if self.user is None else self.user

    def take_over(self, folder: Path) -> None:
        """Give the account a folder that is new, or that root restored from a copy."""
        if self.user is None or self.group is None or folder.stat().st_uid == self.user:
            return
        # The top goes last, so that an interrupted run is repeated.
        for path in (*folder.rglob("*"), folder):
            os.chown(path, self.user, self.group, follow_symlinks=False)


def unprivileged() -> Account:
    """An account for Postgres, which refuses to run as root."""
    if os.geteuid() != 0:
        return Account()
    with suppress(KeyError):
        entry = pwd.getpwnam(APPLICATION)
        return Account(entry.pw_uid, entry.pw_gid)
    with suppress(KeyError):
        return Account(pwd.getpwnam("nobody").pw_uid, _UNASSIGNED_GROUP)
    raise ServiceError(
        "Postgres cannot run as root, and this system has no account named nobody. "
        f"Add one named {APPLICATION}, or run as an ordinary user."
    )


os.register_at_fork(after_in_child=_children.clear)


class Server(ABC):
    """Call its methods only under the lock that orders commands in its home."""

    name: str
    program: str
    stop_signal: signal.Signals

    def __init__(self, parent: Path, account: Account) -> None:
        self.account = account
        self.folder = parent / self.name.lower()
        self.kept = self.folder.with_suffix(".kept")
        self._lock = self.folder.with_suffix(".lock")
        self._log = self.folder.with_suffix(".log")

    @abstractmethod
    def url(self, short_path: Path) -> str: ...

    @abstractmethod
    def is_ready(self, short_path: Path) -> bool: ...

    @abstractmethod
    def _prepare(self, lock: FileIO) -> None:
        """Make the folder fit to start in."""

    @abstractmethod
    def _arguments(self, tag: str) -> list[str]:
        """They must make every process of the server show the tag in its title."""

    @abstractmethod
    def _remove_leftovers(self) -> None: ...

    def is_alive(self) -> bool:
        return locks.is_held(self._lock)

    def launch(self) -> None:
        """Start the server, without waiting for it, unless it is on its way up or down."""
        if self.is_alive() and self._leader():
            return
        self._kill()
        with locks.acquire(self._lock) as lock:
            self._prepare(lock)
            command = [self.program, *self._arguments(self._tag())]
            _children[self.folder] = self._spawn(command, self.folder, lock)

    def wait_until_ready(self, short_path: Path) -> None:
        if not _wait(lambda: self.is_ready(short_path) or not self.is_alive(), START_SECONDS):
            raise self._failure(f"was not ready after {START_SECONDS} s")

    def start_failure(self) -> ServiceError:
        return self._failure("did not start")

    def stop(self) -> None:
        if self.is_alive() and (leader := self._leader()):
            with suppress(psutil.NoSuchProcess):
                leader.send_signal(self.stop_signal)
            _wait(lambda: _has_ended(leader), STOP_SECONDS)
        self._kill()

    def _kill(self) -> None:
        """End what remains, such as the children of a leader that was killed."""
        if not _wait(self._kill_stragglers, STOP_SECONDS):
            raise ServiceError(
                f"The embedded {self.name} in {self.folder} is held by a process that this "
                f"command cannot end. End the one that has {self._lock} open, and try again."
            )
        if child := _children.pop(self.folder, None):
            child.kill()  # It still runs only if its home was deleted under it.
            child.wait()
        self._remove_leftovers()

    def _kill_stragglers(self) -> bool:
        """True once there are none."""
        if not self.is_alive():
            return True
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return False

    def _spawn(self, command: list[str], folder: Path, lock: FileIO) -> subprocess.Popen[bytes]:
        with open_private(self._log, "w") as log:
            return subprocess.Popen(
                [programs() / command[0], *command[1:]],
                cwd=folder,
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                umask=0o077,
                user=self.account.user,
                group=self.account.group,
                extra_groups=None if self.account.user is None else [],
            )

    def _tag(self) -> str:
        # No other file can get this inode while a process of the server has the lock open.
        status = self._lock.stat()
        return f"{APPLICATION}-{status.st_dev:x}-{status.st_ino:016x}"

    def _processes(self) -> Iterator[psutil.Process]:
        """Found by program, owner and tag, never by a stored pid, which may have been reused."""
        tag = self._tag()
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if (
                    process.name().startswith(self.program)
                    and process.uids().real == self.account.owner
                    and tag in " ".join(process.cmdline())
                ):
                    yield process

    def _leader(self) -> psutil.Process | None:
        """The first process. The ones it forks put a colon after the program in their titles."""
        found = []
        for process in self._processes():
            with suppress(psutil.Error):
                if not " ".join(process.cmdline()).startswith(f"{self.program}:"):
                    found.append(process)
        # A child has its parent's title for a moment after the fork.
        pids = {process.pid for process in found}
        for process in found:
            with suppress(psutil.Error):
                if process.ppid() not in pids:
                    return process
        return None

    def _failure(self, what: str) -> ServiceError:
        lines = self._log.read_text(errors="replace").splitlines() if self._log.exists() else []
        errors = [line for line in lines if any(w in line for w in ("FATAL", "PANIC", "error"))]
        cause = (errors or lines or ["it logged nothing"])[-1].strip()[:400]
        return ServiceError(
            f"The embedded {self.name} {what}: {cause}. See {self._log}, or {OWN_SERVERS}."
        )


def _has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited > seconds:
            return False
        time.sleep(0.003 if waited < 1 else 0.03)
    return True

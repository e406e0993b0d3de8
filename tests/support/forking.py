"""Starts commands without the second that their imports take, by forking a process that has them.

Each is still a process of its own, with its own environment, streams, signals and exit status.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

# Python and the C library read these as they start, so a fork would not heed a change.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")


def _start_up_variables(env) -> dict[str, str]:
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class Forked:
    """As much of `subprocess.Popen` as tests use."""

    def __init__(self, arguments: list[str], report: int):
        self.args = arguments
        self.returncode: int | None = None
        self._report = os.fdopen(report, "rb", buffering=0)
        self._lock = threading.Lock()
        line = self._report.readline()
        assert line, "The fork server has died. Try: python -m worker ingest --help"
        self.pid = int(line)

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None and not select.select([self._report], [], [], timeout)[0]:
            raise subprocess.TimeoutExpired(self.args, timeout)
        with self._lock:
            if self.returncode is None:
                self.returncode = int(self._report.readline())
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def __del__(self):
        self._report.close()


class ForkServer:
    def __init__(self):
        self._variables = _start_up_variables(os.environ)
        self._requests, theirs = socket.socketpair()
        # Its streams are pipes, as a command's mostly are, since Python asks a stream's type once.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.support.fork_server", str(theirs.fileno())],
                cwd=Path(__file__).parents[2],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._requests.shutdown(socket.SHUT_RDWR)
        self._requests.close()
        self._process.communicate()

    def suits(self, env: dict[str, str]) -> bool:
        return _start_up_variables(env) == self._variables

    def start(self, arguments: list[str], env: dict[str, str], streams: list[int]) -> Forked:
        """As `python -m ARGUMENTS`, in a process group of its own.

        `streams` become its input, output and error.
        """
        ours, theirs = os.pipe()
        with tempfile.TemporaryFile("w+") as request:
            json.dump({"arguments": arguments, "env": env, "cwd": str(Path.cwd())}, request)
            request.seek(0)
            socket.send_fds(self._requests, [b"!"], [request.fileno(), theirs, *streams])
        os.close(theirs)
        return Forked(arguments, ours)

"""Running `git` on a clone: with no shell, network, prompts, hooks or user's configuration."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from worker import limits
from worker.errors import PassingError, ServiceError, TooLargeError
from worker.text import brief

OLDEST = (2, 32)  # which has GIT_CONFIG_GLOBAL and `repack --geometric`

_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_FLUSH": "0",
    "LC_ALL": "C",
    # glibc would hand each diff's memory back to the kernel, which costs an eighth of the time.
    "MALLOC_TRIM_THRESHOLD_": str(64 * limits.MIB),
    "MALLOC_MMAP_THRESHOLD_": str(32 * limits.MIB),
}
# The sizes keep each process under 500 MB, the packs that it has mapped included.
CONFIG = f"""\
[core]
bare = true
hooksPath = {os.devnull}
bigFileThreshold = 32m
packedGitLimit = 128m
packedGitWindowSize = 32m
deltaBaseCacheLimit = 96m
[pack]
threads = {min(os.cpu_count() or 1, 3)}
windowMemory = 32m
deltaCacheSize = 32m
[diff]
renameLimit = 1000
"""


class GitError(Exception):
    """The program failed: for want of an object, or because the clone is damaged."""


@cache
def installed() -> Path:
    """The system's. Raises ServiceError unless that is new enough."""
    with suppress(OSError):
        if path := shutil.which("git"):
            said = subprocess.run([path, "version"], capture_output=True, env=_ENVIRONMENT).stdout
            found = re.search(rb"(\d+)\.(\d+)", said)
            if found and (int(found[1]), int(found[2])) >= OLDEST:
                return Path(path)
    raise ServiceError("Git {}.{} or later is not installed.".format(*OLDEST))


class Git:
    def __init__(self, program: Path, folder: Path) -> None:
        self._program, self._folder = program, folder

    def run(self, *arguments: str, lines: Iterable[str] = (), limit: int = 0) -> bytes:
        limit = limit or limits.BODY_BYTES
        with self.reading(*arguments, lines=lines) as output:
            if len(data := output.read(limit + 1)) > limit:
                raise TooLargeError(
                    f"What Git has to show is larger than the limit of {limit // limits.MIB} MiB."
                )
        return data

    @contextmanager
    def reading(self, *arguments: str, lines: Iterable[str] = ()) -> Iterator[IO[bytes]]:
        # Files, since a program that fills one pipe stops reading the other.
        with TemporaryFile(dir=self._folder) as given:
            given.write("".join(f"{line}\n" for line in lines).encode())
            given.seek(0)
            with self.running(*arguments, stdin=given) as process:
                assert process.stdout is not None
                yield process.stdout

    @contextmanager
    def running(self, *arguments: str, stdin: IO[bytes] | int) -> Iterator[subprocess.Popen[bytes]]:
        """Raises GitError at the end if it has failed."""
        with TemporaryFile(dir=self._folder) as errors:
            process = subprocess.Popen(
                [self._program, *arguments],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self._folder,
                env=_ENVIRONMENT | {"GIT_DIR": "."},
            )
            try:
                with suppress(BrokenPipeError):
                    yield process
                process.wait()
            finally:
                process.kill()
                with suppress(BrokenPipeError), process:
                    pass
                process.wait()
            if process.returncode < 0:  # which says nothing of the clone or the commit
                raise PassingError(f"Git was ended by signal {-process.returncode}. Try again.")
            if process.returncode:
                errors.seek(0)
                said = errors.read(limits.MIB).decode(errors="replace").strip().rpartition("\n")[2]
                raise GitError(brief(said.rstrip(".") or f"exit status {process.returncode}"))

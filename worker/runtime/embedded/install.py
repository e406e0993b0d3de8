"""Where the servers' programs and Git are, and installing them there once."""

import os
import re
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import platformdirs

from worker.errors import ServiceError
from worker.runtime.embedded import locks
from worker.runtime.embedded.folders import APPLICATION, make_folders, refuse_planted
from worker.sources.git import program

# A data folder opens only with the major version that made it.
POSTGRES_MAJOR = 18
REDIS_MAJOR = 8
SPECS = (f"postgresql {POSTGRES_MAJOR}.*", f"redis-server {REDIS_MAJOR}.*")
OWN_SERVERS = "set GITILES_INGEST_DATABASE_URL and GITILES_INGEST_REDIS_URL to servers of your own"
# Conda's programs have room for an install path of 255 bytes.
_LONGEST_CACHE = 200
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=/t/)[^/\s]+|\?[^\s)]+")


@dataclass(frozen=True)
class _Packages:
    title: str
    folder: str
    specs: tuple[str, ...]
    programs: tuple[str, ...]
    instead: str


def programs() -> Path:
    """The folder that holds postgres, psql, redis-server and the rest, installed if need be."""
    folder, needed = (
        f"postgres{POSTGRES_MAJOR}-redis{REDIS_MAJOR}",
        ("postgres", "initdb", "redis-server"),
    )
    return _installed(_Packages("Postgres and Redis", folder, SPECS, needed, OWN_SERVERS))


def git_program() -> Path:
    """The system's, unless that is missing or too old."""
    with suppress(ServiceError):
        return program.installed()
    oldest = "{}.{}".format(*program.OLDEST)
    instead = f"install Git {oldest} or later"
    return _installed(_Packages("Git", "git", (f"git >={oldest}",), ("git",), instead)) / "git"


def _installed(packages: _Packages) -> Path:
    prefix = _cache() / f"{packages.folder}-{os.uname().machine}"
    try:
        refuse_planted(prefix)
        if not _is_whole(prefix, packages):
            _install_once(prefix, packages)
    except OSError as error:
        raise ServiceError(
            f"Cannot install {packages.title} in {prefix.parent}: {error}. "
            f"Set XDG_CACHE_HOME to a folder that you can write, or {packages.instead}."
        ) from error
    return prefix / "bin"


def _cache() -> Path:
    own = platformdirs.user_cache_path(APPLICATION).absolute()
    fits = len(bytes(own)) <= _LONGEST_CACHE
    if os.geteuid() == 0 and not (fits and _suits_root(own)):
        return platformdirs.site_cache_path(APPLICATION)
    return own if fits else Path(f"/var/tmp/{APPLICATION}-{os.geteuid()}")


def _suits_root(cache: Path) -> bool:
    """Postgres's account must reach the programs, and no one but root may own their path."""
    real = cache.resolve()
    paths = (cache, *cache.parents, real, *real.parents)
    found = [path.stat() for path in paths if path.exists()]
    return all(status.st_uid == 0 and status.st_mode & stat.S_IXOTH for status in found)


def _is_whole(prefix: Path, packages: _Packages) -> bool:
    needed = ("installed", *(f"bin/{name}" for name in packages.programs))
    return all((prefix / name).exists() for name in needed)


def _install_once(prefix: Path, packages: _Packages) -> None:
    make_folders(prefix.parent, 0o755 if os.geteuid() == 0 else 0o700)
    with locks.acquire(prefix.parent / "install.lock") as lock:
        if _is_whole(prefix, packages):
            return
        print(f"Installing {packages.title} in {prefix.parent} (once)...", file=sys.stderr)
        # Programs have their path written into them, so they cannot be built aside and moved.
        # The marker, written last, tells a whole install from one that was killed.
        scratch = prefix.parent / "downloads"
        for leftover in (prefix, scratch):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            _download(prefix, scratch, lock, packages)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        (prefix / "installed").touch()


def _download(prefix: Path, scratch: Path, lock: FileIO, packages: _Packages) -> None:
    result = subprocess.run(
        [
            sys.executable,
            "-P",
            Path(__file__).with_name("download.py"),
            prefix,
            scratch,
            *packages.specs,
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        umask=0o022,
        # If this process is killed, the next install must wait for the orphan.
        pass_fds=[lock.fileno()],
    )
    if result.returncode != 0:
        lines = result.stderr.strip().splitlines() or [f"exit status {result.returncode}"]
        raise ServiceError(
            f"Cannot download {packages.title}: {_URL_SECRETS.sub('', lines[-1])[:400]}. "
            "Check the network, name a mirror of conda-forge in GITILES_INGEST_CONDA_MIRROR, "
            f"or {packages.instead}."
        )

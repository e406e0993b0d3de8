"""One repository's folder in the cache: a bare clone with no refs, which many processes share.

Its journal has a line for each pack, with the tips whose whole history that completed. A commit
never comes without its trees. Its parents and its blobs may be missing, and Git then fails.
"""

import fcntl
import hashlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from worker import limits
from worker.errors import CacheTooSmallError, PassingError
from worker.settings import PREFIX
from worker.sources.git import cache as caching
from worker.sources.git.cache import LOCK, PACKS, URL, Cache
from worker.sources.git.program import CONFIG, Git, GitError
from worker.targets import is_full_id

_JOURNAL, _FETCH_LOCK = "journal", "fetch-lock"
_EMPTIED, _TOO_LARGE, _CHECKED = "emptied", "too-large", "checked"
_CHECK_SECONDS = 600  # for which a pack that has not changed counts as sound
_DAY = 24 * 3600
_MOST_PACKS = 50
_MOST_TIPS = 2000
_INDEX_BYTES = 32  # for each object
_NAP_SECONDS = 0.02


class Entry(NamedTuple):
    pack: str
    has_blobs: bool  # all that its tips reach
    tips: list[str]

    def line(self) -> str:
        return " ".join([self.pack, "all" if self.has_blobs else "some", *self.tips]) + "\n"


class Clone:
    """Open until `close`, and so safe from being dropped for room.

    `pulse` is called during long work, with the bytes received so far, and may raise to end it.
    """

    def __init__(self, cache: Cache, url: str, program: Path, pulse: Callable[[int], None]) -> None:
        self._cache, self._url, self._pulse = cache, url, pulse
        self.folder = cache.folder(url)
        self.git = Git(program, self.folder)
        self._lock = -1
        self._fetch_lock: int | None = None
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._lock >= 0:
            os.close(self._lock)
        self._lock = -1

    @property
    def has_blobs(self) -> bool:
        """Then it was fetched with them, and is kept so."""
        return any(entry.has_blobs for entry in self._journal())

    def tips(self, *, with_blobs: bool = False) -> list[str]:
        """The newest first."""
        entries = [entry for entry in self._journal() if entry.has_blobs or not with_blobs]
        return list(dict.fromkeys(tip for e in reversed(entries) for tip in e.tips))[:_MOST_TIPS]

    @contextmanager
    def fetching_alone(self) -> Iterator[None]:
        """Whoever has waited here should look again whether anything is still missing.

        It only spares the host, so it is not waited for once its holder has long been silent.
        """
        with (self.folder / _FETCH_LOCK).open("ab") as file:
            while not caching.try_lock(lock := file.fileno(), fcntl.LOCK_EX):
                if time.time() - os.fstat(lock).st_mtime > self._cache.silence_seconds:
                    break
                self._nap()
            os.utime(lock)
            self._fetch_lock = lock
            try:
                yield
            finally:
                self._fetch_lock = None

    @contextmanager
    def receiving(
        self, tips: Sequence[str] = (), *, has_blobs: bool = False
    ) -> Iterator[Callable[[bytes], None]]:
        """Gives a function to write a pack to. All of the pack is kept, or none of it."""
        verdict = f"{_TOO_LARGE}-{has_blobs}" if tips else None
        if verdict and self._is_marked(verdict):
            raise self._too_large()
        held, received, due, head = caching.size_of(self.folder), 0, 0, b""
        step = min(8 * limits.MIB, self._cache.limit // 16)

        def write(data: bytes) -> None:
            nonlocal received, due, head
            received, head = received + len(data), head + data[: 12 - len(head)]
            self._show_life(received)
            # The header has the number of objects, which alone may show that they will not fit.
            needed = held + received + _INDEX_BYTES * int.from_bytes(head[8:])
            if needed > self._cache.limit:
                raise self._overflow(verdict)
            if needed > due:
                due = min(needed + step, self._cache.limit)
                self._cache.make_room(self.folder, needed)
            assert process.stdin is not None
            process.stdin.write(data)

        pack = ""
        try:
            with self.git.running("index-pack", "--stdin", stdin=subprocess.PIPE) as process:
                yield write
                pack = self._result(process, received)
            if not is_full_id(pack):
                raise GitError("it goes on past its end")
        except GitError as error:
            raise PassingError(f"The fetched pack could not be kept: {error}. Try again.") from None
        with (self.folder / _JOURNAL).open("ab", buffering=0) as journal:
            journal.write(Entry(pack, has_blobs, list(tips[:_MOST_TIPS])).line().encode())
        if (size := caching.size_of(self.folder)) > self._cache.limit:  # with others' packs
            raise self._overflow(None)
        with suppress(PassingError):
            self._cache.make_room(self.folder, size)

    def is_damaged(self) -> bool:
        """For when something has gone wrong. A list of wrong IDs must not read it all for each."""
        if not (self._is_current() and self._has_its_packs()):
            return True
        mark = self.folder / _CHECKED
        checked = mark.stat().st_mtime if mark.exists() else 0
        if is_due := time.time() - checked > _CHECK_SECONDS:
            checked = 0
        if not all(_matches_its_checksum(p) for p in self._files() if p.stat().st_mtime >= checked):
            return True
        if is_due:
            mark.touch()
        return False

    def empty(self) -> None:
        """Unless another process has just done so."""
        if self._is_current():
            caching.discard(self.folder)
        self._open()

    def _open(self) -> None:
        while True:
            self.close()
            self._cache.root.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._cache.root.mkdir(0o700, exist_ok=True)
            with suppress(FileNotFoundError):  # it was dropped at this very moment
                self.folder.mkdir(exist_ok=True)
                self._lock = os.open(self.folder / LOCK, os.O_RDWR | os.O_CREAT, 0o600)
                if caching.try_lock(self._lock, fcntl.LOCK_EX) and self._is_current():
                    self._tidy()
                while not caching.try_lock(self._lock, fcntl.LOCK_SH):
                    self._nap()
                if self._is_current():
                    self._furnish()
                    os.utime(self._lock)
                    return

    def _furnish(self) -> None:
        for name in (PACKS, "refs"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        for name, text in (
            ("HEAD", "ref: refs/heads/none\n"),
            ("config", CONFIG),
            (URL, self._url),
        ):
            path = self.folder / name
            if not path.exists() or path.read_bytes() != text.encode():
                replace_file(path, text.encode())

    def _tidy(self) -> None:
        """While no one else has it open: clears up after killed fetches, and joins small packs."""
        self._furnish()
        if not self._has_its_packs():
            return caching.discard(self.folder)
        packs = {f"pack-{entry.pack}" for entry in self._journal()}
        for path in (self.folder / PACKS).iterdir():
            if path.stem not in packs:
                path.unlink(missing_ok=True)
        if len(packs) > _MOST_PACKS:
            with suppress(GitError):
                self.git.run("repack", "--geometric=2", "-d", "-n", "-q", "--no-write-bitmap-index")
                names = [p.stem.removeprefix("pack-") for p in self.folder.glob(f"{PACKS}/*.idx")]
                entries = [Entry(name, False, []) for name in names]
                entries[0] = Entry(names[0], self.has_blobs, self.tips(with_blobs=self.has_blobs))
                replace_file(self.folder / _JOURNAL, "".join(map(Entry.line, entries)).encode())
        return None

    def _journal(self) -> list[Entry]:
        try:
            lines = (self.folder / _JOURNAL).read_text(errors="replace").split("\n")[:-1]
        except FileNotFoundError:
            return []
        rows = ([*line.split(" "), ""] for line in lines)
        return [Entry(row[0], row[1] == "all", list(filter(is_full_id, row[2:]))) for row in rows]

    def _has_its_packs(self) -> bool:
        is_legible = all(is_full_id(entry.pack) for entry in self._journal())
        return is_legible and all(path.exists() for path in self._files())

    def _files(self) -> list[Path]:
        packs = (self.folder / PACKS / f"pack-{entry.pack}" for entry in self._journal())
        return [pack.with_suffix(suffix) for pack in packs for suffix in (".idx", ".pack")]

    def _is_current(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._lock), (self.folder / LOCK).stat())
        except FileNotFoundError:
            return False

    def _nap(self) -> None:
        self._pulse(0)
        time.sleep(_NAP_SECONDS)

    def _show_life(self, received: int) -> None:
        self._pulse(received)
        if self._fetch_lock is not None:
            os.utime(self._fetch_lock)

    def _result(self, process: subprocess.Popen[bytes], received: int) -> str:
        """The pack's name, once Git has worked out its deltas."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.5)[0][5:45].decode()
            self._show_life(received)

    def _overflow(self, verdict: str | None) -> Exception:
        """A clone that has grown over time may fit once it is fetched afresh."""
        is_final = not self._journal() or self._is_marked(_EMPTIED)
        self.empty()
        for mark in filter(None, (_EMPTIED, verdict if is_final else None)):
            (self.folder / mark).write_text(str(self._cache.limit))
        return self._too_large() if is_final else PassingError("Its clone outgrew the cache.")

    def _is_marked(self, mark: str) -> bool:
        """For a day, or until the limit is changed, so that a watch does not fetch it each time."""
        path = self.folder / mark
        with suppress(FileNotFoundError):
            is_recent = time.time() - path.stat().st_mtime < _DAY
            return is_recent and path.read_bytes() == str(self._cache.limit).encode()
        return False

    def _too_large(self) -> CacheTooSmallError:
        return CacheTooSmallError(
            f"{self._url} needs more than the cache's {self._cache.limit / 1e9:g} GB. "
            f"Raise {PREFIX}CACHE_GB where the fetch workers run, and retry."
        )


def replace_file(path: Path, data: bytes) -> None:
    aside = path.with_name(f"{path.name}.{os.getpid()}")
    aside.write_bytes(data)
    aside.replace(path)


def _matches_its_checksum(path: Path) -> bool:
    digest, left = hashlib.sha1(usedforsecurity=False), path.stat().st_size - 20
    with path.open("rb") as file:
        while left > 0 and (data := file.read(min(left, limits.MIB))):
            digest.update(data)
            left -= len(data)
        return digest.digest() == file.read()

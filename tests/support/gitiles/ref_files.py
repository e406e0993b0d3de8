"""A real repository's refs, read again whenever its files may have changed.

Git moves a ref by renaming a file, which stamps the folder. So a request costs one stat for each
folder, and not one read for each of thousands of branches.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from .source import Ref, Refs

# File times are coarse: a stamp this fresh could stay the same through another change.
_SETTLE_NS = 50_000_000


class RefFiles:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._refs: Refs = {}
        self._stamps: dict[Path, int] = {}
        self._settled = False
        self._lock = threading.Lock()

    def read(self) -> Refs:
        with self._lock:
            if not self._settled or any(_stamp(p) != stamp for p, stamp in self._stamps.items()):
                started = time.time_ns()
                if (refs := self._read_all()) != self._refs:
                    self._refs = refs
                self._settled = max(self._stamps.values()) < started - _SETTLE_NS
            return self._refs

    def _read_all(self) -> Refs:
        self._stamps = {p: _stamp(p) for p in (self._path / "HEAD", self._path / "packed-refs")}
        # Loose before packed, so that a ref which is being packed is seen in one or the other.
        loose = {"HEAD": (self._path / "HEAD").read_text().strip()} | self._loose("refs")
        refs = self._packed() | {name: Ref(text) for name, text in loose.items() if " " not in text}
        for name, text in loose.items():
            if text.startswith("ref: ") and (target := refs.get(text[5:])):
                refs[name] = target._replace(target=text[5:])
        return dict(sorted(refs.items()))

    def _loose(self, folder: str) -> dict[str, str]:
        path, found = self._path / folder, {}
        self._stamps[path] = _stamp(path)
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}"
                if entry.is_dir():
                    found |= self._loose(name)
                elif not name.endswith(".lock"):
                    with suppress(FileNotFoundError, IsADirectoryError):
                        found[name] = Path(entry).read_bytes().decode().strip()
        return found

    def _packed(self) -> dict[str, Ref]:
        """Only here does a tag come with its peeled value, as on the real server."""
        refs, name = {}, ""
        with suppress(FileNotFoundError):
            for line in (self._path / "packed-refs").read_bytes().decode().split("\n"):
                if line.startswith("^"):
                    refs[name] = refs[name]._replace(peeled=line[1:])
                elif line and not line.startswith("#"):
                    value, name = line.split(" ", 1)
                    refs[name] = Ref(value)
        return refs


def _stamp(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except (FileNotFoundError, NotADirectoryError):
        return 0

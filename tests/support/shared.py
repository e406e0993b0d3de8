"""Reference data that may lie beside the repository. It is read in place."""

import fcntl
import json
import lzma
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "gitiles").is_dir(),
    reason="needs the real server's recordings and the IREE corpus, in ../shared/gitiles",
)


@cache
def recordings() -> dict[str, dict]:
    """The real server's answers by name; none where the folder is absent, so tests collect."""
    path = SHARED / "gitiles" / "recordings.jsonl.xz"
    if not path.exists():
        return {}
    with lzma.open(path) as lines:
        return {recording["name"]: recording for recording in map(json.loads, lines)}


def build_awkward(directory: Path) -> dict[str, Path]:
    """Build the repositories that were recorded, and return their paths by name.

    Of several processes that are given one directory, the first builds them.
    """
    script = SHARED / "gitiles" / "make_awkward.py"
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            directory.mkdir()
            command = [sys.executable, script, directory]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return {name: Path(directory, f"{name}.git") for name in ("awkward", "poison", "empty")}

"""Installs the checkout in .venv, unless that is current. `scripts/setup` picks the Python."""

import fcntl
import hashlib
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed.json"
INPUTS = ("pyproject.toml", "constraints.txt")


def main(extras: set[str]) -> None:
    # Commands that start at once take turns. The lock goes with this process.
    fcntl.flock(os.open(__file__, os.O_RDONLY), fcntl.LOCK_EX)
    wanted = {
        "root": str(ROOT),
        "python": sys.version_info[1],
        "inputs": [hashlib.sha256((ROOT / name).read_bytes()).hexdigest() for name in INPUTS],
    }
    try:
        found = json.loads(STAMP.read_text())
    except (OSError, ValueError):
        found = {}
    extras.update(found.get("extras", []))
    stamp = wanted | {"extras": sorted(extras)}
    if found == stamp and PYTHON.exists():
        return
    print(f"Setting up {VENV} (once)...", file=sys.stderr)
    # A virtual environment has its own path and its Python's written into it.
    moved = any(found.get(key, wanted[key]) != wanted[key] for key in ("root", "python"))
    if moved or not has_pip():
        create()
    install(extras)
    # pip compiles all but an editable project, and with PYTHONDONTWRITEBYTECODE no run would.
    subprocess.run([PYTHON, "-m", "compileall", "-qq", "worker", "models"], cwd=ROOT)
    STAMP.write_text(json.dumps(stamp))  # Last, so that an interrupted set-up is done again.


def has_pip() -> bool:
    command = [str(PYTHON), "-m", "pip", "--version"]
    return PYTHON.exists() and subprocess.run(command, capture_output=True).returncode == 0


def create() -> None:
    if not all(map(importlib.util.find_spec, ("venv", "ensurepip"))):
        fail(
            f"{sys.executable} lacks its venv module. Install that (on Debian and Ubuntu: "
            f"apt-get install python3.{sys.version_info[1]}-venv), or name another in PYTHON."
        )
    import venv

    venv.create(VENV, clear=True, symlinks=True, with_pip=True)


def install(extras: set[str]) -> None:
    project = f".[{','.join(sorted(extras))}]" if extras else "."
    pip = [str(PYTHON), "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-input"]
    # Standard input and output belong to the command that follows.
    result = subprocess.run(
        [*pip, "install", "--constraint", "constraints.txt", "--editable", project],
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
    )
    if result.returncode != 0:
        fail("pip could not install the dependencies. Mend what it says above, and run this again.")


def fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    try:
        main(set(sys.argv[1:]))
    except (OSError, subprocess.CalledProcessError) as error:
        fail(f"Cannot set up {VENV}: {error}. Use a checkout that you can write to.")
    except KeyboardInterrupt:
        sys.exit(130)

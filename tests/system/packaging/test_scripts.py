"""./run in a copy of the scripts. Only pip is replaced, so that no test needs the network."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

# Records each install, and leaves a command that prints its arguments and its input.
PIP = """
import os, pathlib, sys
if "install" in sys.argv:
    print("pip's own output")
    with open("installs", "a") as installs:
        print(*sys.argv[sys.argv.index("install") + 1 :], file=installs)
    if os.path.exists("offline"):
        sys.exit(1)
    command = pathlib.Path(".venv/bin/gitiles-ingest")
    command.write_text('#!/bin/sh\\nprintf "%s\\\\n" "$PWD" "$@"; cat; exit 3')
    command.chmod(0o755)
"""


class Checkout:
    def __init__(self, folder):
        self.root = folder / "a checkout"
        self.libraries = folder / "libraries"
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        for name in ("run", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, self.root)
        self.libraries.mkdir()
        (self.libraries / "pip.py").write_text(PIP)
        venv.create(self.root / ".venv", symlinks=True)

    def run(self, *arguments, script="run", **variables):
        return subprocess.run(
            [self.root / script, *arguments],
            cwd=self.libraries,
            env={"PATH": os.environ["PATH"], "PYTHONPATH": str(self.libraries), **variables},
            input="input",
            capture_output=True,
            text=True,
        )

    def installs(self):
        return (self.root / "installs").read_text().splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_the_command_gets_the_arguments_input_output_and_folder_to_itself(checkout):
    result = checkout.run("sql", "SELECT * FROM 'a b'", "")
    folder = str(checkout.libraries.resolve())
    assert result.stdout.split("\n") == [folder, "sql", "SELECT * FROM 'a b'", "", "input"]
    assert result.returncode == 3


def test_set_up_is_done_again_only_for_new_pins_or_extras(checkout):
    checkout.run()
    assert checkout.run().stderr == ""
    checkout.run("test", script="scripts/setup")
    checkout.run()
    (checkout.root / "constraints.txt").write_text("click==8.5.1\n")
    checkout.run()
    pinned = "--constraint constraints.txt --editable"
    assert checkout.installs() == [f"{pinned} .", f"{pinned} .[test]", f"{pinned} .[test]"]


def test_a_set_up_that_failed_is_done_again(checkout):
    (checkout.root / "offline").touch()
    result = checkout.run()
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip could not install" in result.stderr
    (checkout.root / "offline").unlink()
    assert checkout.run().returncode == 3


def test_an_old_python_is_one_clear_line(checkout):
    python = checkout.libraries / "python3.9"
    python.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.2')
    python.chmod(0o755)
    result = checkout.run(PYTHON=str(python))
    (line,) = result.stderr.splitlines()
    assert "needs Python 3.11 or later, and found Python 3.9.2" in line
    assert result.returncode == 2


def test_a_python_without_venv_names_the_package(checkout):
    shutil.rmtree(checkout.root / ".venv")
    hide = "import sys; sys.modules['ensurepip'] = None"
    (checkout.libraries / "sitecustomize.py").write_text(hide)
    result = checkout.run(PYTHON=sys.executable)
    assert f"apt-get install python3.{sys.version_info.minor}-venv" in result.stderr
    assert result.returncode == 2


def test_a_first_set_up_takes_the_systems_python_unless_it_lacks_venv(checkout):
    system, suits = "/usr/bin/python3", "import ensurepip, sys; assert sys.version_info >= (3, 11)"
    if not shutil.which(system) or subprocess.run([system, "-c", suits]).returncode:
        pytest.skip(f"needs a {system} that could run the product")
    shutil.rmtree(checkout.root / ".venv")
    (checkout.root / "scripts" / "setup_venv.py").write_text("import sys; print(sys.executable)")
    own = Path(sys.executable).with_name("python3")
    path = f"{own.parent}:{os.environ['PATH']}"
    assert checkout.run(script="scripts/setup", PATH=path).stdout == f"{system}\n"
    (checkout.libraries / "ensurepip.py").write_text("raise ImportError")
    assert checkout.run(script="scripts/setup", PATH=path).stdout == f"{own}\n"

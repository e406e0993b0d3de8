"""Real Git, as the judge of what the parser should say."""

import base64
import hashlib
import os
import subprocess
import zlib
from pathlib import Path

import pytest


class Git:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, *args: str, stdin: bytes = b"") -> bytes:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            ["git", *args], cwd=self.path, env=env, input=stdin, capture_output=True, check=True
        ).stdout

    def write_commits(self, objects: list[bytes]) -> list[str]:
        """As one pack, which is far quicker than a file for each."""
        distinct = dict.fromkeys(objects)
        pack = b"PACK\0\0\0\2" + len(distinct).to_bytes(4) + b"".join(map(_packed, distinct))
        self("index-pack", "--stdin", stdin=pack + hashlib.sha1(pack).digest())
        return [hashlib.sha1(b"commit %d\0%b" % (len(o), o)).hexdigest() for o in objects]

    def show(self, shas: list[str], *placeholders: str) -> list[list[str]]:
        form = "--format=" + "%x00".join(placeholders)
        out = self(
            "log", "-z", "--no-walk=unsorted", "--stdin", form, stdin="\n".join(shas).encode()
        )
        values = out.decode().split("\0")[:-1]
        width = len(placeholders)
        return [values[start : start + width] for start in range(0, len(values), width)]

    def text(self, *args: str) -> bytes:
        """Git's output, as `?format=TEXT` sends it."""
        return base64.b64encode(self(*args))


def _packed(commit: bytes) -> bytes:
    header, size = bytearray([0x10 | len(commit) & 0x0F]), len(commit) >> 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header) + zlib.compress(commit, 1)


@pytest.fixture
def git(tmp_path: Path) -> Git:
    repository = Git(tmp_path)
    repository("init", "--template=", "--object-format=sha1")
    return repository


@pytest.fixture(scope="session")
def awkward_git(recorded_repositories) -> Git:
    return Git(recorded_repositories["awkward"])

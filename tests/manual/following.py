"""Follows a page of the manual as a reader would, with its hosts on loopback."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tests.support.cluster import PATIENCE, eventually

_HOSTS = re.compile(r"https://([a-z]+\.googlesource|github)\.com")
_PROGRAM = ("gitiles-ingest", "./run")
_SERVICES = ("up", "serve", "worker", "scheduler")
# They install or test the project, or need Docker. tests/system/packaging covers them.
_NOT_RUN = re.compile(r"python3 -m venv|pip |\./run-tests|docker |pg_(dump|restore) ")


def steps(page: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each command or program of a page: its language, its text, and what it is shown to print."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language in ("python", "sql"):
            yield language, block, []
        elif language in ("sh", "console"):
            block = block.replace("\\\n", "")
            for part in re.split(r"(?m)^\$ ", block)[1:] or block.splitlines():
                command, shown = _split(part.splitlines())
                if not _NOT_RUN.match(command):
                    yield "sh", command, shown


def _split(lines: list[str]) -> tuple[str, list[str]]:
    """A command goes on for as long as a quote is open."""
    for end in range(1, len(lines) + 1):
        with suppress(ValueError):
            if shlex.split(command := "\n".join(lines[:end]), comments=True):
                return command, lines[end:]
    return "true", []


def unprinted(shown: list[str], output: str) -> list[str]:
    """The lines that the output lacks. An ellipsis stands for anything, and columns may shift."""
    printed = [" ".join(line.split()) for line in output.splitlines()]
    patterns = {line: re.escape(" ".join(line.split())).replace("…", ".*") for line in shown}
    return [
        line
        for line, pattern in patterns.items()
        if line.strip("- ") and not any(re.fullmatch(pattern, each) for each in printed)
    ]


class Reader:
    """`spellings` turn the page's IDs and addresses into those that are served."""

    def __init__(self, cluster, host, spellings: dict[str, str]):
        self._cluster, self._host, self._spellings = cluster, host, spellings
        self._named = host.url
        cluster.env["PATH"] = f"{Path(sys.executable).parent}:{cluster.env['PATH']}"

    def run(self, language: str, text: str, *, may_lack_dependencies: bool) -> str:
        """Returns all that it printed, with the page's own host in the place of ours."""
        if named := _HOSTS.search(text):
            self._named = named[0]
        text = _HOSTS.sub(self._host.url, text)
        for theirs, ours in self._spellings.items():
            text = text.replace(theirs, ours)
        assert "https://" not in text, "It would leave this machine."
        if language == "sql":
            result = self._cluster.run("sql", text)
        elif language == "python":
            result = self._start([sys.executable, "-c", text])
        else:
            result = self._shell(text)
        output = result.stderr + result.stdout
        excused = may_lack_dependencies and "dependencies did not open" in output
        assert result.returncode in (0, excused) and "Traceback" not in output, f"{text}\n{output}"
        return output.replace(self._host.url, self._named)

    def _shell(self, text: str) -> subprocess.CompletedProcess:
        program, *arguments = words = shlex.split(text, comments=True)
        if program not in _PROGRAM or {"|", ">", "<", "&&"}.intersection(words) or "$" in text:
            return self._start(["sh", "-ec", text.replace("./run ", "gitiles-ingest ")])
        if arguments[0] not in _SERVICES:
            return self._cluster.run(*arguments, status=None)
        port = ["--port", "0"] * (arguments[0] in ("up", "serve"))
        process = self._cluster.start(*arguments, *port)
        eventually(lambda: '"started"' in process.log() or process.popen.poll() is not None)
        status = process.popen.poll() or 0
        return subprocess.CompletedProcess(arguments, status, process.output(), process.log())

    def _start(self, command: list[str]) -> subprocess.CompletedProcess:
        return subprocess.run(
            command, env=self._cluster.env, capture_output=True, text=True, timeout=PATIENCE * 5
        )

"""Runs the services of docker-compose.yml as processes, with their addresses on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
import yaml

from tests.support.cluster import PATIENCE, Cluster, bare_environment, eventually, run_to_end
from worker.runtime.embedded import programs
from worker.runtime.embedded.server import unprivileged

ROOT = Path(__file__).resolve().parents[3]
FILE = ROOT / "docker-compose.yml"


def read_services(**variables: str) -> dict[str, dict]:
    # Compose fills in variables after it has parsed the file, so an empty one is text, not null.
    text = json.dumps(yaml.safe_load(FILE.read_text())["services"])
    return json.loads(re.sub(r"\$\{(\w+):[-?](.*?)}", lambda m: variables.get(m[1], m[2]), text))


def image_instruction(name: str) -> str:
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[-1]


class Stack:
    def __init__(self, folder: Path, **variables: str):
        self.services = read_services(**variables)
        self.processes: dict[str, subprocess.Popen] = {}
        self._folder = folder
        self._ports = dict(zip(("5432", "6379", "8080"), _free_ports(3), strict=True))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(self.processes):
            if self.processes[name].poll() is None:
                self.stop(name)

    def local(self, text) -> str:
        text = re.sub(r"(?<=[@/])(postgres|redis)(?=:\d)|^0\.0\.0\.0$", "127.0.0.1", str(text))
        return re.sub(r"\b(5432|6379|8080)\b", lambda port: self._ports[port[0]], text)

    def up(self, name: str) -> None:
        """Starts a service once those that it depends on meet their conditions."""
        if name in self.processes:
            return
        service = self.services[name]
        for other, needs in service.get("depends_on", {}).items():
            self.up(other)
            if needs["condition"] == "service_healthy":
                self.wait_until_healthy(other)
            else:
                assert self.processes[other].wait(PATIENCE) == 0, self.log(other)
        entry = yaml.safe_load(image_instruction("ENTRYPOINT")) if "build" in service else []
        command, options = [*entry, *service["command"]], {"cwd": self._folder}
        if name == "postgres":
            options = self._initialize_postgres(service["environment"])
            command += ["-D", ".", "-p", "5432", "-h", "127.0.0.1", "-k", ""]
        elif name == "redis":
            command += ["--bind", "127.0.0.1"]
        with (self._folder / f"{name}.log").open("w") as log:
            self.processes[name] = self._spawn(name, command, stdout=log, stderr=log, **options)

    def execute(self, name: str, *command) -> tuple[int, str]:
        if Cluster.forks and command[:2] == ("python", "-m"):
            start = partial(Cluster.forks.start, list(command[2:]), self._environment(name))
            result = run_to_end(lambda *streams: start(list(streams)), b"")
            return result.returncode, result.stdout + result.stderr
        process = self._spawn(name, command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate(timeout=PATIENCE)[0].decode()
        return process.returncode, output

    def is_healthy(self, name: str) -> bool:
        form, *command = self.services[name]["healthcheck"]["test"]
        assert form == "CMD"
        return self.execute(name, *command)[0] == 0

    def wait_until_healthy(self, name: str) -> None:
        def ready():
            assert self.processes[name].poll() is None, self.log(name)
            return self.is_healthy(name) or time.sleep(0.5)  # a check would slow what it awaits

        eventually(ready)

    def stop(self, name: str) -> int:
        process = self.processes[name]
        family = psutil.Process(process.pid).children(recursive=True)
        # The Postgres image asks for SIGINT, which does not wait for clients to leave.
        process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
        status = process.wait(PATIENCE)
        assert not psutil.wait_procs(family, PATIENCE)[1]
        return status

    def log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text()

    def _environment(self, name: str) -> dict[str, str]:
        own = self.services[name].get("environment", {})
        return bare_environment(self._folder) | {key: self.local(own[key]) for key in own}

    def _spawn(self, name: str, command, **options) -> subprocess.Popen:
        env = self._environment(name)
        path = os.pathsep.join([str(Path(sys.executable).parent), str(programs())])
        program = shutil.which(command[0], path=path)
        assert program, f"{command[0]} is not installed"
        arguments = [program, *map(self.local, command[1:])]
        return subprocess.Popen(arguments, env=env, stdin=subprocess.DEVNULL, **options)

    def _initialize_postgres(self, env: dict[str, str]) -> dict:
        """What the image does at its first start. Returns the options to run the server with."""
        account, data = unprivileged(), self._folder / "data"
        self._folder.chmod(0o711)
        data.mkdir(0o700)
        account.take_over(data)
        options = {"cwd": data, "user": account.user, "group": account.group}
        user, password, name = (env[f"POSTGRES_{key}"] for key in ("USER", "PASSWORD", "DB"))
        initdb = ["initdb", "--no-sync", "--auth=scram-sha-256", "--locale=C", "-U", user]
        initdb += env["POSTGRES_INITDB_ARGS"].split()
        secret = self._folder / "password"
        secret.write_text(password)
        secret.chmod(0o644)
        for command in ([*initdb, f"--pwfile={secret}"], ["postgres", "--single", "postgres"]):
            subprocess.run(
                [programs() / command[0], *command[1:]],
                env={"PGDATA": str(data), "LC_ALL": "C"},
                input=f"CREATE DATABASE {name}\n".encode(),
                stdout=subprocess.DEVNULL,
                check=True,
                **options,
            )
        return options


def _free_ports(count: int) -> list[str]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(each.getsockname()[1]) for each in held]

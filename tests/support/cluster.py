"""Real commands as real processes, on a database and a Redis of their own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg
import redis

from models import Base
from worker.runtime.embedded import programs
from worker.settings import PREFIX, Settings

COMMAND = [sys.executable, "-m", "worker"]
PATIENCE = int(
    os.environ.get("TEST_PATIENCE", "120")
)  # only ends a test that hangs; no test measures time by it
OPEN = "state IN ('queued', 'running', 'delayed', 'waiting')"


def eventually(check, patience=PATIENCE):
    """Waits for `check` to give something true, and returns that."""
    deadline = time.monotonic() + patience
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result


def bare_environment(home: Path) -> dict[str, str]:
    """With none of the developer's settings, credentials or proxies."""
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(PREFIX) and not name.lower().endswith(("_proxy", "netrc"))
    }
    return kept | {"HOME": str(home), "XDG_CACHE_HOME": cache, f"{PREFIX}HOME": str(home / "data")}


class RedisServer:
    def __init__(self, folder: Path):
        self._socket = folder / "redis.sock"
        self.url = f"unix://{self._socket}"
        self.client = redis.Redis.from_url(self.url, retry=None)

    def start(self):
        options = ["--port", "0", "--unixsocket", self._socket, "--save", ""]
        self._process = subprocess.Popen(
            [programs() / "redis-server", *options],
            stdout=subprocess.DEVNULL,
            cwd=self._socket.parent,
        )
        eventually(self._socket.exists)

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._socket.unlink(missing_ok=True)


class Process:
    """A command in the background, in a process group of its own."""

    def __init__(self, command, env, stem: Path):
        self._stdout, self._stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        self.pid = self.popen.pid

    def output(self) -> str:
        return self._stdout.read_text()

    def log(self) -> str:
        return self._stderr.read_text()

    def family(self) -> list[psutil.Process]:
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def wait(self) -> int:
        return self.popen.wait(PATIENCE)

    def stop(self, number=signal.SIGTERM) -> int:
        self.popen.send_signal(number)
        return self.wait()

    def kill(self):
        if self.popen.returncode is None:
            self.signal_all(signal.SIGKILL)
            self.popen.wait()


class Cluster:
    """Settings are given without their prefix: `cluster.set(RATE=10)`."""

    def __init__(self, folder: Path, database_url: str):
        self.home = folder
        self.command = COMMAND
        self.database_url = database_url
        self.redis = RedisServer(folder)
        self.env = bare_environment(folder)
        self.set(DATABASE_URL=database_url, REDIS_URL=self.redis.url, RATE=0, RETRY_SECONDS=0.02)
        self.processes: list[Process] = []
        self._numbers = count()

    def __enter__(self):
        self.redis.start()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self.redis.kill()

    def set(self, **settings):
        """None unsets."""
        for name, value in settings.items():
            self.env.pop(PREFIX + name, None)
            if value is not None:
                self.env[PREFIX + name] = str(value)

    @property
    def settings(self) -> Settings:
        return Settings.from_environment(self.env)

    def run(self, *arguments, status=0, input="") -> subprocess.CompletedProcess:
        """Checks the exit status unless that is None, and that nothing unforeseen was raised."""
        result = subprocess.run(
            [*self.command, *map(str, arguments)],
            env=self.env,
            input=input if isinstance(input, bytes) else input.encode(),
            capture_output=True,
            timeout=PATIENCE,
        )
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert status in (None, result.returncode), result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, *arguments):
        return json.loads(self.run(*arguments).stdout)

    def start(self, *arguments) -> Process:
        stem = self.home / f"{arguments[0]}-{next(self._numbers)}"
        process = Process([*self.command, *arguments], self.env, stem)
        self.processes.append(process)
        return process

    def start_pipeline(self, concurrency=2) -> list[Process]:
        """One worker for all the stages, and a scheduler."""
        return [self.start("worker", "--concurrency", concurrency), self.start("scheduler")]

    def enqueue(self, *texts, repo=None, all_repos=False, **options) -> list[int]:
        """What the command does, without the second that it takes to start. Needs a scheduler."""
        from worker.control import submit
        from worker.db.connection import Database
        from worker.ledger.job import Options
        from worker.targets import parse_target

        targets = [t for x in texts for t in parse_target(str(x), repo=repo, all_repos=all_repos)]
        database = Database(self.settings)
        with database.transaction() as tx:
            ids = submit.submit(tx, targets, Options(**options))
        database.close()
        return ids

    def wait_until_idle(self, patience=PATIENCE):
        with self.connect() as connection:
            query = f"SELECT NOT EXISTS (SELECT FROM ingest.jobs WHERE {OPEN})"
            eventually(lambda: connection.execute(query).fetchone()[0], patience)
        for process in self.processes:
            assert "Traceback" not in process.log(), process.log()

    def ingest(self, *texts, **options) -> list[int]:
        """Enqueues for a running pipeline, and waits until nothing is left to do."""
        ids = self.enqueue(*texts, **options)
        self.wait_until_idle()
        return ids

    def empty(self):
        """Forgets all data and work, and leaves the processes running."""
        kept = ("processes", "feed_counter", "alembic_version")
        tables = [t.fullname for t in reversed(Base.metadata.sorted_tables) if t.name not in kept]
        # The jobs go first, so that no worker writes anything more.
        for table in ["ingest.watches", "ingest.jobs", "ingest.jobs", *tables]:
            self.rows(f"DELETE FROM {table}")
        self.rows("UPDATE ingest.feed_counter SET cursor = 0, commits = 0")

    def failures(self) -> list[str]:
        return self.column("SELECT error FROM ingest.jobs WHERE state = 'failed' ORDER BY id")

    def connect(self, autocommit=True) -> psycopg.Connection:
        return psycopg.connect(self.database_url, autocommit=autocommit)

    def rows(self, query, *parameters) -> list[tuple]:
        with self.connect() as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def column(self, query, *parameters) -> list:
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query, *parameters):
        return next(iter(self.column(query, *parameters)), None)

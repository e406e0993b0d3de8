"""Real commands as real processes, on a database and a Redis of their own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import psycopg
import redis

from models import Base
from tests.support.forking import ForkServer
from worker.control import submit
from worker.db.connection import Database
from worker.ledger.job import Options
from worker.runtime.embedded import programs
from worker.runtime.embedded.folders import is_listening
from worker.settings import PREFIX, Settings
from worker.targets import parse_target

COMMAND = [sys.executable, "-m", "worker"]
IS_WAITED_FOR = """
SELECT true FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
"""
PATIENCE = int(
    os.environ.get("TEST_PATIENCE", "120")
)  # only ends a test that hangs; no test measures time by it
OPEN = "state IN ('queued', 'running', 'delayed', 'waiting')"


def eventually(check, patience=PATIENCE, longest_pause=0.03):
    """Waits for `check` to give something true, and returns that."""
    began, pause = time.monotonic(), 0.002
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < patience, "it never happened"
        time.sleep(pause := min(pause * 1.5, max(0.03, min(longest_pause, waited / 20))))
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
        options = ["--port", "0", "--unixsocket", self._socket, "--save", "", "--hz", "1"]
        self._process = subprocess.Popen(
            [programs() / "redis-server", *options],
            stdout=subprocess.DEVNULL,
            cwd=self._socket.parent,
        )
        eventually(lambda: is_listening(self._socket))

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._socket.unlink(missing_ok=True)


class Process:
    """A command in the background, in a process group of its own."""

    def __init__(self, spawn, stem: Path):
        self._stdout, self._stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        with (
            Path(os.devnull).open("rb") as stdin,
            self._stdout.open("wb") as stdout,
            self._stderr.open("wb") as stderr,
        ):
            self.popen = spawn(stdin.fileno(), stdout.fileno(), stderr.fileno())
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


def run_to_end(spawn, given: bytes) -> subprocess.CompletedProcess:
    """`subprocess.run`, for a process that may be a fork."""
    (stdin, feed), (output, stdout), (log, stderr) = os.pipe(), os.pipe(), os.pipe()
    process = spawn(stdin, stdout, stderr)
    for theirs in (stdin, stdout, stderr):
        os.close(theirs)

    def write():
        with suppress(BrokenPipeError), os.fdopen(feed, "wb") as pipe:
            pipe.write(given)

    def read(descriptor):
        with os.fdopen(descriptor, "rb") as pipe:
            return pipe.read().decode()

    with ThreadPoolExecutor(3) as threads:
        threads.submit(write)
        reads = [threads.submit(read, pipe) for pipe in (output, log)]
        try:
            texts = [text.result(PATIENCE) for text in reads]
            return subprocess.CompletedProcess(process.args, process.wait(PATIENCE), *texts)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


def _truncate_large(connection, tables: list[str]) -> bool:
    """Their dead rows would slow every later test. False if a worker was in the way."""
    query = "SELECT string_agg(t, ', ') FROM unnest(%s::text[]) t WHERE pg_table_size(t) > 200000"
    with suppress(psycopg.errors.LockNotAvailable), connection.transaction():
        connection.execute("SET LOCAL lock_timeout = '50ms'")
        if large := connection.execute(query, [tables]).fetchone()[0]:
            connection.execute(f"TRUNCATE {large} CASCADE")
        return True
    return False


class Cluster:
    """Settings are given without their prefix: `cluster.set(RATE=10)`."""

    # pytest sets this, and benchmarks do not. With None, a command starts as a user's does.
    forks: ForkServer | None = None

    def __init__(self, folder: Path, database_url: str):
        self.home = folder
        self.command = COMMAND
        self.database_url = database_url
        self.redis = RedisServer(folder)
        # A worker that is killed leaves its pool's folder behind.
        self.env = bare_environment(folder) | {"TMPDIR": str(folder)}
        self.set(DATABASE_URL=database_url, REDIS_URL=self.redis.url, RATE=0, RETRY_SECONDS=0.02)
        self.processes: list[Process] = []
        self.enqueue_through: Database | None = None  # spares each `enqueue` a new session
        self._numbers = count()
        self._idle: list[psycopg.Connection] = []

    def __enter__(self):
        self.redis.start()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self.redis.kill()
        self.disconnect()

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
        given = input if isinstance(input, bytes) else input.encode()
        result = run_to_end(partial(self._spawn, arguments), given)
        assert status in (None, result.returncode), result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, *arguments):
        return json.loads(self.run(*arguments).stdout)

    def start(self, *arguments) -> Process:
        stem = self.home / f"{arguments[0]}-{next(self._numbers)}"
        process = Process(partial(self._spawn, arguments), stem)
        self.processes.append(process)
        return process

    def _spawn(self, arguments, *streams: int):
        arguments = list(map(str, arguments))
        if self.forks and self.command[:2] == COMMAND[:2] and self.forks.suits(self.env):
            return self.forks.start([*self.command[2:], *arguments], self.env, list(streams))
        named = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        return subprocess.Popen([*self.command, *arguments], env=self.env, process_group=0, **named)

    def start_pipeline(self, concurrency=2) -> list[Process]:
        """One worker for all the stages, and a scheduler."""
        return [self.start("worker", "--concurrency", concurrency), self.start("scheduler")]

    def enqueue(self, *texts, repo=None, all_repos=False, **options) -> list[int]:
        """What the command does, without starting it. Needs a scheduler."""
        targets = [t for x in texts for t in parse_target(str(x), repo=repo, all_repos=all_repos)]
        kept = self.enqueue_through
        with (
            nullcontext(kept) if kept else closing(Database(self.settings)) as database,
            database.transaction() as tx,
        ):
            return submit.submit(tx, targets, Options(**options))

    def wait_until_idle(self, patience=PATIENCE):
        with self._session() as connection:
            query = f"SELECT NOT EXISTS (SELECT FROM ingest.jobs WHERE {OPEN})"
            eventually(lambda: connection.execute(query).fetchone()[0], patience, 0.3)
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
        with self._session() as connection:
            for table in ["ingest.watches", "ingest.jobs", "ingest.jobs"]:
                connection.execute(f"DELETE FROM {table}")
            eventually(lambda: _truncate_large(connection, tables))
            for table in tables:
                connection.execute(f"DELETE FROM {table}")
            connection.execute("UPDATE ingest.feed_counter SET cursor = 0, commits = 0")
        shutil.rmtree(self.settings.data_folder / "clones", ignore_errors=True)

    def failures(self) -> list[str]:
        return self.column("SELECT error FROM ingest.jobs WHERE state = 'failed' ORDER BY id")

    def connect(self, autocommit=True) -> psycopg.Connection:
        return psycopg.connect(self.database_url, autocommit=autocommit)

    def rows(self, query, *parameters) -> list[tuple]:
        with self._session() as connection:
            cursor = connection.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def _session(self):
        """As good as new, since a new one costs Postgres as much as fifty small queries."""
        try:
            connection = self._idle.pop()
            connection.execute("DISCARD ALL")
        except (IndexError, psycopg.Error):  # there is none, or a test has ended it
            connection = self.connect()
            connection.prepare_threshold = None
        try:
            yield connection
            connection.commit()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)

    def disconnect(self):
        """Closes what `rows` keeps open, for a test that counts sessions or copies the database."""
        while self._idle:
            self._idle.pop().close()

    def column(self, query, *parameters) -> list:
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query, *parameters):
        return next(iter(self.column(query, *parameters)), None)

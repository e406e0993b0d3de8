"""A cluster with a process for each stage, and the things that go wrong with it."""

import random
import shutil
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
import psycopg

from tests.support.cluster import Cluster, Process, eventually
from tests.support.gitiles import Gitiles
from tests.support.gitiles.faults import CutOff, Fault, Html, Reset, Status, Trickle
from tests.support.pgbouncer import PgBouncer
from tests.support.postgres import Postgres
from worker.ledger.job import STAGES
from worker.pipeline.queues import create_app

LEASE_SECONDS = 3
_LOOK_SECONDS = 1.5

_ROLES = {
    "fetch": ("worker", "--queues", "fetch", "--concurrency", 4),
    "parse": ("worker", "--queues", "parse", "--concurrency", 2),
    "store": ("worker", "--queues", "store", "--concurrency", 2),
    "scheduler": ("scheduler",),
}

_ANSWERS = {
    "429": Status(429, {"Retry-After": "1"}),
    "500": Status(500),
    "503": Status(503),
    "404": Status(404),
    "HTML": Html(),
    "a cut-off body": CutOff(),
    "a reset": Reset(),
    "a trickle": Trickle(),
}

_BUSY = """
SELECT split_part(p.name, ':', 2)::int FROM ingest.jobs j, ingest.processes p
WHERE j.state = 'running' AND j.stage = %s AND p.id = j.worker_id
"""


class Saboteur:
    def __init__(
        self,
        postgres: Postgres,
        cluster: Cluster,
        host: Gitiles,
        chance: random.Random,
        pooler: PgBouncer | None,
    ):
        self._postgres, self._cluster, self._host, self._chance = postgres, cluster, host, chance
        self._processes = {role: cluster.start(*command) for role, command in _ROLES.items()}
        self._thaws: list[threading.Timer] = []
        self.faults: dict[str, Callable[[], None]] = {
            **{f"kill the {role} command": partial(self._kill, role) for role in _ROLES},
            **{f"kill a {stage} process": partial(self._kill_one, stage) for stage in STAGES},
            **{f"freeze a {stage} process": partial(self._freeze, stage) for stage in STAGES},
            "flush Redis": cluster.redis.client.flushall,
            "kill Redis": self._kill_redis,
            "restart Postgres": partial(self._stop_postgres, signal.SIGINT),
            "kill Postgres": partial(self._stop_postgres, signal.SIGKILL),
            "delete the clones": self._delete_clones,
            "deliver messages twice": self._repeat_messages,
            **{f"answer with {name}": partial(self._answer, f) for name, f in _ANSWERS.items()},
        }
        if pooler:
            self.faults["kill PgBouncer"] = partial(self._kill_pooler, pooler)

    def restart_the_dead(self) -> None:
        """As an orchestrator would. A command refuses to start during an outage."""
        for role, process in self._processes.items():
            if process.popen.poll() is not None:
                assert process.popen.returncode < 0 or "started" not in process.log(), process.log()
                self._processes[role] = self._cluster.start(*_ROLES[role])

    def finish(self) -> None:
        for thaw in self._thaws:
            thaw.join()

    def last_words(self) -> dict[str, list[str]]:
        return {role: process.log().splitlines()[-5:] for role, process in self._processes.items()}

    def _busy(self, role: str) -> psutil.Process | None:
        """Waits a little for the stage to have work in hand, since that is when a fault hurts."""
        deadline, pids = time.monotonic() + _LOOK_SECONDS * (role in STAGES), []
        with self._cluster.connect() as connection:
            while not pids and time.monotonic() < deadline:
                pids = [pid for (pid,) in connection.execute(_BUSY, [role])]
                time.sleep(0.004)
        family = _family(self._processes[role])
        return next((process for process in family if process.pid in pids), family[-1])

    def _kill(self, role: str) -> None:
        self._busy(role)
        self._processes[role].kill()

    def _kill_one(self, stage: str) -> None:
        with suppress(psutil.NoSuchProcess):
            self._busy(stage).kill()

    def _freeze(self, stage: str) -> None:
        (victim := self._busy(stage)).suspend()
        self._thaws.append(threading.Timer(2 * LEASE_SECONDS, _resume, [victim]))
        self._thaws[-1].start()

    def _kill_redis(self) -> None:
        self._cluster.redis.kill()
        time.sleep(self._chance.uniform(0, 2))
        self._cluster.redis.start()

    def _kill_pooler(self, pooler: PgBouncer) -> None:
        self._busy("store")
        pooler.kill()
        time.sleep(self._chance.uniform(0, 2))
        pooler.start()

    def _stop_postgres(self, number: int) -> None:
        self._busy("store")
        (pid_file,) = self._postgres.servers.home.glob("servers/*/postmaster.pid")
        server = psutil.Process(int(pid_file.read_text().split()[0]))
        family = [server, *server.children()]
        for process in family if number == signal.SIGKILL else [server]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        eventually(lambda: not any(map(_is_alive, family)))
        time.sleep(self._chance.uniform(0, 2))
        self._postgres.servers.revive()
        eventually(self._postgres_answers)

    def _postgres_answers(self) -> bool:
        """By the way that the commands take."""
        url = self._cluster.settings.database_url
        with suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
            return bool(connection.execute("SELECT true").fetchone())
        return False

    def _delete_clones(self) -> None:
        self._busy("fetch")
        shutil.rmtree(self._cluster.settings.data_folder / "clones", ignore_errors=True)

    def _repeat_messages(self) -> None:
        with create_app(self._cluster.settings) as app:
            for stage in STAGES * 10:
                app.send_task(f"gitiles_ingest.{stage}", queue=stage, task_id=f"the-same-{stage}")

    def _answer(self, fault: Fault) -> None:
        """Once each to a log, a fetch by Git and any request, since most are for one commit."""
        self._host.inject(fault, lambda request: "/+log/" in request.path)
        self._host.inject(fault, lambda request: b"want " in request.body)
        self._host.inject(fault)


def _family(process: Process) -> list[psutil.Process]:
    return sorted(process.family(), key=psutil.Process.create_time)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _resume(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        process.resume()

"""Workers, a scheduler, two hosts and a clock in one process, moved one step at a time.

Nothing happens by itself: no thread renews a lease, and delays are so long that only `jump` ends
them. So a seed decides everything, and replays.
"""

import random
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from types import SimpleNamespace
from unittest import mock

from tests.support.cluster import OPEN
from tests.support.gitiles import Gitiles
from tests.support.gitiles.behaviours import Replicated
from tests.support.histories import Repo
from tests.support.pusher import Pusher
from worker.db.connection import OUTAGES, Database
from worker.errors import CrashError
from worker.ledger.changes import LeaseLostError
from worker.ledger.leases import Lease
from worker.pipeline import cloning, fetch, retries, runner
from worker.pipeline.scheduler import Scheduler
from worker.sources import ratelimit
from worker.sources.client import Client

UNIT = 1000  # seconds: the first retry's delay, and so far beyond the time that a run takes
TOKEN = "sesame"
POISONED = "poisoned by the simulation"
_POISON = f"""
CREATE TABLE public.poison (sha text);
CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.sha IN (SELECT sha FROM public.poison) THEN
        RAISE configuration_limit_exceeded USING MESSAGE = '{POISONED}';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER refuse BEFORE INSERT ON ingest.commits FOR EACH ROW EXECUTE FUNCTION public.refuse()
"""
# Every time that the product has recorded, but for leases, which their holders would renew.
_JUMP = """
SELECT string_agg(format('UPDATE ingest.%I SET %s', table_name, changes), '; ') FROM (
    SELECT table_name, string_agg(format('%1$I = %1$I - ''{0} s''::interval', column_name), ', ')
    FROM information_schema.columns
    WHERE table_schema = 'ingest' AND data_type = 'timestamp with time zone'
      AND table_name NOT IN ('processes', 'minute_tallies')
      AND (table_name <> 'commits' OR column_name = 'patch_due_at')
    GROUP BY 1) tables (table_name, changes)
"""


class Crash(BaseException):
    pass


class Worker:
    """With a submission, it is a command's own, run from a shell that has no credentials."""

    def __init__(self, world, submission=None):
        settings = replace(world.settings, host_tokens={}) if submission else world.settings
        settings = replace(settings, home=next(world.next_homes))
        self.submission = submission
        self.dead = self.frozen = False
        self.between_transactions = lambda: None
        self.lease = Lease(settings, ["fetch", "parse", "store"], submission=submission)
        self.client = Client(settings, world.limiter)
        inline = next(world.inline_stages)
        self._runner = runner.Runner(
            settings, self.lease, self.client, lambda _: 0, submission, inline
        )
        begin = self.lease.database._begin

        def interruptible(**arguments):
            if self.dead:
                raise Crash
            assert not self.lease.database._engine.pool.checkedout(), "a second connection"
            self.between_transactions()
            return begin(**arguments)

        self.lease.database._begin = interruptible

    def run(self, stage) -> bool:
        try:
            return self._runner.run_batch(stage, call_for_help=False)
        except (Crash, LeaseLostError, *OUTAGES):
            return True

    def close(self):
        self.lease.database.close()
        self.client.close()


class World:
    def __init__(self, cluster, seed: int, stack: ExitStack):
        self.cluster, self.chance = cluster, random.Random(seed)
        self.faults: Counter[str] = Counter()
        self.trace: list[str] = []
        self.unforeseen: list[Exception] = []
        self.public = stack.enter_context(Gitiles(time_zone=self.chance.choice([None, "UTC"])))
        self.private = stack.enter_context(
            Gitiles(credentials=("Authorization", f"Bearer {TOKEN}"))
        )
        # Hosts take turns by name, so the ports must not decide which is which.
        if self.private.origin < self.public.origin:
            self.public, self.private = self.private, self.public
            self.public.credentials, self.private.credentials = None, self.public.credentials
            self.public.time_zone, self.private.time_zone = self.private.time_zone, None
        cluster.set(RETRY_SECONDS=UNIT, LEASE_SECONDS=100 * UNIT, PAGE_SIZE=6)
        cluster.set(HOST_TOKENS=f"{self.private.origin}={TOKEN}")
        cluster.rows(_POISON)
        self.settings = cluster.settings
        self.sql = stack.enter_context(cluster.connect())
        self.sql.execute("SET synchronous_commit = off; SET jit = off")
        self.database = stack.enter_context(closing(Database(self.settings)))
        self.limiter = ratelimit.RateLimiter(cluster.redis.client, self.settings)
        self.scheduler = Scheduler(replace(self.settings, lease_seconds=0.001), run_watches=True)
        stack.callback(self.scheduler.lease.database.close)
        self.inline_stages = cycle([(), ("parse", "store")])  # of each new worker
        self.homes = [cluster.home / "one", cluster.home / "two"]  # of two machines
        self.next_homes = cycle([self.homes[0], *self.homes])
        self.workers = [Worker(self) for _ in range(3)]
        stack.callback(lambda: [worker.close() for worker in self.workers])
        self.sources: dict[Pusher, Replicated] = {}
        self.behaviours: dict[Gitiles, Callable] = {}  # as for `Gitiles.before`
        self.next_fault: Callable | None = None  # the same, on either host
        for host in (self.public, self.private):
            host.before = partial(self._misbehave, host)
            host.serves_git = True
            host.gives_reasons = self.chance.random() < 0.7
        self.pushers = dict(self._repositories(seed))
        self._jump = self.sql.execute(_JUMP).fetchone()[0]
        self._tame_chance_and_time(stack)

    def _repositories(self, seed):
        """The fork starts with the same commits."""
        for host, name, start in (
            (self.public, "a", 1),
            (self.public, "fork", 1),
            (self.private, "b", 2),
        ):
            repo = Repo(self.cluster.home / f"{name}.git")
            pusher = Pusher(repo, random.Random(f"{seed} {start}"), longest=20)
            for _ in range(6):
                pusher.act()
            pusher.chance = random.Random(f"{seed} {name}")
            self.sources[pusher] = Replicated(repo)
            yield host.add(name, self.sources[pusher]), pusher

    def _misbehave(self, host, request):
        behaviour = self.next_fault or self.behaviours.get(host)
        return behaviour and behaviour(request)

    def _tame_chance_and_time(self, stack):
        ticks, blame = count(), retries.blame
        clock = SimpleNamespace(monotonic=lambda: next(ticks) / 100, sleep=lambda _: None)

        def note_the_unforeseen(error):
            cause = blame(error)
            if isinstance(cause, CrashError) and POISONED not in str(error):
                self.unforeseen.append(error)
            return cause

        for module, name, stand_in in (
            (runner, "time", clock),
            (fetch, "time", clock),
            (cloning, "time", SimpleNamespace(monotonic=lambda: 0)),
            (retries, "random", SimpleNamespace(uniform=max)),
            (retries, "blame", note_the_unforeseen),
        ):
            stack.enter_context(mock.patch.object(module, name, stand_in))

    def rows(self, query, *parameters) -> list[tuple]:
        cursor = self.sql.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def column(self, query, *parameters) -> list:
        return [row[0] for row in self.rows(query, *parameters)]

    def is_busy(self) -> bool:
        return bool(self.rows(f"SELECT id FROM ingest.jobs WHERE {OPEN} LIMIT 1"))

    def ready_stages(self) -> list[str]:
        return self.column(
            "SELECT DISTINCT stage FROM ingest.jobs WHERE state = 'queued' ORDER BY 1"
        )

    def tick(self):
        self.scheduler._due = dict.fromkeys(self.scheduler._due, 0)
        self.scheduler.tick()

    def jump(self, units: int):
        self.sql.execute(self._jump.format(units * UNIT))
        self.cluster.redis.client.flushall()
        self.limiter._seen_pauses.clear()

    def expire(self, worker: Worker):
        expire = "UPDATE ingest.processes SET expires_at = now() - interval '1 s' WHERE id = %s"
        self.rows(expire, worker.lease._id)

    def dismiss(self, worker: Worker):
        self.expire(worker)
        self.workers.remove(worker)
        worker.close()

    @contextmanager
    def at_transaction(self, worker: Worker, number: int, event):
        """Calls `event` before the worker's transaction of that number, if it gets so far."""
        numbers = count(1)
        worker.between_transactions = lambda: event() if next(numbers) == number else None
        yield
        worker.between_transactions = lambda: None

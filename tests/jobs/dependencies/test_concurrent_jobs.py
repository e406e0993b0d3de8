"""Several jobs may open ranges of one dependency at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support.cluster import IS_WAITED_FOR, eventually
from tests.support.costs import metered
from worker.db import repositories
from worker.db.connection import Database
from worker.db.pins import Pins
from worker.formats.pins import Reader
from worker.jobs.dependencies.levels import _Dependency

URL = "https://host.invalid/lib"
FIRST, SECOND = "a" * 40, "b" * 40
DEADLOCK = "DO $$ BEGIN RAISE deadlock_detected; END $$"


def test_writers_that_meet_commits_in_opposite_orders_do_not_deadlock(cluster):
    read_as = b"digest", Reader(URL)

    def assign_both(repository):
        with database.transaction() as tx:
            for sha in (SECOND, FIRST):
                Pins(tx, repository).assign([sha], *read_as)

    with closing(Database(cluster.settings)) as database, ThreadPoolExecutor() as pool:
        with database.transaction() as tx:
            repository = repositories.ensure(tx, [URL])[URL]
        with database.transaction() as tx:
            Pins(tx, repository).assign([FIRST], *read_as)
            other = pool.submit(assign_both, repository)
            eventually(lambda: tx.value(IS_WAITED_FOR))
            Pins(tx, repository).assign([SECOND], *read_as)
        other.result()
    assert cluster.column("SELECT sha FROM ingest.commit_pins ORDER BY sha") == [FIRST, SECOND]


def test_a_deadlock_while_moves_are_read_is_not_taken_for_a_crash(postgres, project, monkeypatch):
    top, lib = project("top"), project("lib")
    old, middle, new = (top.commit({"lib": lib.at(sha)}) for sha in lib.commits(3))
    assign = Pins.assign

    def assign_or_deadlock(self, shas, *read_as):
        if middle in shas:  # only the range's ends are read before its moves
            self._tx.run(DEADLOCK)
        assign(self, shas, *read_as)

    monkeypatch.setattr(Pins, "assign", assign_or_deadlock)
    with metered(postgres) as meter:
        meter.ingest(top.span(old, new), deps=True)
        setbacks = "SELECT attempts, error FROM ingest.jobs WHERE error IS NOT NULL"
        [(attempts, error)] = meter.cluster.rows(setbacks)
    assert (attempts, error.partition(":")[0]) == (0, "Postgres could not take it")


def test_a_range_that_another_job_stores_in_mid_step_is_opened(postgres, project, monkeypatch):
    top, lib = project("top"), project("lib")
    old, new = (top.commit({"lib": lib.at(sha)}) for sha in lib.commits(2))
    opened, looked = _Dependency._opened, set()

    def missing_at_first_look(self):
        first = self not in looked
        looked.add(self)
        return (None, None, None) if first else opened(self)

    monkeypatch.setattr(_Dependency, "_opened", missing_at_first_look)
    with metered(postgres) as meter:
        meter.ingest(top.span(old, new), deps=True)
        assert meter.cluster.column("SELECT error FROM ingest.jobs WHERE state <> 'done'") == []

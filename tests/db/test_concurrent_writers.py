"""Store processes with overlapping batches never deadlock. WRITER_SECONDS=60 is the long form."""

import hashlib
import os
import random
import time
from contextlib import closing
from itertools import count

import msgspec
import zstandard

from tests.support.cluster import OPEN, eventually
from worker import formats
from worker.db import repositories
from worker.db.connection import Database
from worker.jobs.kind import Parsed
from worker.ledger import changes, staging
from worker.ledger.job import NewJob, Priority
from worker.records import Commit, FileChange, Person

SECONDS = float(os.environ.get("WRITER_SECONDS", "3"))
FORKS, COMMITS = 8, 300
WHOLE = """
SELECT count(*), count(*) FILTER (WHERE files_known AND times_exact),
       (SELECT count(*) FROM git.file_changes), (SELECT count(*) FROM git.repository_commits)
FROM git.commits
"""


def record(name: str, *, files: bool, exact: bool) -> Commit:
    sha, person = hashlib.sha1(name.encode()).hexdigest(), Person("", "", 0, 0 if exact else None)
    change = FileChange("add", name, None, None, bytes(20), None, 0o100644, None)
    listed = [change] if files else None
    return Commit(sha, sha, [], person, person, name, formats.parse_message(name), listed, exact)


def stage_a_round(tx, forks, number: int, chance: random.Random) -> None:
    """The same new commits for every fork, each in its own order, and some of them incomplete."""
    for place, fork in enumerate(forks):
        commits = [
            record(f"{number} {n}", files=place % 2 == 0, exact=place % 3 == 1)
            for n in chance.sample(range(COMMITS), COMMITS)
        ]
        body = zstandard.compress(msgspec.msgpack.encode(Parsed(commits)))
        job = NewJob(
            kind="document",
            repository_id=fork,
            host="",
            priority=Priority.BULK,
            stage="store",
            size=2**20,  # too large to be batched, so that the four take them side by side
        )
        staging.update(tx, [], {changes.add(tx, [job])[0]: body})
    changes.notify_scheduler(tx)


def test_four_store_processes_writing_forks_have_no_deadlock(cluster):
    worker = cluster.start("worker", "--queues", "store", "--concurrency", 4)
    cluster.start("scheduler")
    eventually(lambda: cluster.value("SELECT count(*) FROM ingest.processes") == 5)
    chance, deadline = random.Random(0), time.monotonic() + SECONDS
    with closing(Database(cluster.settings)) as database:
        with database.transaction() as tx:
            forks = repositories.ensure(tx, [f"http://127.0.0.1:1/{n}" for n in range(FORKS)])
        for rounds in count(1):
            with database.transaction() as tx:
                stage_a_round(tx, forks.values(), rounds, chance)
            eventually(lambda: cluster.value(f"SELECT count(*) FROM ingest.jobs WHERE {OPEN}") < 20)
            if time.monotonic() > deadline:
                break
    cluster.wait_until_idle()
    print(f"{rounds * FORKS} batches")
    assert "outage" not in worker.log()  # which is how a deadlock would be logged
    commits = rounds * COMMITS
    assert cluster.rows(WHOLE) == [(commits, commits, commits, commits * FORKS)]

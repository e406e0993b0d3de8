"""The fetch stage, where its job is taken away."""

import msgspec
import pytest

from tests.support.costs import metered
from tests.support.gitiles import Generated
from worker.control.submit import submit
from worker.ledger import changes, staging
from worker.ledger.job import Options
from worker.targets import parse_target


def test_a_job_cancelled_before_its_kept_answers_are_read_is_no_crash(postgres, host, monkeypatch):
    url, answers, read = host.add("repo", Generated(3)), msgspec.msgpack.encode({}), staging.read

    def cancel_and_read(tx, jobs):
        changes.end(tx, [job.id for job in jobs], "cancelled", "Cancelled by a test.")
        tx.run("DELETE FROM ingest.staging")
        return read(tx, jobs)

    with metered(postgres) as meter:
        meter.ask(lambda tx: submit(tx, parse_target(url), Options()))
        meter.cluster.rows("INSERT INTO ingest.staging SELECT id, %s FROM ingest.jobs", answers)
        meter.cluster.rows("UPDATE ingest.jobs SET size = %s", len(answers))
        monkeypatch.setattr(staging, "read", cancel_and_read)
        with pytest.raises(changes.LeaseLostError):
            meter.work()
    assert host.requests == []

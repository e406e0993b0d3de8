"""The retry policy, as tables of cases. docs/design/guarantees.md states it."""

import psycopg
import pytest
import redis

from tests.support.jobs import job_of
from worker import errors
from worker.ledger.changes import LeaseLostError
from worker.pipeline import retries

ROOT, CHILD, AT_A_TERMINAL = {}, {"parent_id": 1}, {"background": False}


def delays_until_it_fails(job, error) -> list[float]:
    delays, stage = [], job.stage
    while True:
        job.stage = stage
        retries.apply(job, error, unit=1)
        if job.state == "failed":
            return delays
        delays.append(job.delay)


@pytest.mark.parametrize(
    ("kind", "fields", "error", "tries"),
    [
        ("commit", ROOT, errors.UnreachableError, 10),
        ("commit", ROOT, errors.GarbledError, 10),
        ("commit", AT_A_TERMINAL, errors.GarbledError, 4),
        ("commit", AT_A_TERMINAL | CHILD, errors.GarbledError, 10),
        ("commit", AT_A_TERMINAL, errors.NotFoundError, 3),
        ("commit", CHILD, errors.NotFoundError, 3),
        ("crawl", ROOT, errors.NotFoundError, 3),
        ("crawl", AT_A_TERMINAL, errors.UnreachableError, 4),
        ("commit", ROOT, errors.ThrottledError, 400),
        ("commit", {"stage": "store"}, errors.BusyError, 400),
        ("commit", {"stage": "store"}, errors.CrashError, 10),
        ("commit", {"stage": "parse"}, errors.WrongDocumentError, 2),
        ("commit", ROOT, errors.DeniedError, 1),
        ("commit", ROOT, errors.TooLargeError, 1),
        ("document", {"stage": "parse"}, errors.GarbledError, 1),
        ("document", {"stage": "parse"}, errors.CrashError, 10),
    ],
)
def test_each_cause_is_tried_so_many_times(kind, fields, error, tries):
    job = job_of(kind, **fields)
    assert len(delays_until_it_fails(job, error("The cause."))) + 1 == tries
    assert job.error.startswith("The cause.")


@pytest.mark.parametrize("kind", ["commit", "range"])
def test_a_queued_target_that_is_not_found_outlasts_a_replicas_lag(kind):
    assert 45 <= sum(delays_until_it_fails(job_of(kind), errors.NotFoundError(""))) / 60 < 50


def test_delays_double_up_to_five_minutes():
    delays = delays_until_it_fails(job_of("commit"), errors.ThrottledError(""))
    assert delays[:2] == [0, 0]
    for delay, most in zip(delays[2:], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300], strict=False):
        assert 0.75 * most <= delay <= most


@pytest.mark.parametrize(
    ("error", "stage", "keeps_body", "attempts"),
    [
        (errors.CrashError, "store", True, 1),
        (errors.BusyError, "store", True, 0),
        (errors.GarbledError, "fetch", False, 1),
    ],
)
def test_only_a_bad_answer_is_fetched_again(error, stage, keeps_body, attempts):
    job = job_of("commit", stage="store", size=10)
    retries.apply(job, error(""), unit=1)
    assert (job.stage, bool(job.size), job.attempts) == (stage, keeps_body, attempts)


@pytest.mark.parametrize(
    ("error", "blamed"),
    [
        *((psycopg.errors.lookup(code)(), None) for code in ("08006", "57P01", "53300", "25006")),
        *(
            (error, None)
            for error in (psycopg.OperationalError(), redis.RedisError(), LeaseLostError())
        ),
        *(
            (psycopg.errors.lookup(code)(), errors.BusyError)
            for code in ("40P01", "53100", "58030")
        ),
        *(
            (psycopg.errors.lookup(code)(), errors.CrashError)
            for code in ("53400", "53200", "54000", "55000", "57014", "23514", "XX000")
        ),
        (KeyError("x"), errors.CrashError),
    ],
    ids=repr,
)
def test_only_an_outage_is_no_jobs_fault(error, blamed):
    cause = retries.blame(error)
    assert (cause and type(cause)) == blamed

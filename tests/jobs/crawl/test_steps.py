"""Where a crawl goes next after each error, as a table of cases."""

import pytest

from tests.support.jobs import job_of
from worker import errors
from worker.jobs.kind import KINDS
from worker.ledger.job import Options

A, B, C = "a" * 40, "b" * 40, "c" * 40
WALK = {"step": "walk", "sha": A, "revision": A, "size": 1000}
SINGLE = {"step": "single", "sha": A, "revision": A}
CRAWL = KINDS["crawl"]


@pytest.mark.parametrize(
    ("before", "attempts", "error", "stage", "after"),
    [
        (WALK | {"base": B}, 1, errors.NotFoundError, "fetch", {"base": None, "size": 100}),
        (WALK | {"origin": C}, 2, errors.NotFoundError, "fetch", {"revision": C, "start": A}),
        (WALK | {"origin": A}, 2, errors.NotFoundError, "fetch", {"step": "single"}),
        (WALK, 1, errors.DeniedError, "fetch", {"step": "single", "log_refused": True}),
        (WALK, 2, errors.HostError, "fetch", {"size": 500, "suspects": 1000}),
        (WALK | {"suspects": 2000}, 1, errors.HostError, "fetch", {"size": 500}),
        (WALK | {"size": 1}, 2, errors.HostError, "fetch", {"step": "single"}),
        (WALK, 1, errors.TooLargeError, "fetch", {"size": 500}),
        (WALK, 1, errors.TooSlowError, "fetch", {"size": 500, "suspects": 0}),
        (SINGLE, 2, errors.NotFoundError, "store", {"step": "single"}),
        (SINGLE, 2, errors.TooLargeError, "store", {"step": "single"}),
    ],
)
def test_a_crawl_goes_around_what_it_cannot_get(before, attempts, error, stage, after):
    job = job_of("crawl", before, attempts=attempts)
    if error is errors.NotFoundError:
        job.retries.misses = attempts - 1
    assert CRAWL.recover(job, error(""))
    assert (job.stage, {name: getattr(job.progress, name) for name in after}) == (stage, after)


@pytest.mark.parametrize(
    ("state", "attempts", "error"),
    [
        ({}, 3, errors.NotFoundError),
        ({}, 1, errors.DeniedError),
        (WALK, 1, errors.NotFoundError),
        (WALK, 3, errors.NotFoundError),  # its first 404, after other setbacks
        (WALK, 1, errors.HostError),
        (WALK, 5, errors.GarbledError),
        (SINGLE, 1, errors.NotFoundError),
        (SINGLE, 3, errors.NotFoundError),
        (SINGLE, 5, errors.UnreachableError),
    ],
)
def test_other_errors_are_left_to_the_retry_policy(state, attempts, error):
    job = job_of("crawl", state, attempts=attempts)
    assert not CRAWL.recover(job, error(""))
    assert job.progress == CRAWL.state(**state)


@pytest.mark.parametrize(
    ("later", "error", "failure", "covers"),
    [
        (Options(), None, Options(), True),
        (Options(patches=True), "failed too", Options(), True),
        (Options(), None, Options(("main",), since=5), True),
        (Options(), "failed too", Options(("main",)), False),
        (Options(), None, Options(("refs/branch-heads/*",)), False),
        (Options(("main",)), None, Options(), False),
        (Options(since=5), None, Options(), False),
    ],
)
def test_a_crawl_ends_the_failure_of_one_that_it_covers(later, error, failure, covers):
    jobs = job_of("crawl", options=later, error=error), job_of("crawl", options=failure)
    assert CRAWL.covers(*jobs) == covers

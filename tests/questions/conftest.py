from contextlib import closing
from itertools import count

import pytest

from tests.questions.surfaces import Surfaces
from tests.support.superprojects import Project
from worker.db.connection import Database

_numbers = count()


@pytest.fixture
def surfaces(site, db):
    return Surfaces(site, db)


@pytest.fixture
def project(site, tmp_path):
    """Makes a repository on the site's host, of which nothing is stored."""
    return lambda: Project(site.host, tmp_path, f"asked{next(_numbers)}")


@pytest.fixture
def requests_of(site):
    def count_them(*arguments, **options):
        before = len(site.host.requests)
        site.cluster.run(*arguments, **options)
        return len(site.host.requests) - before

    return count_them


@pytest.fixture
def quick_fetches(site, db, monkeypatch):
    """`fetch=True` uses the site's workers, which spares starting its own."""

    def fetch(queue):
        with closing(Database(site.cluster.settings)) as database, database.transaction() as tx:
            job = queue(tx, None)
        return db.wait(job)[0].error

    monkeypatch.setattr(db, "_fetch", fetch)

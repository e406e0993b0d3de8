import os
from contextlib import closing
from unittest import mock

import pytest

import worker
from worker.db.connection import Database

pytest.register_assert_rewrite("tests.support")

from tests.support.cluster import Cluster, eventually  # noqa: E402
from tests.support.forking import ForkServer  # noqa: E402
from tests.support.gitiles import Gitiles, iree  # noqa: E402
from tests.support.histories import Repo  # noqa: E402
from tests.support.postgres import running_postgres  # noqa: E402
from tests.support.selection import (  # noqa: E402, F401
    pytest_addoption,
    pytest_collection_modifyitems,
    pytest_configure,
    pytest_xdist_auto_num_workers,
    pytest_xdist_make_scheduler,
)
from tests.support.shared import build_awkward  # noqa: E402
from tests.web.site import running_site  # noqa: E402


@pytest.fixture(scope="session")
def _fork_server(request):
    if request.config.getoption("no_fork") or request.config.getoption("quick"):
        yield
        return
    with ForkServer() as server, mock.patch.object(Cluster, "forks", server):
        yield


@pytest.fixture(scope="session")
def postgres(_fork_server):
    with running_postgres(durable=False) as server:
        yield server


@pytest.fixture
def cluster(postgres):
    with postgres.cluster() as made:
        yield made


@pytest.fixture(scope="session")
def _running_worker(postgres):
    with postgres.cluster() as made, closing(Database(made.settings)) as made.enqueue_through:
        made.start("worker", "--concurrency", 3)
        yield made


@pytest.fixture(scope="module")
def _running_pipeline(_running_worker):
    """The scheduler polls, so it would slow the files that do not need it."""
    scheduler = _running_worker.start("scheduler")
    leased = "SELECT true FROM ingest.processes WHERE 'scheduler' = ANY (roles)"
    eventually(lambda: _running_worker.value(leased))
    yield _running_worker
    _running_worker.processes.remove(scheduler)
    scheduler.stop()


@pytest.fixture
def pipeline(_running_pipeline):
    """A cluster whose worker and scheduler already run. Its database is emptied for each test."""
    yield _running_pipeline
    _running_pipeline.empty()


@pytest.fixture
def host():
    with Gitiles() as server:
        yield server


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo.git")


@pytest.fixture(scope="session")
def recorded_repositories(request, tmp_path_factory):
    """The paths of awkward, poison and empty, for tests that only read."""
    own = tmp_path_factory.getbasetemp()
    return build_awkward((own.parent if hasattr(request.config, "workerinput") else own) / "git")


@pytest.fixture(scope="session")
def iree_cluster(postgres):
    """IREE, for tests that only read. It has `.repository`, and `.requests` of three crawls:
    of all but ten commits, of nothing new, and of those ten."""
    with postgres.cluster() as made:
        with Gitiles() as server:
            made.repository, made.requests = server.add("iree", source := iree()), []
            for behind in (10, 10, 0):
                source.set_main(source.shas[behind])
                made.run("ingest", made.repository)
                made.requests.append(len(server.requests) - sum(made.requests))
        yield made


@pytest.fixture(scope="session")
def site(postgres, tmp_path_factory):
    with running_site(postgres, tmp_path_factory.mktemp("site")) as made:
        yield made


@pytest.fixture
def connect():
    """`worker.connect()` with a cluster's settings."""

    def to(cluster):
        with mock.patch.dict(os.environ, cluster.env, clear=True):
            return worker.connect()

    return to


@pytest.fixture
def db(site, connect):
    with connect(site.cluster) as connection:
        yield connection

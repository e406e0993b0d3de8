import pytest

from tests.web.client import READ_TOKEN, Server


@pytest.fixture(scope="session")
def shared_server(postgres):
    with postgres.cluster() as cluster:
        cluster.set(ALLOWED_HOSTS="allowed.example", READ_TOKEN=READ_TOKEN, READ_SECONDS=2)
        yield Server(cluster)


@pytest.fixture
def server(shared_server):
    """`serve` on an empty ledger. No worker runs, so jobs stay as queued and no host is asked."""
    shared_server.cluster.rows(
        "DELETE FROM ingest.jobs; DELETE FROM ingest.watches; DELETE FROM ingest.repositories"
    )
    yield shared_server
    assert "Traceback" not in shared_server.process.log()

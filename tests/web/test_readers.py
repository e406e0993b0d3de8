"""A question ends when its client leaves."""

import http.client

import pytest

from tests.support.cluster import eventually
from tests.web.client import BEARER, Server

WAITING = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
  AND application_name = 'gitiles-ingest read' AND wait_event_type = 'Lock'
"""


@pytest.fixture(scope="module")
def patient_server(postgres):
    with postgres.cluster() as cluster:
        cluster.set(READ_SECONDS=1000)
        yield Server(cluster)


@pytest.mark.parametrize("path", ["/repository?repo=app", "/api/v1/repositories", "/", "/metrics"])
def test_queries_whose_clients_have_left_are_cancelled(patient_server, path):
    server, cluster = patient_server, patient_server.cluster
    with cluster.connect(autocommit=False) as blocker:
        blocker.execute("LOCK ingest.repositories")
        clients = [http.client.HTTPConnection("127.0.0.1", server.port) for _ in range(12)]
        for client in clients:
            client.request("GET", path, headers=BEARER)
        eventually(lambda: cluster.value(WAITING) >= 3)
        for client in clients:
            client.close()
        eventually(lambda: cluster.value(WAITING) == 0, patience=15)  # the status's limit is 20 s
        assert server.api("jobs/1").status == 404
    assert server.get(path).status in (200, 404)
    assert "Traceback" not in server.process.log() and '"error"' not in server.process.log()

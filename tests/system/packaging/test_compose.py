import json
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

import psycopg
import pytest

from tests.support.cluster import bare_environment, eventually
from tests.support.gitiles import GitRepository
from tests.system.packaging.compose import FILE, ROOT, Stack, image_instruction, read_services

PIPELINE = ("scheduler", "fetch", "parse", "store")
PASSWORD = "p@ss/word"  # would need escaping in a URL


@pytest.mark.usefixtures("_fork_server")
def test_the_files_commands_store_a_commit_and_its_health_checks_tell_the_truth(host, repo):
    sha = repo.commit("Through every service\n", files={"a.txt": "a"})
    url = host.add("project", GitRepository(repo))
    variables = {
        "POSTGRES_PASSWORD": PASSWORD,
        "GITILES_INGEST_API_TOKEN": "a-token-for-this-test",
        "GITILES_INGEST_ALLOWED_HOSTS": host.origin,
    }
    # Under root, Postgres runs as another user, who could not enter pytest's folder.
    with TemporaryDirectory(dir="/tmp") as folder, Stack(Path(folder), **variables) as stack:
        checked = [name for name, service in stack.services.items() if "healthcheck" in service]
        for name in stack.services:
            stack.up(name)
        for name in checked:
            stack.wait_until_healthy(name)

        request = Request(
            stack.local("http://127.0.0.1:8080/enqueue"),
            json.dumps({"targets": [f"{url}/+/{sha}"]}).encode(),
            {"Authorization": "Bearer a-token-for-this-test", "Content-Type": "application/json"},
        )
        with build_opener(ProxyHandler({})).open(request) as answer:
            assert answer.status == 202
        database = stack.local("postgresql://gitiles@127.0.0.1:5432/gitiles")
        with psycopg.connect(database, password=PASSWORD, autocommit=True) as connection:
            query = "SELECT sha, subject, path FROM git.commits JOIN git.file_changes USING (sha)"
            rows = eventually(lambda: connection.execute(query).fetchall())
            assert rows == [(sha, "Through every service", "a.txt")]

            for name in PIPELINE[1:]:
                assert stack.stop(name) == 0, stack.log(name)
                assert not stack.is_healthy(name)
            # Another container's worker does not vouch for this one.
            connection.execute(
                "INSERT INTO ingest.processes (id, name, roles, expires_at) "
                "VALUES (gen_random_uuid(), 'elsewhere:1', '{fetch}', now() + '1 hour')"
            )
            assert not stack.is_healthy("fetch")

        assert stack.is_healthy("scheduler")
        stack.stop("redis")
        assert not any(map(stack.is_healthy, ("redis", "scheduler", "serve")))
        stack.stop("postgres")
        assert not stack.is_healthy("postgres")


def test_services_restart_are_checked_and_are_reached_only_on_loopback():
    services = read_services()
    assert set(services) == {"postgres", "redis", "migrate", "serve", *PIPELINE}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert sorted(ports) == ["127.0.0.1:5432:5432", "127.0.0.1:8080:8080"]
    for name in services.keys() - {"migrate"}:
        assert services[name]["restart"] == "unless-stopped"
        assert services[name]["healthcheck"]["test"]
    for name in PIPELINE:
        assert not {"ports", "container_name"} & services[name].keys(), "it could not be scaled"
        assert int(services[name]["stop_grace_period"].removesuffix("s")) > 10


def test_postgres_has_no_default_password():
    assert set(re.findall(r"\$\{POSTGRES_PASSWORD(..)", FILE.read_text())) == {":?"}


def test_the_image_runs_as_an_ordinary_user():
    assert int(image_instruction("USER").partition(":")[0]) >= 1000


def test_the_file_passes_on_every_setting_that_a_cluster_has():
    source = (ROOT / "worker" / "settings.py").read_text()
    names = set(re.findall(r'(?:get|positive)\("([A-Z_]+)"', source)) - {"HOME"}
    passed = {
        name for service in read_services().values() for name in service.get("environment", ())
    }
    assert "RATE" in names
    assert {f"GITILES_INGEST_{name}" for name in names} <= passed


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_reads_the_file_as_these_tests_do(tmp_path):
    result = subprocess.run(
        ["docker-compose", "--env-file", "/dev/null", "--file", FILE, "config", "--format", "json"],
        env=bare_environment(tmp_path) | {"POSTGRES_PASSWORD": PASSWORD},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    theirs = json.loads(result.stdout)["services"]
    for name, service in read_services(POSTGRES_PASSWORD=PASSWORD).items():
        assert theirs[name]["command"] == service["command"]
        assert theirs[name].get("healthcheck") == service.get("healthcheck")

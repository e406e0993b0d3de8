import re
import subprocess
from pathlib import Path

import pytest
import redis

from tests.support.cluster import COMMAND, bare_environment
from worker.errors import UsageError
from worker.pipeline.queues import create_app
from worker.settings import PREFIX, VARIABLES, Settings

ROOT = Path(__file__).parents[1]


def settings(**given) -> Settings:
    given = {"DATABASE_URL": "postgres:///git"} | given
    return Settings.from_environment({PREFIX + name: value for name, value in given.items()})


def test_an_empty_value_is_the_contracts_default():
    found = settings(DATABASE_URL="", RATE=" ", API_TOKEN="")
    assert (found.database_url, found.rate, found.api_token) == (None, 4, None)


def test_a_host_is_matched_in_any_case_and_by_its_port_first():
    rates = " A.example=10, a.example:8080 = 0.5,https://b.example/=0,c.example:443=1,[::1]=2,"
    found = settings(HOST_RATES=rates)
    expected = {
        "a.example": 10,
        "a.example:81": 10,
        "a.example:8080": 0.5,
        "b.example": 0,
        "c.example": 1,
        "c.example:81": 4,
        "[::1]:81": 2,
        "sub.a.example": 4,
    }
    assert {host: found.rate_for(host) for host in expected} == expected


def test_secrets_are_kept_whole_and_out_of_the_repr():
    found = settings(
        DATABASE_URL="postgres://u:Secret@h/d",
        REDIS_URL="redis://:Secret@h",
        HOST_TOKENS="h=Secret/+==",
        API_TOKEN="Secret",
    )
    assert found.host_tokens == {"https://h:443": "Secret/+=="}
    assert "Secret" not in repr(found)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("RATE", value) for value in ("Secret", "-1", "nan", "inf", "4/s", "1e-300")),
        *(("HOST_RATES", value) for value in ("10", "h=Secret", "h=1;i=2", "h/project=1")),
        *(("HOST_TOKENS", value) for value in ("Secret", "h=Bearer Secret", "u:Secret@h=x")),
        ("HOST_TOKEN_FILES", "h=Secret"),
        ("ALLOWED_HOSTS", "https://u:Secret@h"),
        ("IN_FLIGHT", "0"),
        ("LEASE_SECONDS", "30s"),
        ("REQUEST_SECONDS", "1e300"),
        ("HOME", "~no-such-user/data"),
        ("DATABASE_URL", "mysql://u:Secret@h/d"),
        ("DATABASE_URL", "postgres://u:Secret/x@h/d"),
        ("DATABASE_URL", "postgres://u:x@Secret@h/d"),
        ("DATABASE_URI", "postgres://u:Secret@h/d"),
        ("HOST_TOKEN", "h=Secret"),
        ("REDIS_URL", "h:6379"),
        ("REDIS_URL", "redis://:Secret#x@h"),
        ("REDIS_URL", "redis://h:Secret"),
        ("REDIS_URL", "redis://h/Secret"),
        ("REDIS_URL", "redis://h/0?decode_responses=Secret"),
        ("REDIS_URL", "redis://h/0?ssl_ca_certs=ca.pem"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(name, value):
    with pytest.raises(UsageError, match=PREFIX + name) as caught:
        settings(**{name: value})
    assert "Secret" not in str(caught.value)


def test_what_kubernetes_sets_for_a_service_of_this_name_is_passed_over():
    names = ("PORT", "SERVICE_HOST", "SERVICE_PORT", "REDIS_PORT", "DATABASE_PORT", "API_PORT")
    assert settings(**dict.fromkeys(names, "1")) == settings()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://h", {"host": "h", "db": 0}),
        ("redis://u:a%40b;c@h:7000/3", {"username": "u", "password": "a@b;c", "db": 3}),
        ("redis://h?db=2&password=a%2Fb", {"password": "a/b", "db": 2}),
        ("rediss://:p@h/1?ssl_ca_certs=/ca.pem", {"ssl_ca_certs": "/ca.pem", "db": 1}),
        ("unix:///run/r.sock?db=4&password=p", {"path": "/run/r.sock", "password": "p", "db": 4}),
    ],
)
def test_celery_and_the_rate_limit_read_a_redis_url_alike(url, expected, monkeypatch):
    found = settings(REDIS_URL=url)
    monkeypatch.setattr(redis.Redis, "ping", lambda _: True)  # so that nothing connects
    with create_app(found) as app:
        celerys = app.connection_for_write().channel().pool.connection_kwargs
    for parameters in (celerys, redis.ConnectionPool.from_url(found.redis_url).connection_kwargs):
        assert {name: parameters[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        ("status", "RATE", "fast"),
        ("scheduler", "LOG_LEVEL", "loud"),
        ("worker", "REDIS_URL", "unix:///no/database/is/named"),
    ],
)
def test_a_wrong_setting_is_one_line_and_status_2(tmp_path, command, name, value):
    env = bare_environment(tmp_path) | {PREFIX + name: value}
    result = subprocess.run([*COMMAND, command], env=env, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert line.startswith(f"Error: {PREFIX}{name}")


def test_a_ca_file_that_is_missing_stops_ingest_before_its_workers_start(cluster, host):
    cluster.env["SSL_CERT_FILE"] = str(cluster.home / "missing.pem")
    process = cluster.start("ingest", f"{host.url}/project")
    assert process.wait() == 2
    (line,) = process.log().splitlines()
    assert "SSL_CERT_FILE" in line


def test_every_setting_that_the_code_names_is_declared():
    source = "".join(path.read_text() for path in (ROOT / "worker").rglob("*.py"))
    marks = r'\{PREFIX\}|PREFIX \+ "|GITILES_INGEST_|(?<![.\w])(?:get|positive)\("'
    named = set(re.findall(rf"(?:{marks})([A-Z_]+)", source))
    assert named == VARIABLES.keys()

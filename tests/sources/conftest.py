import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.cluster import RedisServer
from tests.support.gitiles import Generated
from worker.settings import PREFIX, Settings
from worker.sources import ratelimit
from worker.sources.client import Client

_CERTIFICATES = ("ssl_cert_file", "ssl_cert_dir", "_ca_bundle", "_cainfo")


@pytest.fixture(scope="session")
def redis_server():
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        server.start()
        yield server
        server.kill()


@pytest.fixture
def home(tmp_path, monkeypatch, redis_server):
    """An empty home folder, and none of the developer's credentials, proxies or certificates."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "netrc", *_CERTIFICATES)):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def connect(redis_server, home):
    """Makes a client in this process. Settings are given without their prefix."""
    redis_server.client.flushall()
    with ExitStack() as stack:

        def make(**given) -> Client:
            base = {"DATABASE_URL": "postgres://", "REDIS_URL": redis_server.url, "RATE": 0}
            names = {PREFIX + name: str(value) for name, value in (base | given).items()}
            settings = Settings.from_environment(names)
            limiter = ratelimit.RateLimiter(
                stack.enter_context(ratelimit.connect(settings)), settings
            )
            return stack.enter_context(closing(Client(settings, limiter)))

        yield make


@pytest.fixture(scope="session")
def history():
    return Generated(5)


@pytest.fixture
def url(host, history):
    return host.add("project", history)

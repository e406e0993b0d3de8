"""`--quick`: only the tests that need no worker process, nor any other command."""

import inspect
import re

import pytest

from tests.support import cluster

_WHOLE_SYSTEM = ("tests/system/", "tests/runtime/")
_STARTS_A_COMMAND = re.compile(r"\.(run|json|start|start_pipeline)\(")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only tests that start no command")


def pytest_configure(config):
    if config.getoption("quick"):  # for those that start one through a fixture or a helper
        cluster.Cluster.run = cluster.Cluster.start = lambda *_, **__: pytest.skip("--quick")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        slow = set(filter(_starts_a_command, items))
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


def _starts_a_command(item) -> bool:
    if item.nodeid.startswith(_WHOLE_SYSTEM) or "pipeline" in item.fixturenames:
        return True
    on_a_cluster = "postgres" in item.fixturenames
    return on_a_cluster and bool(_STARTS_A_COMMAND.search(inspect.getsource(item.function)))

"""Which tests run: with `--quick` those that start no command, with `--all` the slow ones too."""

import inspect
import re

import pytest

from tests.support import cluster

_WHOLE_SYSTEM = ("tests/system/", "tests/runtime/")
_STARTS_A_COMMAND = re.compile(r"\.(run|json|start|start_pipeline)\(")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only tests that start no command")
    parser.addoption("--all", action="store_true", help="also the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --all")
    if config.getoption("quick"):  # for those that start one through a fixture or a helper
        cluster.Cluster.run = cluster.Cluster.start = lambda *_, **__: pytest.skip("--quick")


def pytest_collection_modifyitems(config, items):
    left_out = set()
    if not config.getoption("all"):
        left_out.update(item for item in items if item.get_closest_marker("slow"))
    if config.getoption("quick"):
        left_out.update(filter(_starts_a_command, items))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _starts_a_command(item) -> bool:
    if item.nodeid.startswith(_WHOLE_SYSTEM) or "pipeline" in item.fixturenames:
        return True
    on_a_cluster = "postgres" in item.fixturenames
    return on_a_cluster and bool(_STARTS_A_COMMAND.search(inspect.getsource(item.function)))

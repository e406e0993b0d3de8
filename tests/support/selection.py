"""Which tests run, in which order, and in how many processes."""

import gc
import inspect
import os
import re

import pytest
from xdist.scheduler import LoadScopeScheduling

from tests.support import cluster

_WHOLE_SYSTEM = ("tests/system/", "tests/runtime/", "tests/manual/")
_STARTS_A_COMMAND = re.compile(r"\.(run|json|start|start_pipeline)\(")
# One process runs the files of each group, so that their fixture is made once.
_GROUPS = {
    "iree_cluster": r"jobs/crawl/test_histories|models/sql/test_iree|query/test_export"
    r"|support/gitiles/test_server|system/test_exact_data",
    "tangle": r"models/sql/test_(graph|stories)",
    "project": r"models/sql/test_(contains|docs|enqueue|file_history|log|messages|resolve|show)",
    "site": r"web/test_(api|box|browser|feed|pages|\w+_pages|range_page)"
    r"|test_client|system/test_ways_in|questions/test_\w+",
}
# Files go in this order, so that no core is left idle by a long one at the end.
_LONGEST_FIRST = (*_GROUPS, "tests/system/", "tests/pipeline/", "tests/jobs/", "tests/models/")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only tests that start no command")
    parser.addoption("--all", action="store_true", help="every test, which is the default")
    parser.addoption("--no-fork", action="store_true", help="start each command as a user does")


def pytest_configure(config):
    gc.set_threshold(50_000)  # as the command does; histories are many objects and few cycles
    if config.getoption("quick"):  # for those that start one through a fixture or a helper
        cluster.Cluster.run = cluster.Cluster.start = lambda *_, **__: pytest.skip("--quick")


def pytest_xdist_auto_num_workers():
    """More than the cores, since many tests wait for a lease or a retry."""
    return (os.cpu_count() or 1) + 2


def _unit(nodeid: str) -> str:
    """What a process takes at a time: a group, or else a file."""
    path = nodeid.partition("::")[0]
    groups = (name for name, files in _GROUPS.items() if re.fullmatch(rf"tests/({files}).py", path))
    return next(groups, path)


def _rank(item) -> list[bool]:
    unit = _unit(item.nodeid)
    return [not unit.startswith(start) for start in _LONGEST_FIRST]


class _ByUnit(LoadScopeScheduling):
    _split_scope = staticmethod(_unit)


def pytest_xdist_make_scheduler(config, log):
    return _ByUnit(config, log) if config.getoption("dist") == "loadscope" else None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        left_out = set(filter(_starts_a_command, items))
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
    if hasattr(config, "workerinput"):
        items.sort(key=_rank)


def _starts_a_command(item) -> bool:
    if item.nodeid.startswith(_WHOLE_SYSTEM) or "pipeline" in item.fixturenames:
        return True
    on_a_cluster = "postgres" in item.fixturenames
    return on_a_cluster and bool(_STARTS_A_COMMAND.search(inspect.getsource(item.function)))

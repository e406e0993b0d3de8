"""A kind's name is its own business, and the jobs table the ledger's."""

import re
from pathlib import Path

import pytest

from worker.jobs.kind import KINDS

ROOT = Path(__file__).parents[2]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for pattern in ("worker/**/*.py", "worker/**/*.html", "models/sql/*.sql")
    for path in ROOT.glob(pattern)
}
WRITES = re.compile(
    r"(INSERT INTO|UPDATE|DELETE FROM)\s+ingest\.jobs\b|(insert|update|delete)\(Job\b"
)


def kinds_tested(source: str) -> set[str]:
    """In Python or SQL: by comparison, membership or `match`."""
    comparisons = re.findall(
        r"""\bkind\b["'\]]*(?:\s*(?:==|!=|<>)|\s+(?:=|(?:not\s+)?in|WHEN))\s*(?:ANY\s*)?"""
        r"""([(\[{][^)\]}]*|["']\w+["'])""",
        source,
        re.IGNORECASE,
    )
    if re.search(r"match\s+[\w.]*\bkind:|CASE\s+[\w.]*\bkind\b", source):
        comparisons += re.findall(r"""(?:case|WHEN)\s+(["'].*)""", source)
    return {
        name for text in comparisons for name in re.findall(r"""["'{,](\w+)""", text)
    } & KINDS.keys()


def is_home(path: str, name: str) -> bool:
    module = "/".join(type(KINDS[name]).__module__.split(".")[:3])
    return path.startswith((f"{module}.py", f"{module}/")) or path.endswith(f"_{name}_job.sql")


def test_no_code_outside_a_kinds_own_module_tests_for_it():
    found = {(path, name) for path, text in SOURCES.items() for name in kinds_tested(text)}
    assert ("worker/jobs/crawl/requests.py", "crawl") in found
    assert {pair for pair in found if not is_home(*pair)} == set()


@pytest.mark.parametrize(
    "source",
    [
        'if job.kind == "page":',
        'row["kind"] != "page"',
        'job.kind not in ("other", "page")',
        "WHERE j.kind = 'page'",
        "WHERE kind IN ('other', 'page')",
        "kind = ANY ('{page}')",
        "CASE kind WHEN 'other' THEN 0 WHEN 'page' THEN 1 END",
        'match job.kind:\n    case "page":',
    ],
)
def test_the_check_sees_each_way_of_testing_a_kind(source):
    assert kinds_tested(source) == {"page"}


def test_only_the_ledger_writes_jobs():
    writers = {path for path, text in SOURCES.items() if WRITES.search(text)}
    assert {path for path in writers if not path.startswith("worker/ledger/")} == {
        "models/sql/33_ledger.sql",
        "models/sql/30_commit_job.sql",  # git.enqueue, which runs with no worker's code
    }

"""git.log with deps agrees with git rev-list run in each dependency."""

import os
import random
from collections import Counter

import pytest

from tests.models.sql.asking import assert_pages_add_up
from tests.support.superprojects import (
    SOURCES,
    expected_changes,
    expected_rows,
    random_superproject,
    request_budget,
)

SEEDS = range(int(os.environ.get("TEST_SEEDS", "1")))
ROWS = """
SELECT CASE WHEN sha IS NOT NULL THEN repository END, sha, dependency, rolled_by, removed
FROM git.log(%s, %s, %s, true) WHERE dependency IS NOT NULL
"""
CHANGES = """
SELECT sha, path, old_sha, new_sha, source FROM git.dependency_changes WHERE repository = %s
"""


def rows(cluster, top, old, new):
    return Counter(cluster.rows(ROWS, top.url, old, new))


def sources_for(seed):
    """All three together, and then each alone."""
    return SOURCES if seed % 2 == 0 else [SOURCES[seed // 2 % 3]]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_range_lists_what_git_does_and_costs_nothing_again(pipeline, host, tmp_path, seed):
    top = random_superproject(host, tmp_path, seed, sources_for(seed))
    chance, shas = random.Random(seed), list(top.parents)
    for old, new in [(chance.choice(shas[:10]), chance.choice(shas[-8:])), chance.sample(shas, 2)]:
        host.requests.clear()
        pipeline.ingest(top.span(old, new), deps=True)
        assert pipeline.failures() == []
        files = sum(request.query["format"] == "TEXT" for request in host.requests)
        assert len(host.requests) <= 10 + files + request_budget(top, old, new)
        assert rows(pipeline, top, old, new) == expected_rows(top, old, new)
        members = top.between(old, new)
        stored = {row for row in pipeline.rows(CHANGES, top.url) if row[0] in members}
        assert stored == expected_changes(top, members)
        with pipeline.connect() as connection:
            assert_pages_add_up(connection, top.url, old, new, 5)

    host.requests.clear()
    pipeline.ingest(top.span(old, new), deps=True)
    assert [r.target for r in host.requests if not r.path.startswith(f"/{top.name}/+log")] == []


@pytest.mark.parametrize("seed", [seed + 1 for seed in SEEDS])
def test_after_crawls_any_range_of_the_branch_needs_no_fetch(pipeline, host, tmp_path, seed):
    top = random_superproject(host, tmp_path, 2 * seed, sources_for(seed + 1))
    line = top.repo.git("rev-list", "--first-parent", "--reverse", "main").split()
    for tip in (line[6], line[7], line[-1]):
        top.repo.branch("main", tip)
        pipeline.ingest(top.url, deps=True, refs=("main",))
    assert pipeline.failures() == []
    assert set(pipeline.rows(CHANGES, top.url)) == expected_changes(top, top.between(None, tip))
    chance = random.Random(2 * seed)
    for _ in range(6):
        old, new = (line[place] for place in sorted(chance.sample(range(len(line)), 2)))
        assert rows(pipeline, top, old, new) == expected_rows(top, old, new)

"""Which tags are asked for first."""

import pytest

from worker.jobs.crawl.frontier import Edge, Rank
from worker.jobs.crawl.tips import newest_of_each_line


@pytest.mark.parametrize(
    ("tags", "first"),
    [
        ("130.0.6723.9 130.0.6723.116 131.0.6778.2", "131.0.6778.2 130.0.6723.116"),
        ("v1.9.1 v1.10.0-rc.2 v1.10.0 v1.9.0", "v1.10.0 v1.9.1"),
        ("v2.0.0-rc1 v2.0.0-rc2", "v2.0.0-rc2"),
        (
            "android-14.0.0_r9 android-14.0.0_r10 android-9.0.0_r1",
            "android-14.0.0_r10 android-9.0.0_r1",
        ),
        ("gopls/v0.15.2 v0.15.3 stable", "v0.15.3 stable gopls/v0.15.2"),
    ],
)
def test_each_release_line_starts_with_its_newest_tag(tags, first):
    edges = [Edge(name, Rank.TAG, tag=f"refs/tags/{name}") for name in tags.split()]
    assert [edge.sha for edge in newest_of_each_line(edges)] == first.split()

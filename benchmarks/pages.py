"""Times the API and the pages on a large synthetic repository. Exits with 1 if one is too slow.

python -m benchmarks.pages [--commits 1000000] [--home FOLDER]

It can share a --home with benchmarks.search_export, which loads the same repository. With
--commits 10000, half the commits of every range are picked to a release branch.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click
import psutil
import psycopg

from benchmarks.queries import sha, warm
from benchmarks.search_export import load_with_prose
from tests.support.cluster import Cluster
from tests.web.client import Server
from worker.db import schema, search_index
from worker.db.connection import Database
from worker.runtime.embedded import Servers

RUNS = 15
COMMIT, SEARCH, PAGE = 20, 200, 1000  # milliseconds

_BACKENDS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'gitiles-ingest read'"

# The store stage keeps these, and loading has passed it by.
_TALLIES = """
INSERT INTO ingest.repository_tallies SELECT repository_id, count(*) FROM ingest.repository_commits
GROUP BY 1 ON CONFLICT DO NOTHING;
UPDATE ingest.feed_counter SET (cursor, commits) = (SELECT max(cursor), count(*) FROM ingest.feed)
"""


@dataclass(frozen=True)
class Case:
    name: str
    limit: int | None
    path: Callable[[], str]
    mark: str  # that only a real answer has


def cases(size: int, pick: random.Random) -> Iterator[Case]:
    def commit() -> str:
        return sha(pick.randrange(1, size))

    def span(commits: int) -> str:
        new = size - pick.randrange(500)
        return f"repo=src&old={sha(new - commits)}&new={sha(new)}"

    def identifier() -> str:
        return f"set_field_{pick.randrange(60, 120)}"

    api, row = "/api/v1", 'class="id"'
    yield Case("API: a commit", COMMIT, lambda: f"{api}/commits/{commit()}", '"files"')
    yield Case("API: by short ID", COMMIT, lambda: f"{api}/commits/{commit()[:12]}", '"files"')
    yield Case("API: search", SEARCH, lambda: f"{api}/search?q={identifier()}", '"sha"')
    yield Case("API: log of 200", None, lambda: f"{api}/log?{span(200)}&limit=200", '"sha"')
    yield Case(
        "API: 100 whole commits of the feed",
        None,
        lambda: f"{api}/feed?commits=1&after={pick.randrange(size)}",
        '"files"',
    )
    yield Case("page: status", PAGE, lambda: "/", row)
    yield Case("page: a commit", PAGE, lambda: f"/commit/{commit()}", "Which refs have")
    yield Case("page: a range of 200", PAGE, lambda: f"/log?{span(200)}", "reverted by")
    yield Case("page: a range of 2,000", PAGE, lambda: f"/log?{span(2000)}", "reverted by")
    yield Case("page: the repository", PAGE, lambda: "/repository?repo=src", "Hotspots")
    yield Case("page: words", PAGE, lambda: f"/ask?q={identifier()}", row)
    yield Case("page: a bug", PAGE, lambda: f"/ask?q=b/{100_001 + pick.randrange(size // 3)}", row)


def cpu_seconds(server: Server) -> float:
    """Of `serve` and its connections. Unlike the wall time, it hardly grows on a busy machine."""
    backends = map(psutil.Process, server.cluster.column(_BACKENDS))
    return sum(sum(each.cpu_times()[:2]) for each in (*server.process.family(), *backends))


def measure(server: Server, case: Case) -> bool:
    """Each run has other arguments and a new connection, and is timed to its last byte."""
    server.get(case.path())  # loads the templates
    times, cpu = [], cpu_seconds(server)
    for _ in range(RUNS):
        path, start = case.path(), time.perf_counter()
        answer = server.get(path)
        times.append((time.perf_counter() - start) * 1000)
        assert answer.status == 200 and case.mark in answer.text, (path, server.process.log())
    median, cpu = statistics.median(times), (cpu_seconds(server) - cpu) * 1000 / RUNS
    good = case.limit is None or median < case.limit
    print(
        f"{case.name:<36}{median:>9.1f}{max(times):>9.1f}{cpu:>9.1f}{case.limit or '':>7}"
        f"{'' if good else '  FAILED'}"
    )
    return good


def prepare(cluster: Cluster, commits: int) -> int:
    with (
        closing(Database(cluster.settings)) as database,
        psycopg.connect(cluster.database_url, autocommit=True) as connection,
    ):
        schema.migrate(database)
        if not connection.execute("SELECT 1 FROM git.repositories").fetchone():
            load_with_prose(connection, commits // 5000 * 5000)
        connection.execute(_TALLIES)
        search_index.build(database)
        warm(connection)
    return cluster.value("SELECT max(number) FROM git.commit_positions")


@click.command(help=__doc__)
@click.option("--commits", type=click.IntRange(min=10_000), default=1_000_000)
@click.option("--home", type=Path, help="Keep the database here, to load it only once.")
def main(commits: int, home: Path | None) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Servers(home or Path(scratch)).use() as servers,
        Cluster(Path(scratch), str(servers.database_url)) as cluster,
    ):
        size, server = prepare(cluster, commits), Server(cluster)
        print(f"{f'{size:,} commits':<36}   median  slowest      CPU  limit (ms)")
        results = [measure(server, case) for case in cases(size, random.Random(1))]
    print(f"Load average: {os.getloadavg()[0]:.1f}")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

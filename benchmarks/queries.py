"""Times consumers' queries on a large synthetic repository. Exits with 1 if one is too slow.

python -m benchmarks.queries [--commits 1000000] [--home FOLDER | --database URL] [--only WORD]

With --clone DIR --range OLD..NEW, it crawls that bare clone instead, and times one range's log.
"""

import hashlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import psycopg

from tests.support.cluster import Cluster
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.gitiles.vocabulary import path
from worker.db import ranges, schema
from worker.db.connection import Database, Transaction
from worker.questions import contains as containment
from worker.questions import log as logs
from worker.render.log import as_markdown
from worker.runtime.embedded import Servers
from worker.settings import PREFIX, Settings

URL = "https://example.org/src"
PATHS = 200_000
RUNS = 30
POINT, RANGE, HISTORY, LOG, CONTAINS = 10, 100, 200, 200, 2000  # milliseconds
WHOLE_RANGE, PAGE_ITEMS = 2000, 100

Connection = psycopg.Connection[Any]


@dataclass(frozen=True)
class Case:
    name: str
    limit: int | None
    query: str | Callable[..., Sized]
    arguments: Callable[[], tuple[object, ...]]


def sha(number: int) -> str:
    return hashlib.sha256(number.to_bytes(8, signed=True)).hexdigest()[:40]


def look_ups(size: int, pick: random.Random) -> Iterator[Case]:
    def number() -> int:
        return pick.randrange(size // 50) * 50 + 1

    def by(name: str, source: str, value: Callable[[], object]) -> Case:
        return Case(name, POINT, f"SELECT * FROM {source}", lambda: (value(),))

    yield by("commit by ID", "git.commits WHERE sha = %s", lambda: sha(number()))
    yield by("by short ID", "git.commits WHERE sha LIKE %s", lambda: f"{sha(number())[:8]}%")
    yield by("resolve a short ID", f"git.resolve('{URL}', %s)", lambda: sha(number())[:12])
    yield by("resolve a position", f"git.resolve('{URL}', %s)", lambda: f"#{number()}")
    yield by("a commit's files", "git.file_changes WHERE sha = %s", lambda: sha(number()))
    yield by("by path", "git.file_changes WHERE path = %s", lambda: path(pick.randrange(PATHS)))
    yield by(
        "by directory",
        "git.file_changes WHERE path LIKE %s",
        lambda: f"{path(pick.randrange(PATHS)).rpartition('/')[0]}/%",
    )
    yield by(
        "by author",
        "git.commits WHERE author_email = %s",
        lambda: f"a{pick.randrange(5000)}@example.org",
    )
    yield by(
        "by hour",
        "git.commits, to_timestamp(%s) t WHERE committed_at BETWEEN t AND t + interval '1 hour'",
        lambda: 1_420_070_400 + 300 * number(),
    )
    yield by(
        "by trailer",
        "git.trailers WHERE key = 'change-id' AND value = %s",
        lambda: f"I{sha(-number())}",
    )
    yield by("by bug", "git.commit_bugs WHERE bug = %s", lambda: str(100_000 + number() // 3))
    yield by("by position", "git.commit_positions WHERE number = %s", number)
    yield by("100 feed entries", "git.feed(%s, 100)", number)


def walks(size: int, pick: random.Random) -> Iterator[Case]:
    def span(top: int) -> tuple[str, str]:
        new = top - pick.randrange(500)
        return sha(new - 200), sha(new)

    def releases() -> tuple[str, str]:
        branch = pick.randrange(100)
        return f"v{branch * 10 + 1}", f"v{branch * 10 + 10}"

    def anywhere() -> str:
        return sha(pick.randrange(1, size))

    between = f"SELECT * FROM git.commits_between('{URL}', %s, %s)"
    history = f"SELECT * FROM git.file_history('{URL}', %s)"
    yield Case("range of 200 near the tip", RANGE, between, lambda: span(size))
    yield Case("range of 200 half-way down", None, between, lambda: span(size // 2))
    yield Case("range on a release branch", None, between, releases)
    yield Case("history of any file", HISTORY, history, lambda: (path(pick.randrange(PATHS)),))
    yield Case("history of a busy file", HISTORY, history, lambda: (path(pick.randrange(50, 500)),))
    yield Case("history of the busiest", None, history, lambda: (path(3),))
    yield Case(
        "is_ancestor, any two",
        None,
        "SELECT git.is_ancestor(%s, %s)",
        lambda: (anywhere(), anywhere()),
    )
    yield Case(
        "refs_containing, any commit",
        None,
        f"SELECT * FROM git.refs_containing('{URL}', %s)",
        lambda: (anywhere(),),
    )


def questions(size: int, pick: random.Random) -> Iterator[Case]:
    """These are the commands' own reads, with their records, sorting and Markdown."""

    def changed() -> tuple[str]:
        """A commit that a release branch picked, or one that was reverted."""
        picked = pick.randrange(1, 99) * size // 100 - 50 + 2 * pick.randrange(1, 24)
        return (sha(pick.choice([picked, pick.randrange(size // 40) * 40 + 1])),)

    def contains(tx: Transaction, revision: str) -> Sized:
        return containment.Question(URL, revision).answer(tx).changes[0].refs

    def log(tx: Transaction, old: str, new: str) -> Sized:
        answer = logs.Question(URL, old, new).answer(tx)
        list(as_markdown(answer, "bug"))
        return answer.entries

    def span() -> tuple[str, str]:
        new = size - pick.randrange(size // 2)
        return sha(new - 200), sha(new)

    def branch() -> tuple[str, str]:
        number = pick.randrange(99)
        return sha((number + 1) * size // 100 - 150), f"release-{number + 1}"

    yield Case("git.story of a change", None, f"SELECT * FROM git.story('{URL}', %s)", changed)
    yield Case("contains, every ref", CONTAINS, contains, changed)
    yield Case("log of 200", LOG, log, span)
    yield Case("log of 200, 48 of them picks", None, log, branch)


def load(connection: Connection, size: int) -> None:
    with connection.transaction():
        connection.execute("SELECT set_config('benchmark.commits', %s, true)", [str(size)])
        connection.execute("CREATE TEMP TABLE paths (number int, path text)")
        with connection.cursor().copy("COPY paths FROM STDIN") as copy:
            for number in range(PATHS):
                copy.write_row((number, path(number)))
        connection.execute(Path(__file__).with_suffix(".sql").read_bytes())
    connection.execute("VACUUM ANALYZE")


def warm(connection: Connection) -> None:
    """Reads everything into the system's cache, or the figures would be those of the disk."""
    connection.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
    connection.execute(
        """SELECT pg_prewarm(oid, 'read') FROM pg_class
           WHERE relnamespace = 'ingest'::regnamespace AND relkind IN ('r', 'i')"""
    )


def crawl(database_url: str, clone: Path) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), database_url) as cluster,
        Gitiles() as host,
    ):
        if cluster.start("ingest", host.add("clone", GitRepository(clone))).popen.wait():
            sys.exit(f"{clone} could not be crawled.")


def real_range(tx: Transaction, clone: Path, span: str) -> bool:
    url, (old, new) = tx.value("SELECT url FROM git.repositories"), span.split("..")
    in_git = subprocess.check_output(["git", "-C", clone, "rev-list", span], text=True).split()

    def page(tx: Transaction, skip: int, limit: int | None) -> list[logs.LogEntry]:
        if not skip:  # as in a process that has not seen the range
            ranges._kept.clear()
        return logs.Question(url, old, new, skip=skip, limit=limit).answer(tx).entries

    if {entry.sha for entry in page(tx, 0, None)} != set(in_git):
        sys.exit(f"{span} differs from Git.")
    query, later = "SELECT * FROM git.log(%s, %s, %s)", random.Random(1)
    results = [
        measure(tx, Case("git.log", WHOLE_RANGE, query, lambda: (url, old, new)), 5),
        measure(tx, Case("log", WHOLE_RANGE, page, lambda: (0, None)), 5),
        first := measure(tx, Case("its first page", None, page, lambda: (0, PAGE_ITEMS)), 5),
    ]
    skips = range(PAGE_ITEMS, len(in_git), PAGE_ITEMS)
    case = Case("a later page", int(first / 5), page, lambda: (later.choice(skips), PAGE_ITEMS))
    return all([*results, measure(tx, case)])


def measure(tx: Transaction, case: Case, runs: int = RUNS) -> float:
    """The median in milliseconds, until the client has every row; 0 if the case failed."""
    times, rows = [], []
    for _ in range(runs):
        arguments, start = case.arguments(), time.perf_counter()
        if isinstance(case.query, str):
            rows.append(len(tx.driver.execute(case.query.encode(), arguments).fetchall()))
        else:
            rows.append(len(case.query(tx, *arguments)))
        times.append((time.perf_counter() - start) * 1000)
    median, typical_rows = statistics.median(times), statistics.median_low(rows)
    good = typical_rows > 0 and (case.limit is None or median < case.limit)
    print(
        f"{case.name:<28}{typical_rows:>7,}{median:>9.1f}{max(times):>9.1f}{case.limit or '':>7}"
        f"{'' if good else '  FAILED'}"
    )
    return median * good


@click.command(help=__doc__)
@click.option("--commits", type=click.IntRange(min=100_000), default=1_000_000)
@click.option("--home", type=Path, help="Keep the database here, to load it only once.")
@click.option("--database", "url", help="Use this database, which is empty or loaded by this.")
@click.option("--only", multiple=True, help="Only the cases with this in their name.")
@click.option("--clone", type=Path, help="A bare clone, to crawl in place of the synthetic one.")
@click.option("--range", "span", default="android-13.0.0_r1..android-14.0.0_r1", show_default=True)
def main(
    commits: int,
    home: Path | None,
    url: str | None,
    only: tuple[str, ...],
    clone: Path | None,
    span: str,
) -> None:
    with ExitStack() as stack:
        if url is None:
            home = home or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            url = str(stack.enter_context(Servers(home).use()).database_url)
        settings = Settings.from_environment({f"{PREFIX}DATABASE_URL": url})
        database = stack.enter_context(closing(Database(settings)))
        schema.migrate(database)
        tx = stack.enter_context(database.statements())
        connection = tx.driver
        connection.prepare_threshold = None
        is_empty = not connection.execute("SELECT 1 FROM git.repositories").fetchone()
        if clone:
            if is_empty:
                crawl(url, clone)
                connection.execute("VACUUM ANALYZE")
            print(f"{'':<28}   rows   median  slowest  limit (ms)")
            sys.exit(not real_range(tx, clone, span))
        if is_empty:
            load(connection, commits // 5000 * 5000)
        [(size,)] = connection.execute("SELECT max(number) FROM git.commit_positions")
        print(f"{f'{size:,} commits':<28}   rows   median  slowest  limit (ms)")
        warm(connection)
        pick = random.Random(1)
        cases = (*look_ups(size, pick), *walks(size, pick), *questions(size, pick))
        results = [measure(tx, c) for c in cases if any(word in c.name for word in only or [""])]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

"""Times search and export on a large synthetic repository. Exits with 1 if one is too slow.

python -m benchmarks.search_export [--commits 1000000] [--home FOLDER]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import click
import psutil
import psycopg

from benchmarks.queries import URL, Case, Connection, load, measure, warm
from tests.support.gitiles.vocabulary import sentences
from worker.db import schema, search_index
from worker.db.connection import Database
from worker.runtime.embedded import Servers
from worker.settings import PREFIX, Settings

SEARCH_MILLISECONDS = 200
EXPORT_RATE, EXPORT_MEGABYTES = 20_000, 500  # the rate is for commits with their files

# Each message gets six sentences and two identifiers. As with real words, the nth identifier is
# about n times as rare as the first.
_PROSE = """
CREATE FUNCTION pg_temp.prose() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.message := format(E'%s\n\n%s.\nCall VkType%s and set_field_%s.\n\nChange-Id: I%s\n',
        NEW.subject,
        (SELECT string_agg(line, E'.\n') FROM pg_temp.sentences WHERE number = ANY (
             ARRAY(SELECT 1 + floor(random() * 8192)::int FROM generate_series(1, 6)))),
        floor(100000 ^ random()), floor(100000 ^ random()), NEW.tree);
    RETURN NEW;
END $$;
CREATE TRIGGER prose BEFORE INSERT ON ingest.commits FOR EACH ROW EXECUTE FUNCTION pg_temp.prose()
"""


def load_with_prose(connection: Connection, size: int) -> None:
    connection.execute("CREATE TEMP TABLE sentences (number int PRIMARY KEY, line text)")
    connection.execute(
        "INSERT INTO sentences SELECT n, s FROM unnest(%s::text[]) WITH ORDINALITY t (s, n)",
        [sentences()],
    )
    connection.execute(_PROSE)
    load(connection, size)
    connection.execute("DROP TRIGGER prose ON ingest.commits")


def searches(pick: random.Random) -> Iterator[Case]:
    def page(name: str, words: Callable[[], str], repository: str = "NULL") -> Case:
        query = f"SELECT * FROM git.search(%s, {repository}, 50)"
        return Case(name, SEARCH_MILLISECONDS, query, lambda: (words(),))

    def word() -> str:
        return pick.choice(sentences()).split()[2]

    yield page("identifier in 1 of 100,000", lambda: f"VkType{pick.randrange(6000, 12000)}")
    yield page("identifier in 1 of 1,000", lambda: f"set_field_{pick.randrange(60, 120)}")
    yield page("identifier in 1 of 50", lambda: f"VkType{pick.randrange(3, 6)}")
    yield page("word in 1 of 4", word)
    yield page("word and identifier", lambda: f"{word()} VkType{pick.randrange(60, 120)}")
    yield page("phrase", lambda: f'"call VkType{pick.randrange(60, 120)}"')
    yield page("in one repository", lambda: f"VkType{pick.randrange(60, 120)}", f"'{URL}'")


def export(url: str, commits: int, name: str, rate: int, *options: str) -> bool:
    """The whole command, from its start to its files' being on the disk."""
    with psycopg.connect(url) as connection:
        postgres = psutil.Process(connection.info.backend_pid).parent()
    with tempfile.TemporaryDirectory() as folder:
        start, served = time.perf_counter(), sum(postgres.cpu_times()[2:4])
        process = subprocess.Popen(
            [sys.executable, "-m", "worker", "export", folder, *options],
            env=os.environ | {f"{PREFIX}DATABASE_URL": url},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
        written = sum(path.stat().st_size for path in Path(folder).iterdir())
    time.sleep(0.5)  # a backend's CPU time is its parent's only once it has ended
    good = status == 0 and commits / seconds >= rate and megabytes < EXPORT_MEGABYTES
    print(
        f"export of {name}: {seconds:.1f} s, {commits / seconds:,.0f} commits a second, "
        f"{megabytes:.0f} MB of memory, {written / 1e6:,.0f} MB written; "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, and "
        f"{sum(postgres.cpu_times()[2:4]) - served:.0f} s in Postgres{'' if good else '  FAILED'}"
    )
    return good


@click.command(help=__doc__)
@click.option("--commits", type=click.IntRange(min=100_000), default=1_000_000)
@click.option("--home", type=Path, help="Keep the database here, to load it only once.")
@click.option("--format", "format_", type=click.Choice(["parquet", "jsonl"]), default="parquet")
def main(commits: int, home: Path | None, format_: str) -> None:
    with tempfile.TemporaryDirectory() as scratch, Servers(home or Path(scratch)).use() as servers:
        url = str(servers.database_url)
        settings = Settings.from_environment({f"{PREFIX}DATABASE_URL": url})
        with closing(Database(settings)) as database, database.statements() as tx:
            connection = tx.driver
            connection.prepare_threshold = None
            schema.migrate(database)
            if not connection.execute("SELECT 1 FROM git.repositories").fetchone():
                load_with_prose(connection, commits // 5000 * 5000)
            start = time.perf_counter()
            if search_index.build(database):
                print(f"The search index took {time.perf_counter() - start:.0f} s to build.")
            [(size,)] = connection.execute("SELECT count(*) FROM git.commits")
            warm(connection)
            print(f"{f'{size:,} commits':<28}   rows   median  slowest  limit (ms)")
            results = [measure(tx, case) for case in searches(random.Random(1))]
        files = ("--view=commits", "--view=file_changes")
        results.append(
            export(url, size, "commits and files", EXPORT_RATE, f"--format={format_}", *files)
        )
        results.append(export(url, size, "every view", 0, f"--format={format_}"))
    print(f"Load average: {os.getloadavg()[0]:.1f}")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

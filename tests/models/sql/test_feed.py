import json
import os
import signal
import subprocess
import threading
from contextlib import closing

import pytest

from tests.support.cluster import COMMAND, eventually
from tests.support.gitiles import Generated, GitRepository
from worker.db.connection import Database
from worker.db.feed import News

FEED = "SELECT cursor, repository, sha FROM git.feed(%s, %s)"
_WITHOUT_FILES = """
SELECT max(cursor), count(*) FILTER (
    WHERE (SELECT is_merge FROM git.commits c WHERE c.sha = f.sha) IS NOT TRUE
      AND (SELECT true FROM git.file_changes c WHERE c.sha = f.sha LIMIT 1) IS NULL)
FROM git.feed(%s, NULL) f
"""


def entries(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_reader_that_is_killed_misses_nothing_of_four_writers(cluster, host):
    sources = {f"repo{seed}": Generated(500, files=1, seed=seed) for seed in range(40)}
    urls = {host.add(name, source): source for name, source in sources.items()}
    expected = {(url, sha) for url, source in urls.items() for sha in source.shas}
    writers = [cluster.start("worker", "--queues", "store", "--concurrency", 1) for _ in range(4)]
    cluster.start("worker", "--queues", "fetch,parse", "--concurrency", 2)
    cluster.start("scheduler")
    eventually(lambda: cluster.value("SELECT count(*) FROM ingest.processes") == 7)

    readers, batches, after = [], list(urls), 0
    for _ in range(4):
        readers.append(cluster.start("feed", "--consumer", "indexer", "--follow"))
        cluster.enqueue(*(batches.pop() for _ in range(10)))
        eventually(readers[-1].output)
        readers[-1].kill()
        ((after, without_files),) = cluster.rows(_WITHOUT_FILES, after)
        assert without_files == 0
    readers.append(cluster.start("feed", "--consumer", "indexer", "--follow"))
    cluster.wait_until_idle(600)
    eventually(lambda: cluster.value("SELECT cursor FROM ingest.feed_consumers") == 20_000)

    runs = [entries(reader.output()) for reader in readers]
    assert {(e["repository"], e["sha"]) for run in runs for e in run} == expected
    assert len(expected) == 20_000 and sum('"page"' in writer.log() for writer in writers) > 1
    for run in filter(None, runs):
        assert [e["cursor"] for e in run] == list(range(run[0]["cursor"], run[-1]["cursor"] + 1))


def test_a_later_writer_cannot_show_its_entries_before_an_earlier_one(cluster):
    def publish(commit):
        with database.transaction() as tx:
            News(pairs={(commit, 1)}).publish(tx)

    waiting = "SELECT true FROM pg_stat_activity WHERE datname = current_database()"
    with closing(Database(cluster.settings)) as database:
        with database.transaction() as tx:
            News(pairs={(1, 1)}).publish(tx)
            later = threading.Thread(target=publish, args=[2])
            later.start()
            eventually(lambda: cluster.value(f"{waiting} AND wait_event_type = 'Lock'"))
            assert cluster.rows(FEED, 0, 10) == []
        later.join()
    assert cluster.rows("SELECT cursor, commit_id FROM ingest.feed ORDER BY 1") == [(1, 1), (2, 2)]


def test_it_pages_from_a_cursor(project):
    everything = project.cluster.rows(FEED, 0, 1000)
    assert project.cluster.rows(FEED, 3, 4) == everything[3:7]
    assert project.cluster.rows(FEED, None, None) == everything
    assert project.cluster.rows(FEED, len(everything), 10) == []


def test_a_pair_enters_once_and_each_consumer_resumes_at_its_own_place(pipeline, host, repo):
    def read(consumer):
        found = entries(pipeline.run("feed", "--consumer", consumer).stdout)
        return [(entry["repository"], entry["sha"]) for entry in found]

    sha = repo.commit()
    url, fork = (host.add(name, GitRepository(repo)) for name in ("repo", "fork"))
    with pipeline.connect() as listener:
        listener.execute("LISTEN git_feed")
        pipeline.ingest(url)
        assert [notice.payload for notice in listener.notifies(timeout=60, stop_after=1)] == ["1"]
    assert read("one") == [(url, sha)]
    pipeline.ingest(url, fork)
    assert read("one") == [(fork, sha)]
    assert read("two") == [(url, sha), (fork, sha)]


@pytest.mark.parametrize("redirection", ["", ">/dev/full", ">&-"])
def test_the_cursor_stays_when_the_lines_cannot_be_written(project, redirection):
    if "full" in redirection and not os.access("/dev/full", os.W_OK):
        pytest.skip("needs /dev/full")
    unread, pipe = os.pipe()
    os.close(unread)
    command = ["sh", "-c", f'exec "$@" {redirection}', "-", *COMMAND, "feed", "--consumer", "lost"]
    result = subprocess.run(command, env=project.cluster.env, stdout=pipe, stderr=subprocess.PIPE)
    os.close(pipe)
    assert result.returncode in (1, 2) and result.stderr.startswith(b"Error: ")
    assert not project.cluster.value("SELECT cursor FROM ingest.feed_consumers WHERE name = 'lost'")


def test_following_outlasts_a_lost_connection(cluster, host, repo):
    sha, url = repo.commit(), host.add("repo", GitRepository(repo))
    reader = cluster.start("feed", "--consumer", "steady", "--follow")
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    eventually(lambda: cluster.rows(f"SELECT pid {others} AND query LIKE 'LISTEN%'"))
    cluster.rows(f"SELECT pg_terminate_backend(pid) {others} AND backend_type = 'client backend'")
    cluster.run("ingest", url)
    assert entries(eventually(reader.output)) == [{"cursor": 1, "repository": url, "sha": sha}]
    assert reader.stop(signal.SIGINT) == 130 and "Traceback" not in reader.log()


def test_a_consumer_needs_a_printable_name(project):
    assert "printable" in project.cluster.run("feed", "--consumer", "\x1b", status=2).stderr


def test_a_reader_that_stops_early_gets_its_batch_again(project):
    def read(program):
        command = ["sh", "-c", f'"$@" | {program}', "-", *COMMAND, "feed", "--consumer", "piped"]
        result = subprocess.run(command, env=project.cluster.env, capture_output=True, text=True)
        return entries(result.stdout)

    assert len(read("head -n 1")) == 1
    assert len(read("cat")) == project.cluster.value("SELECT count(*) FROM ingest.feed") > 1
    assert read("cat") == []

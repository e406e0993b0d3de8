"""The commands as people call them."""

import os
import pty
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from tests.support import oracle
from tests.support.cluster import COMMAND, PATIENCE
from tests.support.gitiles import GitRepository
from worker.cli import cli, load


@pytest.fixture
def url(host, repo):
    return host.add("repo", GitRepository(repo))


def commands(group, path=()):
    yield path
    for name, command in group.commands.items() if isinstance(group, click.Group) else ():
        yield from commands(command if path else load(name), (*path, name))


@pytest.mark.parametrize("path", list(commands(cli)), ids=" ".join)
def test_every_help_has_an_example(path):
    examples = CliRunner().invoke(cli, [*path, "--help"]).output.partition("Example")[2]
    assert " ".join(("gitiles-ingest", *path)) in examples


def test_help_groups_the_commands_by_job():
    text = CliRunner().invoke(cli, ["--help"]).output
    marks = ["Store:", "  ingest ", "Ask:", "  log ", "Keep current:", "  up ", "Operate:", "  db "]
    places = [text.rindex(mark) for mark in marks]
    assert places == sorted(places)


def test_help_and_importing_the_package_load_no_heavy_library():
    heavy = "{'celery', 'psycopg', 'redis', 'sqlalchemy', 'httpx2', 'starlette'}"
    program = f"import sys, worker, worker.cli; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_version():
    output = CliRunner().invoke(cli, ["--version"]).output
    assert output == f"gitiles-ingest {version('gitiles-ingest')}\n"


def test_ingest_makes_the_schema_counts_commits_and_suggests_a_query(postgres, repo, url):
    shas = repo.commits(3)
    with postgres.cluster("template0") as empty:
        assert (
            "1 new, 0 already stored, 0 failed" in empty.run("ingest", f"{url}/+/{shas[1]}").stdout
        )
        summary = empty.run("ingest", url).stdout
        assert "2 new, 1 already stored, 0 failed" in summary
        assert shas[2][:10] in empty.run("sql", summary.split('"')[1]).stdout


def test_a_bad_line_is_reported_by_its_number_and_the_rest_go_in(pipeline, repo, url):
    shas = repo.commits(2)
    listed = f"\ufeff# Release\r\n{shas[0][:12]} Fix it\r\n\r\nnonsense\r\n{url}/+/{shas[1]}\r\n"
    result = pipeline.run("ingest", "--repo", url, "--from-file", "-", input=listed, status=1)
    assert "line 4" in result.stderr and "Skipped 1 line" in result.stdout
    assert oracle.held(pipeline, url) == set(shas)


def test_a_wrong_argument_queues_nothing(pipeline, repo, url):
    sha = repo.commit()
    assert "--repo" in pipeline.run("ingest", url, sha, status=2).stderr
    assert pipeline.rows("TABLE ingest.jobs") == []


@pytest.mark.parametrize("dash", [[], ["-"]])
def test_a_pipe_without_from_file_is_told_the_option(cluster, url, dash):
    result = cluster.run("enqueue", "--repo", url, *dash, input="0123abcd\n", status=2)
    assert "--from-file -" in result.stderr


def test_enqueue_says_that_no_worker_runs_until_one_does(cluster, repo, url):
    target = f"{url}/+/{repo.commit()}"
    assert "Run: gitiles-ingest up" in cluster.run("enqueue", target).stderr
    cluster.start_pipeline(concurrency=1)
    cluster.wait_until_idle()
    assert "Follow the work" in cluster.run("enqueue", target).stderr


def test_hints_call_the_program_as_the_user_did_and_leave_urls_alone(cluster, host):
    url = f"{host.url}/gitiles-ingest"
    cluster.set(COMMAND="my tools/run")
    said = cluster.run("verify", url, status=1).stderr
    assert f"Nothing of {url} is stored. Crawl it with: 'my tools/run' ingest {url}\n" in said
    cluster.enqueue(url)
    assert "Run: 'my tools/run' up" in cluster.run("status").stdout


def test_enqueue_from_python_returns_a_job_for_each_target(pipeline, repo, url):
    shas = repo.commits(2)
    program = f"import worker; print(*worker.enqueue({shas!r}, repo={url!r}))"
    ids = subprocess.check_output([sys.executable, "-c", program], env=pipeline.env).split()
    pipeline.wait_until_idle()
    jobs = pipeline.rows("SELECT id, revision FROM ingest.jobs WHERE state = 'done' ORDER BY id")
    assert jobs == list(zip(map(int, ids), shas, strict=True))


def test_enqueue_refuses_an_embedded_database_that_is_not_running(cluster, url):
    cluster.set(DATABASE_URL=None, REDIS_URL=None)
    assert "no one would read this work" in cluster.run("enqueue", url, status=2).stderr


@pytest.mark.parametrize(
    ("setting", "server"), [("DATABASE_URL", "Postgres"), ("REDIS_URL", "Redis")]
)
def test_an_unreachable_server_is_one_clear_line(cluster, url, setting, server):
    nowhere = {"Postgres": "postgresql://u:hunter2@/db?host=", "Redis": "unix://:hunter2@"}[server]
    cluster.set(**{setting: f"{nowhere}{cluster.home}/nowhere"})
    (line,) = cluster.run("ingest", url, status=1).stderr.splitlines()
    assert f"Cannot use {server}" in line and setting in line and "hunter2" not in line


def test_celery_variables_meant_for_another_program_are_ignored(cluster, repo, url):
    elsewhere = f"redis+socket://{cluster.home}/nowhere"
    cluster.env |= {"CELERY_BROKER_WRITE_URL": elsewhere, "CELERY_CONFIG_MODULE": "no_such_module"}
    assert "1 new" in cluster.run("ingest", f"{url}/+/{repo.commit()}").stdout


def test_a_terminal_gets_a_progress_bar(pipeline, host, repo, url):
    repo.commits(7)
    drawn = threading.Event()

    def hold_the_page(request):
        if "name-status" in request.query:
            drawn.wait(PATIENCE)

    host.before = hold_the_page
    screen, terminal = pty.openpty()
    env = pipeline.env | {"TERM": "xterm", "COLUMNS": "100"}
    command = subprocess.Popen(
        [*COMMAND, "ingest", url], env=env, stdout=subprocess.PIPE, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
            if b"of 7 commits" in shown:
                drawn.set()
    assert "━" in shown.decode() and b"of 7 commits" in shown
    assert b"\x1b" not in command.communicate()[0]

"""Real commands with a secret in every place that takes one, and a search of all they leave."""

import base64
import subprocess

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import Gitiles, faults
from worker.runtime.embedded import programs

SECRET = "hunter2hunter2"
BASIC = base64.b64encode(f"ada:{SECRET}".encode()).decode()


def assert_clean(*texts: str) -> None:
    for text in texts:
        assert SECRET not in text and BASIC not in text, text


def dump(cluster) -> str:
    command = [programs() / "pg_dump", "--data-only", cluster.database_url]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_private_hosts_are_crawled_and_no_secret_is_left_anywhere(cluster, history):
    (cluster.home / ".netrc").write_text(f"machine 127.0.0.1 login ada password {SECRET}\n")
    (cluster.home / ".gitcookies").write_text(f"127.0.0.1\tFALSE\t/\tTRUE\t0\to\t{SECRET}\n")
    cluster.redis.client.config_set("requirepass", SECRET)
    with (
        Gitiles(credentials=("Authorization", f"Basic {BASIC}")) as by_netrc,
        Gitiles(credentials=("Cookie", f"o={SECRET}"), context_path="/plugins/gitiles") as gerrit,
        Gitiles(credentials=("Authorization", f"Bearer {SECRET}")) as by_token,
        Gitiles(credentials=("Authorization", "Bearer another")) as refusing,
        Gitiles() as echoing,
    ):
        echoing.inject(faults.Status(500, body=f"{SECRET} {BASIC}"), times=None)
        cluster.set(
            LOG_LEVEL="debug",
            HOST_TOKENS=f"{by_token.origin}={SECRET}",
            REDIS_URL=f"{cluster.redis.url}?password={SECRET}",
            DATABASE_URL=f"{cluster.database_url}&password={SECRET}",
        )
        urls = [h.add("p", history) for h in (by_netrc, gerrit, by_token, refusing, echoing)]
        worker, scheduler = cluster.start_pipeline()
        cluster.enqueue(*urls)
        cluster.wait_until_idle()
        shown = [cluster.run("failures", status=None), cluster.run("verify", urls[0])]
    assert cluster.value("SELECT count(*) FROM git.repository_commits") == 3 * 5
    assert "did not accept the credentials" in cluster.failures()[0]
    assert_clean(dump(cluster), str(cluster.redis.client.keys()))
    cluster.redis.kill()
    eventually(lambda: "Cannot connect" in worker.log())
    assert_clean(worker.log(), scheduler.log(), *(run.stdout + run.stderr for run in shown))


def test_credentials_in_a_target_are_refused_unsent_and_unshown(cluster, host, url):
    pasted = url.replace("://", f"://ada:{SECRET}@")
    runs = [
        cluster.run("enqueue", "--from-file", "-", input=f"{pasted}\n{pasted}/+/x\n", status=None),
        cluster.run("ingest", "--repo", pasted, "1" * 40, status=2),
        cluster.run("watch", "add", pasted, status=2),
    ]
    assert all("credentials do not belong in a URL" in run.stderr for run in runs)
    assert_clean(dump(cluster), *(run.stdout + run.stderr for run in runs))
    assert host.requests == []


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("DATABASE_URL", "postgresql://ada:{secret}@/git?host={home}"),
        ("DATABASE_URL", "postgresql://ada:{secret}%zz@/git?host={home}"),
        ("REDIS_URL", "unix://ada:{secret}@{home}/redis.sock"),
    ],
)
def test_a_server_that_cannot_be_used_is_one_line_without_its_password(cluster, name, template):
    cluster.set(**{name: template.format(secret=SECRET, home=cluster.home)})
    result = cluster.run("worker", status=None)
    (line,) = result.stderr.splitlines()
    assert result.returncode and name in line
    assert_clean(line)

"""`verify` finds each kind of gap, and the commands that it prints mend them."""

import shlex

from tests.support import oracle
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import Status

LOSE = """
WITH gone AS (DELETE FROM ingest.commits WHERE sha = %s RETURNING id),
     files AS (DELETE FROM ingest.file_changes WHERE commit_id IN (TABLE gone)),
     parents AS (DELETE FROM ingest.merge_parents WHERE commit_id IN (TABLE gone))
DELETE FROM ingest.repository_commits WHERE commit_id IN (TABLE gone)
"""


def test_gaps_are_reported_with_commands_that_mend_them(pipeline, host, repo):
    shas, url = repo.commits(6), host.add("repo", GitRepository(repo))
    assert f"gitiles-ingest ingest {url}" in pipeline.run("verify", url, status=1).stderr
    pipeline.ingest(url)
    pipeline.rows(LOSE, shas[2])
    pushed = repo.commit()
    report = pipeline.run("verify", url, status=1).stdout
    findings, commands = report.split("To mend, run:\n")
    assert f"refs/heads/main: {shas[5]} stored, {pushed} on the host" in findings
    assert f"Missing parents: 1\n  {shas[2]}" in findings
    assert "Missing commits: 2" in findings
    for command in commands.splitlines():
        pipeline.run(*shlex.split(command)[1:])
    assert "no gap" in pipeline.run("verify", url).stdout
    oracle.assert_mirrors(pipeline, url, repo)


def test_a_long_pause_or_the_loss_of_redis_is_one_line_with_a_next_step(cluster, host, repo):
    repo.commit()
    url = host.add("repo", GitRepository(repo))
    cluster.run("ingest", url)

    host.inject(Status(429, {"Retry-After": "3600"}))
    (line,) = cluster.run("verify", url, status=1).stderr.splitlines()
    assert "429" in line and "Verify again" in line

    cluster.redis.client.flushall()
    host.before = lambda request: cluster.redis.kill()
    (line,) = cluster.run("verify", url, status=1).stderr.splitlines()
    assert "Redis" in line and "Check that it runs" in line

"""Says in plain words why work is not moving, and what to do."""

from collections.abc import Iterator

from worker.query.health.backlog import Backlog
from worker.query.health.hosts import Host
from worker.settings import PREFIX
from worker.text import count, span

_NOTABLE_WAIT_SECONDS = 5
_OLD_SNAPSHOT_SECONDS = 3600  # as in deploy/alerts.yml


def find(backlog: Backlog, hosts: list[Host] | None) -> list[str]:
    return list(_problems(backlog, hosts))


def _problems(backlog: Backlog, hosts: list[Host] | None) -> Iterator[str]:
    if hosts is None:
        yield (
            "Redis does not answer, so no worker is woken; the work stays queued. "
            f"Check that it runs, and {PREFIX}REDIS_URL."
        )
    for stage in backlog.stages:
        # A job that is "running" with no live worker was left by one that died.
        if (jobs := stage.pending + stage.jobs["running"]) and not stage.workers:
            yield (
                f"No worker serves the {stage.name} queue, which has {count(jobs, 'job')} waiting. "
                + _remedy(backlog, f"worker --queues {stage.name}")
            )
    if not backlog.processes["scheduler"]:
        remedy = _remedy(backlog, "scheduler")
        # A running `ingest` hands out work as a scheduler does, but starts no watch.
        if (backlog.pending or backlog.running) and not backlog.processes["dispatcher"]:
            yield f"No scheduler runs, so waiting work is not handed out. {remedy}"
        elif backlog.watches:
            yield f"No scheduler runs, so watches are not crawled. {remedy}"
    yield from map(str, backlog.troubles)
    for host in hosts or ():
        if host.throttled and host.wait_seconds > _NOTABLE_WAIT_SECONDS:
            yield (
                f"{host.name} has throttled requests, and is left alone for another "
                f"{span(host.wait_seconds)}. If that recurs, lower its rate in {PREFIX}HOST_RATES."
            )
    if (oldest := backlog.oldest_snapshot).seconds > _OLD_SNAPSHOT_SECONDS:
        yield (
            f"A snapshot that is {span(oldest.seconds)} old is held by {oldest.holder}, so "
            "Postgres cannot remove dead rows, and the tables grow. End it, or run long queries "
            "on a replica without hot_standby_feedback."
        )


def _remedy(backlog: Backlog, part: str) -> str:
    """With nothing running, one part alone would only move the work to the next missing one."""
    running = backlog.processes["scheduler"] or any(stage.workers for stage in backlog.stages)
    return f"Run: gitiles-ingest {part if running else 'up'}"

"""Prometheus metrics. All are read from Postgres and Redis, so any process gives the same ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from worker.db.connection import Transaction
from worker.ledger.job import OPEN_STATES
from worker.query.health import backlog, repositories
from worker.query.health.backlog import ROLES, Backlog, Host
from worker.query.health.repositories import Freshness

_PREFIX = "gitiles_ingest_"
_NAMING_LABELS = ("repository", "index", "host")
_Samples = Mapping[tuple[str, ...], float]


@dataclass
class _Gathered(Collector):
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def of_ledger(tx: Transaction) -> list[Metric]:
    freshness = repositories.read(tx, tx.value("SELECT now()"))
    return [*_of_backlog(backlog.read(tx)), *_of_freshness(freshness)]


def render(ledger: list[Metric], hosts: list[Host] | None, *, named: bool) -> bytes:
    """What a server that is down would have told is left out, never given as zero."""
    answered: _Samples = {("postgres",): bool(ledger), ("redis",): hosts is not None}
    up = _gauge("service_up", "Whether the server answers.", ["service"], answered)
    found = [up, *ledger, *_of_hosts(hosts or [])]
    return generate_latest(_Gathered(found if named else list(map(_without_names, found))))


def _without_names(metric: Metric) -> Metric:
    """Counts are summed and of times the longest is kept, so that the alerts still fire."""
    groups = defaultdict(list)
    for sample in metric.samples:
        labels = tuple(label for label in sample.labels.items() if label[0] not in _NAMING_LABELS)
        groups[sample.name, labels].append(sample.value)
    total = Metric(metric.name, metric.documentation, metric.type)
    for (name, labels), values in groups.items():
        total.add_sample(name, dict(labels), (max if name.endswith("_seconds") else sum)(values))
    return total


def _of_backlog(work: Backlog) -> Iterator[Metric]:
    cells = [(stage, state) for stage in work.stages for state in OPEN_STATES]
    yield _gauge(
        "jobs",
        "Jobs that have not ended.",
        ["stage", "state"],
        {(stage.name, state): stage.jobs[state] for stage, state in cells},
    )
    yield _gauge(
        "oldest_job_age_seconds",
        "Time since the present step of the oldest job came due; 0 with no job.",
        ["stage", "state"],
        {(stage.name, state): stage.oldest_seconds.get(state, 0) for stage, state in cells},
    )
    yield _gauge(
        "failures",
        "Failed jobs that are not yet mended or retried.",
        ["stage"],
        {(stage.name,): stage.jobs["failed"] for stage in work.stages},
    )
    yield _gauge(
        "processes",
        "Live processes that serve a role.",
        ["role"],
        {(role,): work.processes[role] for role in ROLES},
    )
    yield _counter("commits_stored", "Distinct commits stored.", [], {(): work.commits})
    yield _gauge(
        "oldest_snapshot_age_seconds",
        "Time for which a session, replica or slot has kept Postgres from removing dead rows.",
        [],
        {(): work.oldest_snapshot.seconds},
    )


def _of_freshness(freshness: Freshness) -> Iterator[Metric]:
    each = freshness.repositories
    yield _gauge(
        "repository_commits",
        "Commits that a repository holds.",
        ["repository"],
        {(r.url,): r.commits for r in each},
    )
    yield _gauge(
        "repository_crawl_age_seconds",
        "Time since the last good crawl or, before the first, since the watch was added.",
        ["repository"],
        {(r.url,): r.age_seconds for r in each if r.age_seconds is not None},
    )
    yield _gauge(
        "repository_overdue_seconds",
        "Time since a watched repository's schedule called for a crawl that has not succeeded.",
        ["repository"],
        {(r.url,): r.overdue_seconds for r in each if r.overdue_seconds is not None},
    )
    yield _gauge(
        "index_overdue_seconds",
        "Time since a watched index's schedule called for a reading that has not succeeded.",
        ["index"],
        {(url,): seconds for url, seconds in freshness.overdue_indexes.items()},
    )


def _of_hosts(hosts: list[Host]) -> Iterator[Metric]:
    yield _counter(
        "requests",
        'Requests to hosts, by HTTP status or "error" for no answer.',
        ["host", "status"],
        {(h.name, status): number for h in hosts for status, number in h.requests.items()},
    )
    yield _counter(
        "throttled_requests",
        "Requests that a host answered with 429 or 503.",
        ["host"],
        {(host.name,): host.throttled for host in hosts},
    )
    yield _gauge(
        "host_wait_seconds",
        "Time until a host may be asked again, after throttling or by its rate limit.",
        ["host"],
        {(host.name,): host.wait_seconds for host in hosts},
    )


def _gauge(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(GaugeMetricFamily(_PREFIX + name, meaning, labels=labels), samples)


def _counter(name: str, meaning: str, labels: list[str], samples: _Samples) -> Metric:
    return _filled(CounterMetricFamily(_PREFIX + name, meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: _Samples) -> Metric:
    for labels, value in samples.items():
        family.add_metric(labels, value)
    return family

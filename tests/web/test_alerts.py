"""The alert rules, run by Prometheus's own engine on a sample a minute."""

import re
from pathlib import Path

import pytest
import yaml

from tests.web.programs import promtool

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy" / "alerts.yml"
OLD_FETCH = {'oldest_job_age_seconds{stage="fetch",state="queued"}': "0+60x60"}
REQUESTS = 'requests_total{host="h",status="200"}'

# The series of an hour, and the alert that fires at its end.
CASES = {
    "redis is down": ({'service_up{service="redis"}': "1x50 0x10"}, "ServiceDown"),
    "redis restarted": ({'service_up{service="redis"}': "1x59 0"}, None),
    "no scheduler": ({'processes{role="scheduler"}': "1x50 0x10"}, "NoScheduler"),
    "no running ingest": ({'processes{role="dispatcher"}': "0x60"}, None),
    "store stands still": (
        {'oldest_job_age_seconds{stage="store",state="queued"}': "0+60x60", REQUESTS: "0+9x60"},
        "StageStuck",
    ),
    "a crawl awaits its pages": (
        {'oldest_job_age_seconds{stage="store",state="waiting"}': "0+60x60"},
        None,
    ),
    "fetch has stopped": (OLD_FETCH | {REQUESTS: "0+240x30 7200x30"}, "StageStuck"),
    "fetch never began": (OLD_FETCH, "StageStuck"),
    "a long list moves": (OLD_FETCH | {REQUESTS: "0+240x60"}, None),
    "crawls stopped": (
        {'repository_overdue_seconds{repository="r"}': "0+60x60"},
        "RepositoryStale",
    ),
    "a crawl is late": ({'repository_overdue_seconds{repository="r"}': "0x40 0+60x20"}, None),
    "an index is unread": ({'index_overdue_seconds{index="i"}': "0+60x60"}, "IndexStale"),
    "failures mount": ({'failures{stage="fetch"}': "90x40 0+1x20"}, "FailuresRising"),
    "failures are old": ({'failures{stage="fetch"}': "90x60"}, None),
    "throttling goes on": ({'throttled_requests_total{host="h"}': "0+1x60"}, "HostThrottling"),
    "throttled once": ({'throttled_requests_total{host="h"}': "0x50 3x10"}, None),
    "a snapshot is forgotten": ({"oldest_snapshot_age_seconds{}": "1800+60x60"}, "OldSnapshot"),
    "a backup runs": ({"oldest_snapshot_age_seconds{}": "0x20 0+60x40"}, None),
}


def test_promtool_accepts_the_rules():
    promtool("check", "rules", "--lint=all", "--lint-fatal", RULES)


@pytest.mark.parametrize("case", CASES)
def test_an_alert_fires_on_its_trouble_and_on_nothing_else(tmp_path, case):
    series, alert = CASES[case]
    firing = [{"labels": f'{{alertname="GitilesIngest{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    test = {
        "interval": "1m",
        "input_series": [
            {
                "series": f"gitiles_ingest_{name}".replace("{", f'{{job="j",instance="{n}",'),
                "values": values,
            }
            for name, values in series.items()
            for n in (1, 2)
        ],
        "promql_expr_test": [{"expr": query, "eval_time": "60m", "exp_samples": firing}],
    }
    path = tmp_path / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", path)


def test_the_rules_read_only_metrics_that_the_server_has(server):
    declared = re.findall(r"# TYPE (\w+)", server.get("/metrics").text)
    assert set(re.findall(r"gitiles_ingest_\w+", RULES.read_text())) < set(declared)


def test_the_docs_cover_every_alert_and_metric(server):
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    metrics = re.findall(r"# TYPE gitiles_ingest_(\w+)", server.get("/metrics").text)
    assert [alert for alert in alerts if alert not in manual] == []
    assert [metric for metric in metrics if f"`{metric}`" not in manual] == []

"""The JSON API's frame: refusals, the time limit, and the OpenAPI document."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.web.client import ref_updated, watch

_BLOCKED_READS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE '% read' AND wait_event_type = 'Lock'
"""


@pytest.mark.parametrize(
    ("question", "status", "cause"),
    [
        ("jobs/987654", 404, "No job has the ID 987654"),
        ("jobs/seven", 400, "`id` is not valid. Expected `int`"),
        (f"jobs/{2**63}", 400, "`id` is not valid"),
        ("feed?after=-1", 400, "`after` is not valid. Expected `int` >= 0"),
        ("feed?after=987654321", 400, "987654321 is no cursor of this database"),
        ("feed?limit=1001", 400, "<= 1000"),
        ("feed?wait=nan", 400, "`wait` is not valid"),
        ("feed?after=1&after=2", 400, "given twice"),
        ("feed?repository=app", 400, "takes: after, repo,"),
        ("feed?repo=https://git.example/absent", 404, "https://git.example/absent is not stored"),
        ("feed?repo=ftp://git.example/app", 400, "not an HTTP URL"),
        ("feed?repo=a%00b", 400, "NUL"),
        ("search?q=", 400, "`q` is missing"),
        ("search?q=...", 400, "no word in it"),
        ("search?q=" + "long+" * 300, 400, "longer than 1,000"),
        ("search?q=view&after=abc", 404, "'abc' is not stored"),
        ("commits/0123abcd", 404, "0123abcd names no stored commit"),
        ("commits/v1.0?repo=team/ap", 404, "team/ap"),
        ("log?repo=team/app&old=v1.0", 400, "`new` is missing"),
        ("log?repo=team/app&old=v1.0&new=v9", 404, "v9 names no stored commit"),
        ("log?repo=team/app&old=v1.0&new=v2.0&deps=perhaps", 400, "`deps` is not valid"),
        ("log?repo=team/app&old=v1.0&new=v2.0&after=7", 400, "`after` is not valid"),
        ("contains?repo=team/app&revision=" + "v" * 513, 400, "length <= 512"),
        ("nothing", 404, "/api/v1/openapi.json"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_question_is_refused_with_its_cause(site, question, status, cause):
    answer = site.server.get(f"/api/v1/{question}")
    assert (answer.status, cause in answer.json["error"]) == (status, True), answer.text


def test_a_push_between_two_pages_of_a_log_shifts_nothing(site, repo):
    root, *shas = repo.commits(4)
    site.cluster.ingest(url := site.host.add("moving", GitRepository(repo)))
    question = {"repo": url, "old": root, "new": "main", "limit": 2}
    first = site.server.api("log", **question).json
    repo.commit()
    site.cluster.ingest(url)
    second = site.server.api("log", **question, after=first["next"]).json
    assert [entry["sha"] for entry in first["items"] + second["items"]] == shas[::-1]
    assert second["next"] is None


def test_slow_questions_delay_no_event_and_end_at_the_time_limit(server):
    watch(server.cluster, "https://git.example/app")
    with server.cluster.connect(autocommit=False) as blocker, ThreadPoolExecutor(50) as pool:
        blocker.execute("LOCK ingest.feed")
        slow = [pool.submit(server.api, "feed") for _ in range(50)]
        eventually(lambda: server.cluster.value(_BLOCKED_READS) == 4)
        assert server.event(ref_updated("app")).status == 202
        assert server.cluster.value(_BLOCKED_READS) <= 4
        causes = {each.result().status: each.result().json["error"] for each in slow}
    assert "time limit" in causes.pop(504)
    assert "busy" in causes.pop(503)
    assert (causes, server.api("feed").status) == ({}, 200)


def test_the_document_describes_every_route_of_the_api(site):
    answer = site.server.api("openapi.json")
    document = answer.json
    routes = ["commits/{id}", "log", "contains", "jobs/{id}", "repositories", "search", "feed"]
    routes += ["carried", "suspects", "bisect", "affected"]
    assert set(document["paths"]) == {"/enqueue", *(f"/api/v1/{route}" for route in routes)}
    references = set(re.findall(r'"#/components/schemas/([^"]+)"', answer.text))
    assert references == set(document["components"]["schemas"])
    parameters = {p["name"]: p for p in document["paths"]["/api/v1/search"]["get"]["parameters"]}
    assert [name for name, each in parameters.items() if each["required"]] == ["q"]
    assert parameters["limit"]["schema"]["maximum"] == 1000

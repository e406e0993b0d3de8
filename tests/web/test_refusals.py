"""The routes are closed by default, and a refusal queues nothing."""

import json
from urllib.parse import quote

import pytest

from tests.web.client import BEARER, TOKEN, Server, queued, ref_updated, watch

WATCHED = "https://git.example/app"
SHA = "a" * 40
GOOD = {"/events/gerrit": ref_updated("app"), "/enqueue": {"targets": [f"{WATCHED}/+/{SHA}"]}}
LIMIT = 4 * 1024 * 1024

each_route = pytest.mark.parametrize("route", GOOD)


@pytest.fixture
def server(server):
    watch(server.cluster, WATCHED)
    return server


def assert_refused(server, answer, status, cause):
    assert answer.status == status
    assert cause in answer.json["error"]
    assert queued(server.cluster) == []


@each_route
@pytest.mark.parametrize(
    ("query", "headers"),
    [("", BEARER), (f"?token={quote(TOKEN, safe='')}", {}), (f"?token={TOKEN}", {})],
    ids=["header", "query", "query pasted unencoded"],
)
def test_the_token_opens_a_route(server, route, query, headers):
    assert server.post(route + query, GOOD[route], headers).status == 202
    assert len(queued(server.cluster)) == 1


@each_route
@pytest.mark.parametrize("query", ["", "?token="])
def test_no_token_is_refused(server, route, query):
    assert_refused(server, server.post(route + query, GOOD[route], {}), 401, "token is missing")


@each_route
@pytest.mark.parametrize("wrong", ["guess", TOKEN[:-1], TOKEN + "x", TOKEN.upper(), "é"])
def test_a_wrong_token_is_refused(server, route, wrong):
    in_header = server.post(route, GOOD[route], {"Authorization": f"Bearer {wrong}"})
    in_query = server.post(f"{route}?token={quote(wrong)}", GOOD[route], {})
    assert_refused(server, in_header, 401, "token is wrong")
    assert_refused(server, in_query, 401, "token is wrong")


def test_a_server_with_no_token_refuses_every_post(cluster):
    watch(cluster, WATCHED)
    server = Server(cluster, token="")
    for route, body in GOOD.items():
        for headers in ({}, {"Authorization": "Bearer "}, BEARER):
            answer = server.post(route, body, headers)
            assert_refused(server, answer, 403, "GITILES_INGEST_API_TOKEN")


def test_no_token_reaches_the_log(server):
    for path in ("/enqueue?token=", "/events/gerrit?token=", "/enqueue/?token=", "/enqueue&token="):
        for token in (TOKEN, "s3cret-but-wrong"):
            server.post(path + token, GOOD["/enqueue"], {})
    log = server.process.log()
    assert '"accepted"' in log
    assert '"refused"' in log
    assert "s3cret" not in log


@pytest.mark.parametrize(
    "origin",
    [
        "https://other.example",
        "https://git.example:8443",
        "http://git.example",
        "https://git.example.other.example",
        "https://sub.allowed.example",
        "https://allowed.example:8443",
    ],
)
def test_a_host_that_is_neither_watched_nor_allowed_is_refused(server, origin):
    for body in (
        {"targets": [f"{WATCHED}/+/{SHA}", f"{origin}/app/+/{SHA}"]},
        {"targets": [f"{origin}/app"]},
        {"targets": [SHA], "repo": f"{origin}/app"},
    ):
        answer = server.post("/enqueue", body)
        assert_refused(server, answer, 403, f"{origin} is neither watched nor allowed")


@pytest.mark.parametrize("event", [ref_updated("app"), {"type": "dropped-output"}])
def test_an_event_cannot_name_an_unwatched_host(server, event):
    assert_refused(server, server.event(event, "?host=other.example"), 403, "not watched")


def test_a_file_is_refused_in_the_same_words_whether_or_not_it_exists(server, tmp_path):
    document = tmp_path / "commit.json"

    def answers():
        names = (str(document), str(tmp_path), document.as_uri())
        return [server.post("/enqueue", {"targets": [name], "repo": WATCHED}) for name in names]

    absent = answers()
    document.write_text(json.dumps({"commit": SHA, "tree": SHA, "parents": [], "message": ""}))
    for before, after in zip(absent, answers(), strict=True):
        assert_refused(server, after, 400, "Target 1")
        assert after.text == before.text


@each_route
@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
def test_a_body_past_the_limit_is_refused_and_one_at_it_is_taken(server, route, chunked):
    def post(size):
        body = json.dumps(GOOD[route]).encode().ljust(size)
        return server.post(route, iter([body]) if chunked else body)

    assert_refused(server, post(LIMIT + 1), 413, "larger than 4 MiB")
    assert post(LIMIT).status == 202


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/events/gerrit", b"", "truncated"),
        ("/events/gerrit", b"payload=%7B%7D", "malformed"),
        ("/events/gerrit", b'{"type": "\xff"}', "UTF-8"),
        ("/events/gerrit", b'{"x": ' + b"[" * 100_000, "nested too deeply"),
        ("/events/gerrit", [ref_updated("app")], "Expected `object`"),
        ("/events/gerrit", {}, "`type`"),
        ("/events/gerrit", {"type": "ref-updated"}, "`refUpdate`"),
        ("/events/gerrit", ref_updated(""), "project"),
        ("/enqueue", {"targets": []}, "empty"),
        ("/enqueue", {"targets": WATCHED}, "Expected `array`"),
        ("/enqueue", {"targets": [WATCHED], "patch": True}, "`patch`"),
        ("/enqueue", {"targets": [WATCHED], "since": "May"}, '"since", give a date'),
        ("/enqueue", {"targets": [WATCHED], "refs": ["a..b"]}, '"refs", give a ref'),
        ("/enqueue", {"targets": [WATCHED], "exclude": ["a"]}, '"all_repos"'),
        ("/enqueue", {"targets": [WATCHED, SHA]}, 'Add "repo"'),
        ("/enqueue", {"targets": [f"{WATCHED}\0"]}, "Target 1"),
        ("/enqueue", {"targets": ["https://git.example"]}, "Target 1"),
        ("/enqueue", {"targets": ["https://me:pw@git.example/app"]}, "credentials"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(server, route, body, cause):
    assert_refused(server, server.post(route, body), 400, cause)


def test_a_wrong_route_or_method_is_told_the_right_ones(server):
    assert_refused(server, server.post("/events", {}), 404, "POST /events/gerrit")
    assert_refused(server, server.get("/enqueue"), 405, "POST /enqueue")


def test_with_no_token_set_only_a_local_request_may_read(cluster):
    server = Server(cluster, token=None)
    assert server.url.startswith("http://127.0.0.1:")
    assert server.get("/").status == 200
    for headers in ({"Host": "site.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert server.get("/", headers).status == 403


def test_off_loopback_the_page_needs_the_token_but_metrics_and_health_do_not(cluster):
    server = Server(cluster, "serve", "--host", "0.0.0.0")
    assert server.get("/", {}).status == 401
    assert server.get("/?token=guess", {}).status == 401
    assert server.get(f"/?token={TOKEN}", {}).status == 200
    assert server.get("/metrics", {}).status == server.get("/healthz", {}).status == 200

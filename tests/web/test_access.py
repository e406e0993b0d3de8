"""Who may read the pages and the API, and who may queue work from a page."""

import json
from urllib.parse import urlencode

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.web.client import BEARER, READ_TOKEN, TOKEN, Server, queued, ref_updated, watch
from tests.web.programs import document
from worker.errors import UsageError
from worker.settings import PREFIX, Settings
from worker.web.auth import Access
from worker.web.routes import create_app

APP = "https://git.example/app"
READER = {"Authorization": f"Bearer {READ_TOKEN}"}
REMOTE = {"Host": "ingest.example"}
OWN_PAGE = REMOTE | {"Origin": "http://ingest.example"}
OPEN_TO_ALL = {"/metrics", "/healthz", "/static"}


@pytest.fixture(scope="module")
def routes():
    """From the application itself, so that a new route cannot be forgotten here."""
    settings = {f"{PREFIX}DATABASE_URL": "postgresql://", f"{PREFIX}REDIS_URL": "unix:///none"}
    settings = Settings.from_environment(settings)
    app = create_app(settings, Access(settings, on_loopback=False, run_token=None), bool)
    found = [
        ("POST" if "POST" in route.methods else "GET", route.path_format.format(id=1))
        for route in app.routes
        if route.path not in OPEN_TO_ALL
    ]
    assert {("GET", "/api/v1/feed"), ("GET", "/repository"), ("POST", "/queue")} < set(found)
    return found


def cookie(server, token):
    answer = server.get(f"/?{urlencode({'token': token})}", REMOTE)
    assert "httponly" in answer.headers["Set-Cookie"].lower()
    assert token not in answer.headers["Set-Cookie"]
    return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def press(server, headers, target=APP, back="repository?repo=app"):
    form = {"name": "repository", "fields": json.dumps({"repository": target}), "back": back}
    return server.post("/queue", urlencode(form), headers)


def test_off_loopback_a_server_with_no_token_refuses_every_route(cluster, routes):
    server = Server(cluster, "serve", "--host", "0.0.0.0", token=None)
    for method, path in routes:
        for headers in ({}, BEARER, {"Accept": "text/html", "Cookie": "gitiles_ingest="}):
            answer = server.request(method, path, headers=headers)
            assert (answer.status, "has no token" in answer.text) == (403, True), path


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer guess"}, {"Cookie": f"gitiles_ingest={READ_TOKEN}"}]
)
def test_under_another_name_every_route_wants_a_right_token(server, routes, headers):
    for method, path in routes:
        assert server.request(method, path, headers=REMOTE | headers).status == 401, path


def test_with_a_token_set_a_request_that_looks_local_needs_it_too(server):
    """A bare `proxy_pass` in nginx sends just this: a loopback Host, and no header of its own."""
    for path in ("/", "/ask?q=a", "/api/v1/repositories", "/api/v1/openapi.json"):
        assert server.get(path, {}).status == 401, path


def test_the_read_token_alone_closes_loopback(cluster):
    cluster.set(READ_TOKEN=READ_TOKEN)
    server = Server(cluster, token=None)
    assert (server.get("/", {}).status, server.get("/", READER).status) == (401, 200)


def test_without_a_token_the_metrics_are_totals(server):
    for number, name in enumerate(("app", "lib"), 1):
        watch(server.cluster, url := f"https://git.example/{name}")
        server.cluster.enqueue(url)
        age = "UPDATE ingest.watches SET created_at = now() - %s * interval '1 day' WHERE url = %s"
        server.cluster.rows(age, number, url)
    watch(server.cluster, "https://git.example/all", all_repos=True)
    for headers in ({}, {"Authorization": "Bearer guess"}):
        assert "git.example" not in server.get("/metrics", headers).text
    totals, named = server.metrics({}), server.metrics(READER)
    assert totals["jobs", "fetch", "queued"] == 2
    assert totals["repository_crawl_age_seconds",] // 86400 == 2
    assert named["repository_crawl_age_seconds", APP] // 86400 == 1
    assert server.get("/healthz", {}).status == 200


def test_plain_up_prints_a_link_whose_holder_may_fetch_from_any_host(cluster, host, repo):
    sha, url = repo.commit(), host.add("app", GitRepository(repo))
    server = Server(cluster, "up", token=None)
    link, token = server.process.output().split()[-1].split("?token=")
    assert link == server.url and token not in server.process.log()
    own = {"Origin": server.url.rstrip("/")}
    assert server.get("/", {}).status == 200
    assert server.get("/", REMOTE).status == 403
    assert "link that `up` printed" in press(server, own, url).text
    assert press(server, own | cookie(server, token), url).status == 303
    assert eventually(lambda: cluster.value("SELECT sha FROM git.commits")) == sha


def test_either_token_and_its_cookie_open_all_that_reads(server, routes):
    for headers in (BEARER, READER, cookie(server, TOKEN), cookie(server, READ_TOKEN)):
        for path in (path for method, path in routes if method == "GET"):
            assert server.get(path, REMOTE | headers).status in (200, 303, 400, 404), path
    assert "s3cret" not in server.process.log()


def test_the_read_token_cannot_queue_anything(server):
    watch(server.cluster, APP)
    for headers in (READER, cookie(server, READ_TOKEN)):
        for answer in (
            server.post("/enqueue", {"targets": [APP]}, headers),
            server.post("/events/gerrit", ref_updated("app"), headers),
            press(server, headers | OWN_PAGE),
        ):
            assert (answer.status, "read token cannot" in answer.text) == (403, True)
    assert queued(server.cluster) == []


def test_only_a_viewer_with_the_api_token_is_shown_the_button(server):
    def forms(headers):
        page = document(server.get(f"/repository?repo={APP}", headers).text)
        return [form.get("action") for form in page.iter("form") if form.get("method") == "post"]

    assert forms(BEARER) == []  # its host is not allowed yet, so a press would be refused
    watch(server.cluster, APP)
    assert forms(READER) == []
    assert forms(BEARER) == forms(cookie(server, TOKEN)) == ["./queue"]


@pytest.mark.parametrize(
    "source",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://other.example"},
        {"Origin": "http://ingest.example:81"},
        {"Origin": "http://ingest.example", "Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_form_from_elsewhere_queues_nothing(server, source):
    watch(server.cluster, APP)
    headers = cookie(server, TOKEN) | REMOTE | source
    assert press(server, headers).status == 403
    assert server.post("/enqueue", {"targets": [APP]}, headers).status == 401
    assert queued(server.cluster) == []


def test_the_pages_own_form_queues_under_the_rules_of_enqueue(server):
    headers = cookie(server, TOKEN) | OWN_PAGE
    assert "neither watched nor allowed" in press(server, headers).text
    watch(server.cluster, APP)
    assert press(server, headers, target="/etc/hostname").status == 404  # only a name
    assert press(server, headers, back="//other.example/log?a").status == 400
    assert press(server, {"Origin": server.url.rstrip("/")}).status == 401
    assert queued(server.cluster) == []
    answer = press(server, headers)
    job = server.cluster.value("SELECT id FROM ingest.jobs")
    assert (answer.status, answer.headers["Location"]) == (303, f"./repository?repo=app&job={job}")
    assert queued(server.cluster) == [("question", f"`repository` in {APP}")]


def test_the_two_tokens_must_differ():
    with pytest.raises(UsageError, match="could queue work"):
        Settings.from_environment({f"{PREFIX}API_TOKEN": "same", f"{PREFIX}READ_TOKEN": "same"})

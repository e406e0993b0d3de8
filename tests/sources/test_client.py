import gzip
import socket
from email.utils import formatdate
from importlib.metadata import version

import pytest

from tests.support.gitiles import Gitiles, faults
from worker import errors, formats, limits
from worker.sources.gitiles.api import GitilesRemote


def head_of(client, url) -> str:
    return formats.commit(GitilesRemote(client, url).commit("HEAD").read()).sha


def name_of(host) -> str:
    return host.origin.partition("://")[2]


def pause_of(host, redis_server) -> float:
    return redis_server.client.pttl(f"gitiles-ingest:pause:{name_of(host)}") / 1000


def test_requests_name_the_product_and_ask_for_plain_gzip(connect, host, url, history):
    body = GitilesRemote(connect(), url).commit("HEAD")
    (request,) = host.requests
    assert request.headers["User-Agent"] == f"gitiles-ingest/{version('gitiles-ingest')}"
    assert request.headers["Accept-Encoding"] == "gzip"
    assert body.gzipped
    assert formats.commit(body.read()).sha == history.commits()[0]


def test_one_connection_serves_answers_errors_and_redirects(connect, host, url, history):
    remote = GitilesRemote(connect(), url)
    remote.commit("HEAD")
    with pytest.raises(errors.NotFoundError):
        remote.commit("no-such-branch")
    assert formats.commit(remote.commit("HEAD~1").read()).sha == history.commits()[1]
    assert [request.status for request in host.requests] == [200, 404, 302, 200]
    assert len({request.connection for request in host.requests}) == 1


def test_a_hosts_own_cookies_are_not_sent_back(connect, host, url):
    client = connect()
    host.inject(faults.Status(302, {"Location": "?format=JSON", "Set-Cookie": "visit=1"}))
    head_of(client, url)
    assert [request.headers.get("Cookie") for request in host.requests] == [None, None]


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (faults.Status(400), errors.PermanentError, "answered 400 Bad Request"),
        (faults.Status(404), errors.NotFoundError, "no such revision or repository"),
        (faults.Status(409), errors.PassingError, "answered 409"),
        (faults.Status(500), errors.HostError, "answered 500"),
        (faults.Status(502), errors.GatewayError, "answered 502"),
        (faults.Status(302), errors.PermanentError, "answered 302"),
        (faults.Status(200, {"Content-Encoding": "br"}), errors.GarbledError, "other than gzip"),
        (faults.Status(401, {"Content-Length": "x"}), errors.GarbledError, "malformed"),
        (faults.Body(b"this is not gzip", gzipped=True), errors.GarbledError, "says it is gzip"),
        (faults.Body(gzip.compress(b"{}")[:-4], gzipped=True), errors.GarbledError, "cut off"),
        (faults.CutOff(), errors.GarbledError, "cut off"),
        (faults.Reset(), errors.UnreachableError, "Cannot reach 127.0.0.1"),
        (faults.Redirect("file:///nothing"), errors.PermanentError, "redirected to file://"),
    ],
)
def test_a_bad_answer_is_named_and_spoils_no_later_one(
    connect, host, url, history, fault, error, words
):
    client = connect()
    host.inject(fault)
    with pytest.raises(errors.IngestError, match=words) as caught:
        head_of(client, url)
    assert caught.type is error
    assert head_of(client, url) == history.commits()[0]


def test_a_refused_connection_names_the_host(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(errors.UnreachableError, match=f"Cannot reach {name}.*refused"):
            head_of(connect(), f"http://{name}/project")


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "5000"}, 5000, 5000),
        ({"Retry-After": "9" * 30}, 86_400, 86_400),
        # A host whose clock is years behind ours, and one that writes the two older forms.
        ({"Date": formatdate(1e9, usegmt=True), "Retry-After": formatdate(1e9 + 900)}, 900, 900),
        (
            {"Date": "Sun Nov  6 08:00:00 1994", "Retry-After": "Sunday, 06-Nov-94 09:00:00 GMT"},
            3600,
            3600,
        ),
        # With nothing usable, the first backoff: one to two times RETRY_SECONDS.
        ({}, 200, 300),
        ({"Retry-After": "soon"}, 200, 300),
        ({"Retry-After": "-5"}, 200, 300),
        ({"Retry-After": "0"}, 200, 300),
        ({"Retry-After": formatdate(0, usegmt=True)}, 200, 300),
    ],
)
def test_throttling_pauses_the_host_for_every_client(
    connect, host, url, redis_server, status, headers, least, most
):
    host.inject(faults.Status(status, headers))
    with pytest.raises(errors.ThrottledError, match=f"answered {status}"):
        head_of(connect(RETRY_SECONDS=200), url)
    assert least - 60 < pause_of(host, redis_server) <= most
    with pytest.raises(errors.HostBusyError):
        head_of(connect(), url)
    assert len(host.requests) == 1


def test_a_redirect_to_a_paused_host_backs_the_job_off(connect, host, url):
    with Gitiles() as other:
        host.inject(faults.Redirect(other.url), times=None)
        other.inject(faults.Status(429, {"Retry-After": "5000"}))
        for _ in range(2):
            with pytest.raises(errors.ThrottledError, match=name_of(other)):
                head_of(connect(), url)
        assert len(other.requests) == 1


def test_redirects_are_followed_up_to_the_limit(connect, host, url, history):
    again = faults.Redirect("?format=JSON")
    host.inject(again, times=limits.REDIRECTS)
    assert head_of(connect(), url) == history.commits()[0]
    host.inject(again, times=limits.REDIRECTS + 1)
    with pytest.raises(errors.RedirectLoopError, match="redirected more than 5 times"):
        head_of(connect(), url)


@pytest.mark.parametrize(
    "fault", [faults.Trickle(interval=0.01), faults.Trickle(True, 0.01), faults.Stall(600)]
)
def test_the_time_limit_is_for_the_whole_request(connect, host, url, fault):
    host.inject(fault)
    with pytest.raises(errors.TooSlowError, match=r"in 0\.2 s.*REQUEST_SECONDS"):
        head_of(connect(REQUEST_SECONDS=0.2), url)


@pytest.mark.parametrize("compress", [False, True])
def test_a_body_may_reach_its_limit_but_not_pass_it(connect, host, url, compress):
    def fetch(data: bytes) -> bytes:
        host.inject(faults.Body(gzip.compress(data) if compress else data, compress))
        return connect().get(url, "/", limit=limits.MIB, wait=False).read()

    data = b"".join(b"%16d" % number**2 for number in range(limits.MIB // 16))
    assert fetch(data) == data
    with pytest.raises(errors.TooLargeError, match="limit of 1 MiB"):
        fetch(data + b" ")

"""Proxies and private certificate authorities, each on loopback."""

import base64
import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

import pytest

from tests.support.gitiles import Gitiles, faults
from worker import errors, formats
from worker.sources.gitiles.api import GitilesRemote
from worker.sources.network import check_network_settings

LOGIN = b"Basic " + base64.b64encode(b"ada:Proxy@Secret")


class Proxy(StreamRequestHandler):
    """HTTP forwarding and CONNECT, with a password; or SOCKS5, with none."""

    def handle(self):
        if self.rfile.peek(1).startswith(b"\x05"):
            return self.socks()
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.heard.append(head)
        method, target = head.decode().split()[:2]
        if LOGIN not in head:
            self.wfile.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        elif method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.relay(int(target.rpartition(":")[2]))
        else:
            self.relay(urlsplit(target).port, head + b"\r\n")
        return None

    def socks(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        request = self.rfile.read(10)
        self.server.heard.append(request)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        self.relay(int.from_bytes(request[-2:]))

    def relay(self, port, opening=b""):
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
            upstream.sendall(opening)
            other = {upstream: self.connection, self.connection: upstream}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def proxy():
    with ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        server.daemon_threads, server.heard = True, []
        server.name = f"127.0.0.1:{server.server_address[1]}"
        server.url = f"http://ada:Proxy%40Secret@{server.name}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    from worker.runtime.embedded import programs

    folder = tmp_path_factory.mktemp("certificates")
    for name, options in {
        "ca": "-addext keyUsage=keyCertSign",
        "host": "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        " -addext basicConstraints=CA:FALSE",
    }.items():
        command = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
            f" -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )
        openssl = [programs() / "openssl", *command.split()]
        subprocess.run(openssl, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure(certificates, history):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "host.pem", certificates / "host.key")
    with Gitiles(tls=context) as server:
        server.repository = server.add("project", history)
        yield server


@pytest.fixture
def trusted(home, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))


def head_of(client, url) -> str:
    return formats.commit(GitilesRemote(client, url).commit("HEAD").read()).sha


@pytest.mark.parametrize(
    "name", ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]
)
def test_a_private_ca_is_trusted(connect, secure, certificates, history, monkeypatch, name):
    monkeypatch.setenv(name, str(certificates / "ca.pem"))
    assert head_of(connect(), secure.repository) == history.commits()[0]


def test_an_unknown_ca_gets_no_request_and_the_message_names_the_variable(connect, secure):
    with pytest.raises(errors.UnreachableError, match="private CA, set SSL_CERT_FILE"):
        head_of(connect(), secure.repository)
    assert secure.requests == []


def test_credentials_do_not_follow_a_redirect_out_of_tls(connect, trusted, secure, host, url):
    secure.inject(faults.Redirect(f"{url}/+/HEAD?format=JSON"))
    head_of(connect(HOST_TOKENS=f"{secure.origin}=Secret"), secure.repository)
    assert secure.requests[0].headers["Authorization"] == "Bearer Secret"
    assert "Authorization" not in host.requests[0].headers


@pytest.mark.parametrize("name", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_a_tunnel_is_reused_and_keeps_each_password_to_its_owner(
    connect, trusted, secure, proxy, history, monkeypatch, name
):
    monkeypatch.setenv(name, proxy.url)
    client = connect(HOST_TOKENS=f"{secure.origin}=HostSecret")
    for _ in range(2):
        assert head_of(client, secure.repository) == history.commits()[0]
    (head,) = proxy.heard
    assert head.startswith(b"CONNECT ") and b"HostSecret" not in head
    assert "Proxy-Authorization" not in secure.requests[0].headers


@pytest.mark.parametrize(
    ("variables", "used"),
    [
        ({"http_proxy": "{0.url}"}, 1),
        ({"ALL_PROXY": "socks5://{0.name}"}, 1),
        ({"http_proxy": "{0.url}", "NO_PROXY": "localhost, 127.0.0.1"}, 0),
        ({"HTTPS_PROXY": "{0.url}"}, 0),
    ],
)
def test_the_usual_variables_choose_the_proxy(
    connect, url, proxy, history, monkeypatch, variables, used
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(proxy))
    assert head_of(connect(), url) == history.commits()[0]
    assert len(proxy.heard) == used


def test_a_refusing_proxy_is_blamed_without_its_password(connect, secure, url, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://ada:WrongSecret@{proxy.name}")
    for repository in (url, secure.repository):
        with pytest.raises(errors.IngestError, match=r"proxy refused.*407.*HTTPS_PROXY") as caught:
            head_of(connect(), repository)
        assert "Secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HTTPS_PROXY", "ftp://ada:Secret@127.0.0.1"),
        ("HTTPS_PROXY", "http://ada:Secret/1@127.0.0.1"),
        ("SSL_CERT_FILE", "missing.pem"),
        ("GIT_SSL_CAINFO", __file__),
    ],
)
def test_a_wrong_variable_is_named(home, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(errors.UsageError, match=name) as caught:
        check_network_settings()
    assert "Secret" not in str(caught.value)

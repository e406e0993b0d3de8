import base64
from contextlib import suppress

import httpx2
import pytest

from tests.support.gitiles import Gitiles, faults
from worker import errors, formats
from worker.settings import Settings
from worker.sources import credentials
from worker.sources.gitiles.api import GitilesRemote

COOKIE = "git-ada.example.org=1//0e-Secret_Value"
ROW = f"git.example.org\tFALSE\t/\tTRUE\t2147483647\to\t{COOKIE}\n"


def basic(pair: str) -> str:
    return "Basic " + base64.b64encode(pair.encode()).decode()


def found(url="https://git.example.org/a/project") -> dict[str, str]:
    """Only reads the files; it sends nothing."""
    return credentials.headers_for(httpx2.URL(url), Settings.from_environment({}))


def head_of(client, url) -> str:
    return formats.commit(GitilesRemote(client, url).commit("HEAD").read()).sha


def secrets_in(request) -> set[str]:
    return {"authorization", "cookie"} & request.headers.keys()


@pytest.fixture(params=["netrc", "gitcookies", "cookie file", "token", "token file"])
def admitted(request, connect, home, host):
    """A client that holds, in each of the ways, what `host` now asks for."""
    if request.param == "token file":
        host.credentials = ("Authorization", "Bearer Secret==")
        (home / "my token").write_text("Secret==\n")
        return connect(
            HOST_TOKEN_FILES=f"{host.origin}=~/my token", HOST_TOKENS=f"{host.origin}=older"
        )
    if request.param == "token":
        host.credentials = ("Authorization", "Bearer Secret==")
        return connect(HOST_TOKENS=f"other.example.org=wrong, {host.origin}=Secret==")
    if request.param == "netrc":
        host.credentials = ("Authorization", basic("ada:Secret"))
        (home / ".netrc").write_text("machine 127.0.0.1 login ada password Secret\n")
    else:
        host.credentials = ("Cookie", f"o={COOKIE}")
        name = "cookies" if request.param == "cookie file" else ".gitcookies"
        (home / name).write_text(ROW.replace("git.example.org", "127.0.0.1"))
    return connect(COOKIE_FILE=home / "cookies" if request.param == "cookie file" else "")


@pytest.mark.parametrize(
    ("context", "path"),
    [
        ("", "/a/project/+/HEAD"),
        ("/plugins/gitiles", "/a/plugins/gitiles/project/+/HEAD"),
        ("/r/plugins/gitiles", "/r/a/plugins/gitiles/project/+/HEAD"),
    ],
)
def test_credentials_go_with_the_a_prefix(admitted, host, history, context, path):
    host.context_path = context
    assert head_of(admitted, host.add("project", history)) == history.commits()[0]
    assert [request.path for request in host.requests] == [path]


def test_a_private_index_and_a_redirect_within_the_host_keep_them(admitted, host, url, history):
    assert list(formats.index(GitilesRemote(admitted, host.url).index().read())) == ["project"]
    parent = GitilesRemote(admitted, url).commit("HEAD~1")
    assert formats.commit(parent.read()).sha == history.commits()[1]


def test_without_credentials_there_is_no_prefix(connect, home, host, url):
    (home / ".netrc").write_text("machine other.example.org password a\ndefault password b\n")
    head_of(connect(HOST_TOKENS="127.0.0.1:1=c"), url)
    assert [(r.path, secrets_in(r)) for r in host.requests] == [("/project/+/HEAD", set())]


@pytest.mark.parametrize("headers", [{}, {"X-Gitiles-Error": "CANNOT_PARSE_GITILES_VIEW"}])
def test_a_host_that_has_no_a_prefix_is_asked_without_it_from_then_on(connect, host, url, headers):
    host.inject(faults.Status(404, headers), lambda r: r.path.startswith("/a/"), times=None)
    client = connect(HOST_TOKENS=f"{host.origin}=Secret")
    for _ in range(2):
        head_of(client, url)
    assert [request.status for request in host.requests] == [404, 200, 404, 200]
    assert all(map(secrets_in, host.requests))


@pytest.mark.parametrize("earlier", [0, 1])
def test_one_passing_404_with_no_reason_does_not_drop_the_prefix(connect, host, url, earlier):
    client = connect(HOST_TOKENS=f"{host.origin}=Secret")
    for _ in range(earlier):
        head_of(client, url)
    host.inject(faults.Status(404))
    with suppress(errors.NotFoundError):
        head_of(client, url)
    head_of(client, url)
    assert host.requests[-1].path.startswith("/a/")


def test_an_unknown_commit_on_a_private_host_costs_one_request(admitted, host, url):
    with pytest.raises(errors.NotFoundError, match="no such revision"):
        GitilesRemote(admitted, url).commit("1" * 40)
    assert len(host.requests) == 1


def test_credentials_do_not_follow_a_redirect_even_to_another_port(admitted, host, url, history):
    with Gitiles() as other:
        moved = other.add("moved", history).replace("://", "://ada:InTheRedirect@")
        host.inject(faults.Redirect(f"{moved}/+/HEAD~1?format=JSON"))
        assert head_of(admitted, url) == history.commits()[1]
        assert [secrets_in(request) for request in other.requests] == [set(), set()]
    assert secrets_in(host.requests[0])


@pytest.mark.parametrize("fault", [faults.Status(401), faults.Status(403), faults.Html()])
@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("tokens", "problem"), [("", "wants credentials"), ("{}=Secret", "did not accept")]
)
def test_a_refusal_says_which_host_wants_credentials_and_where_to_put_them(
    connect, host, url, fault, redirected, tokens, problem
):
    with Gitiles() as sign_in, pytest.raises(errors.IngestError) as caught:
        sign_in.inject(fault)
        host.inject(faults.Redirect(f"{sign_in.url}/login?state=Secret") if redirected else fault)
        head_of(connect(HOST_TOKENS=tokens.format(host.origin)), url)
    message = str(caught.value)
    assert f"{host.origin.removeprefix('http://')} {problem}" in message
    assert all(place in message for place in ("~/.gitcookies", "~/.netrc", "HOST_TOKENS"))
    assert (f"redirected to {sign_in.origin}." in message) == redirected
    assert "Secret" not in message
    assert caught.type is (errors.GarbledError if fault == faults.Html() else errors.DeniedError)


@pytest.mark.parametrize(
    "saved",
    [
        ROW.encode(),
        ROW.strip().encode(),
        ROW.replace("\n", "\r\n").encode("utf-8-sig"),
        ROW.replace("\n", " \r\n").encode("utf-16"),
        ROW.replace("\t", "    ").encode(),
        ROW.replace("\t", ",").encode(),
        f"# Netscape HTTP Cookie File\n\n#HttpOnly_{ROW}".encode(),
        ROW.replace("git.example.org\tFALSE", ".Example.org\tTRUE").encode(),
        ROW.replace("2147483647", "0").encode(),
        (ROW.replace(COOKIE, "older") + ROW).encode(),
        (ROW + ROW.replace(COOKIE, "wider").replace("git.", ".")).encode(),
        b"\xff\x80 not a cookie\n" + ROW.encode(),
    ],
)
def test_gitcookies_are_read_as_people_save_them(home, saved):
    (home / ".gitcookies").write_bytes(saved)
    assert found() == {"Cookie": f"o={COOKIE}"}


@pytest.mark.parametrize(
    ("saved", "url"),
    [
        (ROW, "http://git.example.org/"),
        (ROW, "https://sub.git.example.org/"),
        (ROW.replace("FALSE", "TRUE"), "https://notgit.example.org/"),
        (ROW.replace("FALSE", "TRUE"), "https://git.example.org.example.net/"),
        (ROW.replace("2147483647", "1000"), "https://git.example.org/"),
        (ROW.replace("\t/\t", "\t/other\t"), "https://git.example.org/a/project"),
        (f"#{ROW}# {ROW}", "https://git.example.org/"),
        (ROW.replace("Secret", "Sec\x00ret"), "https://git.example.org/"),
    ],
)
def test_a_cookie_stays_within_its_scope(home, saved, url):
    (home / ".gitcookies").write_text(saved)
    assert found(url) == {}


@pytest.mark.parametrize(
    ("saved", "pair"),
    [
        ("machine git.example.org login ada password pw", "ada:pw"),
        ("\ufeffmachine Git.Example.org\r\n\tlogin ada\r\n\tpassword pw\r\n", "ada:pw"),
        ("\n# at work\n#old one\nmachine git.example.org login ada password pw # new", "ada:pw"),
        ("machine git.example.org protocol https login ada password pw", "ada:pw"),
        (r"machine git.example.org login CORP\ada password #a/b+c=", r"CORP\ada:#a/b+c="),
        (r'machine git.example.org login ada password "p \"w\" é"', 'ada:p "w" é'),
        ("machine git.example.org login default password machine", "default:machine"),
        ("machine git.example.org login ada password pw\ndefault login b password c", "ada:pw"),
        ("machine git.example.org password 1\nmachine git.example.org password 2", ":1"),
        (
            "macdef m\nmachine git.example.org password 1\n\nmachine git.example.org password 2",
            ":2",
        ),
    ],
)
def test_netrc_is_read_as_people_write_it(home, saved, pair):
    (home / ".netrc").write_bytes(saved.encode())
    assert found() == {"Authorization": basic(pair)}


def test_the_file_that_netrc_names_is_read_afresh_each_time(home, monkeypatch):
    monkeypatch.setenv("NETRC", str(home / "mounted"))
    for password in ("old", "new"):
        (home / "mounted").write_text(f"machine git.example.org login ada password {password}")
        assert found() == {"Authorization": basic(f"ada:{password}")}


def test_unreadable_files_do_not_stand_in_the_way_of_a_public_host(connect, home, url, history):
    (home / ".netrc").mkdir()  # as Docker leaves it when the file to mount is missing
    (home / ".gitcookies").mkdir()
    assert head_of(connect(), url) == history.commits()[0]


@pytest.mark.parametrize(
    "saved",
    [
        b"ya29.a-b_c",
        "ya29.a-b_c\r\n".encode("utf-16"),
        "\nBearer ya29.a-b_c \n".encode("utf-8-sig"),
        b"Authorization: Bearer ya29.a-b_c",
        b'"ya29.a-b_c"\n',
        b'{"access_token": "ya29.a-b_c", "expires_in": 3599, "token_type": "Bearer"}',
        b'{\n "token": "ya29.a-b_c",\n "expiry": 1}\n',
    ],
)
def test_a_token_file_is_read_as_programs_write_it_and_afresh(connect, home, host, url, saved):
    client = connect(HOST_TOKEN_FILES=f"{host.origin}={home}/token")
    for content, token in ((b"old", "old"), (saved, "ya29.a-b_c")):
        (home / "token").write_bytes(content)
        host.credentials = ("Authorization", f"Bearer {token}")
        head_of(client, url)
    assert [request.status for request in host.requests] == [200, 200]


@pytest.mark.parametrize("saved", [None, "", "Secret\nSecret", '{"token": "Secret', "{}", "Sé"])
def test_no_request_is_sent_while_a_token_file_is_being_renewed(connect, home, host, url, saved):
    if saved is not None:
        (home / "token").write_text(saved)
    with pytest.raises(errors.PassingError, match="HOST_TOKEN_FILES") as caught:
        head_of(connect(HOST_TOKEN_FILES=f"{host.origin}={home}/token"), url)
    assert "Secret" not in str(caught.value)
    assert host.requests == []


def test_an_expired_token_names_its_file(connect, home, host, url):
    host.credentials = ("Authorization", "Bearer new")
    (home / "token").write_text("old")
    with pytest.raises(errors.DeniedError, match=f"Renew {home}/token"):
        head_of(connect(HOST_TOKEN_FILES=f"{host.origin}={home}/token"), url)


@pytest.mark.parametrize("tokens", ["", "{}=Secret"])
def test_for_gerrit_the_advice_is_an_http_password(connect, host, history, tokens):
    host.context_path, host.credentials = "/r/plugins/gitiles", ("Authorization", basic("a:b"))
    with pytest.raises(errors.DeniedError, match=r"HTTP password.*~/\.netrc") as caught:
        head_of(connect(HOST_TOKENS=tokens.format(host.origin)), host.add("project", history))
    assert ("out of GITILES_INGEST_HOST_TOKENS" in str(caught.value)) == bool(tokens)


@pytest.mark.parametrize("setting", ["HOST_TOKENS", "HOST_TOKEN_FILES"])
@pytest.mark.parametrize(
    ("named", "receivers"),
    [
        ("h", {"https://h"}),
        ("H:443", {"https://h"}),
        ("https://h/", {"https://h"}),
        ("http://h", {"http://h"}),
        ("h:80", {"http://h", "https://h:80"}),
        ("h:8443", {"http://h:8443", "https://h:8443"}),
        ("https://h:8443", {"https://h:8443"}),
        ("[::1]", {"https://[::1]"}),
    ],
)
def test_a_token_goes_to_one_port_and_by_default_only_over_https(home, setting, named, receivers):
    """Only makes the headers; it sends nothing."""
    (home / "token").write_text("Secret")
    value = "Secret" if setting == "HOST_TOKENS" else home / "token"
    settings = Settings.from_environment({f"GITILES_INGEST_{setting}": f"{named}={value}"})
    places = ("h", "h:80", "h:443", "h:8443", "sub.h", "[::1]", "[::1]:81")
    urls = {httpx2.URL(f"{scheme}://{place}") for scheme in ("http", "https") for place in places}
    assert {str(url) for url in urls if credentials.headers_for(url, settings)} == receivers


def test_a_refusal_says_when_the_token_was_kept_from_this_port(connect, host, url):
    host.credentials = ("Authorization", "Bearer Secret")
    with pytest.raises(errors.DeniedError, match=f"another port.*Set one for {host.origin} "):
        head_of(connect(HOST_TOKENS="127.0.0.1=Secret"), url)
    assert not secrets_in(host.requests[0])

"""The test Gitiles agrees with the real server's recordings and with Git."""

import base64
import hashlib
import http.client
import lzma
import shutil
import socket
import ssl
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import pytest

from tests.support.gitiles import Generated, Gitiles, GitRepository, faults, iree
from tests.support.gitiles.source import Source
from tests.support.gitiles.walk import Walk
from tests.support.histories import Repo, corrupt_repository, git_facts, odd_repository
from tests.support.shared import SHARED, needs_shared, recordings

ZONES = {"tz-los-angeles": "America/Los_Angeles", "tz-utc": "UTC"}
GZIP = {"Accept-Encoding": "gzip"}
HEAD = "/r/+/HEAD?format=JSON"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def plain(self):
        return gunzip(self.body) if self.headers["Content-Encoding"] else self.body

    @property
    def json(self):
        assert self.status == 200
        return msgspec.json.decode(self.plain.removeprefix(b")]}'\n"))


def gunzip(body):
    stream = zlib.decompressobj(wbits=31)
    plain = stream.decompress(body)
    assert stream.eof and not stream.unused_data, "not exactly one gzip member"
    return plain


def connect(host):
    return closing(http.client.HTTPConnection(urlsplit(host.url).netloc, timeout=30))


def ask(connection, target, headers=None):
    connection.request("GET", target, headers=headers or {})
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read())


def get(host, target, headers=None):
    with connect(host) as connection:
        return ask(connection, target, headers)


def whole_log(host, revision, size=1000):
    target = f"/r/+log/{revision}?format=JSON&name-status=1&n={size}"
    page = get(host, target, GZIP).json
    entries = page["log"]
    while "next" in page:
        page = get(host, f"{target}&s={page['next']}", GZIP).json
        entries += page["log"]
    return entries


def changes_of(entries):
    sides = {"add": "A", "copy": "A", "delete": "D", "modify": "M", "rename": "DA"}
    return {
        (entry["commit"], letter, change["old_path" if letter == "D" else "new_path"])
        for entry in entries
        for change in entry["tree_diff"]
        for letter in sides[change["type"]]
    }


def hash_of_text(host, revision):
    raw = base64.b64decode(get(host, f"/r/+/{revision}?format=TEXT").body)
    return hashlib.sha1(b"commit %d\0%b" % (len(raw), raw)).hexdigest()


@pytest.fixture
def host():
    with Gitiles() as host:
        host.add("r", Generated(20))
        yield host


@pytest.fixture
def repo(host, tmp_path):
    repo = Repo(tmp_path / "r.git")
    host.add("r", GitRepository(repo))
    return repo


def is_left_out(recording):
    """Topological order is all that the recordings hold and the server does not imitate."""
    return "topo-order" in recording["request"]


def differs(recording, reply):
    names = ["X-Gitiles-Error", "Location", *(["Content-Type"] if reply.status == 200 else [])]
    return (
        reply.status != recording["status"]
        or any(reply.headers[name] != recording["headers"].get(name) for name in names)
        or recording["body"] not in (None, reply.plain.decode())
    )


@needs_shared
@pytest.mark.parametrize("headers", [{}, GZIP], ids=["plain", "gzip"])
@pytest.mark.parametrize("prerendered", [False, True], ids=["live", "prerendered"])
def test_answers_equal_the_recordings(recorded_repositories, prerendered, headers):
    compared = {name: r for name, r in recordings().items() if not is_left_out(r)}
    wrong = []
    with Gitiles(clone_base="https://git.example.com") as host:
        for name, path in recorded_repositories.items():
            host.add(name, GitRepository(path))
        for name, recording in compared.items():
            host.time_zone = ZONES.get(name.partition("/")[0])
            assert (recording["server"] == "fixed-time-zone") == bool(host.time_zone)
            if prerendered:
                host.prerender()
            if differs(recording, get(host, recording["request"], headers)):
                wrong.append(name)
    assert wrong == []
    assert (len(compared), len(recordings())) == (446, 447)


def test_what_is_not_imitated_is_refused(host):
    assert get(host, "/r/+log/main?format=JSON&topo-order").status == 501


@needs_shared
def test_iree_is_served_as_it_was_recorded(host):
    source = iree()
    host.add("r", source)
    host.prerender()
    with lzma.open(SHARED / "gitiles/iree/log.jsonl.xz") as lines:
        assert whole_log(host, "main", 10_000) == list(map(msgspec.json.decode, lines))
    assert hash_of_text(host, "HEAD") == source.shas[0]
    source.set_main(source.shas[10])
    assert get(host, f"/r/+/{source.shas[0]}?format=JSON").status == 404
    source.set_main()
    assert len(whole_log(host, f"{source.shas[10]}..main")) == 10


def test_the_odd_repository_is_served_as_git_sees_it(host, tmp_path):
    repo = odd_repository(tmp_path)
    host.add("r", GitRepository(repo))
    facts = git_facts(repo)
    entries = [entry for sha in set(facts.refs.values()) for entry in whole_log(host, sha, 7)]
    assert {e["commit"]: (e["tree"], tuple(e["parents"])) for e in entries} == {
        sha: (commit.tree, commit.parents) for sha, commit in facts.commits.items()
    }
    assert changes_of(entries) == facts.changes
    assert {c["type"] for e in entries for c in e["tree_diff"]} >= {"rename", "copy"}
    assert facts.commits[repo.cases["offset-minus-0930"]].author_offset == -570
    assert repo.cases["mode-only"] in [e["commit"] for e in whole_log(host, "skew-old..skew-new")]


def test_a_loose_tag_is_not_peeled_but_has_a_log(host, repo):
    sha = repo.commit(branch=None)
    tag = repo.tag("v1", sha, "First")
    assert get(host, "/r/+refs/tags?format=JSON").json == {"v1": {"value": tag}}
    assert [entry["commit"] for entry in whole_log(host, tag)] == [sha]


def test_a_corrupt_commit_spoils_only_the_answers_that_hold_it(host, tmp_path):
    repo = corrupt_repository(tmp_path)
    host.add("r", GitRepository(repo))
    bad = repo.cases["corrupt"]
    targets = [f"+/{bad}?", "+log/main?n=5&", "+log/main?n=4&", f"+log/{repo.cases['before']}?"]
    assert [get(host, f"/r/{t}format=JSON").status for t in targets] == [500, 500, 200, 200]
    assert hash_of_text(host, bad) == bad


def test_a_commit_without_its_tree_is_corrupt(host, repo):
    sha = repo.commit(tree="5" * 40)
    assert get(host, HEAD).status == 500
    assert hash_of_text(host, "HEAD") == sha


@pytest.mark.parametrize("packed", [False, True])
def test_pushes_and_deletions_show_at_once(host, repo, packed):
    first, second = repo.commits(2)
    repo.branch("side", second)
    if packed:
        repo.git("gc", "--quiet")
    time.sleep(0.06)  # long enough for the server to trust the refs that it reads next
    assert get(host, HEAD).json["commit"] == second
    for _ in range(20):
        forced = repo.commit(parents=[first])
        assert get(host, HEAD).json["commit"] == forced
    assert get(host, f"/r/+/{second}?format=JSON").status == 200
    repo.delete("side")
    assert get(host, f"/r/+/{second}?format=JSON").status == 404
    assert get(host, f"/r/+log/{second}..main?format=JSON").status == 404


def test_generated_commits_hash_to_their_ids_and_have_their_files(host):
    source = Generated(120, files=5)
    host.add("r", source)
    entries = whole_log(host, "main", 50)
    assert [entry["commit"] for entry in entries] == source.shas
    assert [hash_of_text(host, sha) for sha in source.shas] == source.shas
    shapes = {(len(entry["parents"]), len(entry["tree_diff"])) for entry in entries}
    assert shapes == {(0, 5), (1, 5), (2, 0)}
    assert Generated(120, files=5).shas == source.shas != Generated(120, files=5, seed=1).shas


@pytest.mark.parametrize("count", [1, 49, 50, 51, 52])
def test_main_reaches_every_generated_commit(count):
    source = Generated(count)
    assert source.ancestry([source.tip]) == set(source.shas)


def test_a_range_from_main_visits_main_down_to_the_tips_date(host, repo):
    side = repo.commit(parents=[repo.commit()], branch="side")
    repo.commits(50)
    host.add("r", GitRepository(repo))
    for revision in (f"main..{side}", side):
        get(host, f"/r/+log/{revision}?format=JSON")
    assert [request.visited for request in host.requests] == [52, 2]


def test_generated_pages_equal_those_of_a_real_walk():
    source = Generated(104)
    near_merges = [*source.shas[:8], *source.shas[52:58], source.shas[-1]]
    for walk in (Walk(tip, old) for tip in near_merges for old in [None, *near_merges]):
        for start in [None, *near_merges]:
            walked = Source.page(source, walk, start, 3)
            # Worked out and not walked, its count of visits is only near.
            assert source.page(walk, start, 3)._replace(visited=walked.visited) == walked


@pytest.mark.parametrize("query", ["n=1", "n=16", "n=500", "n=70&name-status=1"])
def test_prerendering_changes_no_byte(host, query):
    source = Generated(200)
    host.add("r", source)
    targets = [f"/r/+log/{sha}?format=JSON&{query}" for sha in source.shas[::25]]
    live = [get(host, target).body for target in targets]
    host.prerender()
    assert [get(host, target).body for target in targets] == live
    assert [gunzip(get(host, target, GZIP).body) for target in targets] == live


def test_only_plain_gzip_is_honoured(host):
    assert get(host, HEAD, {"Accept-Encoding": "br, gzip"}).headers["Content-Encoding"] == "gzip"
    assert get(host, HEAD, {"Accept-Encoding": "gzip;q=1.0"}).headers["Content-Encoding"] is None


def test_indexes_list_a_host_and_a_prefix(host):
    for name in ("os/kernel", "os/apps/mail", "oslo", "a/b"):
        host.add(name, Generated(1))
    host.remove("r")
    assert list(get(host, "/?format=JSON").json) == ["a/b", "os/apps/mail", "os/kernel", "oslo"]
    listing = get(host, "/os/?format=JSON").json
    assert {key: entry["name"] for key, entry in listing.items()} == {
        "apps/mail": "os/apps/mail",
        "kernel": "os/kernel",
    }
    assert get(host, "/a/b/+refs?format=JSON").status == 200


@pytest.mark.parametrize(
    ("context", "private"), [("", "/a"), ("/r/plugins/gitiles", "/r/a/plugins/gitiles")]
)
def test_credentials_need_the_header_and_the_prefix(host, context, private):
    host.context_path, host.credentials = context, ("Cookie", "o=invented")
    cookie = {"cookie": "o=invented"}
    assert get(host, context + HEAD, cookie).status == 401
    assert get(host, private + HEAD, {"Cookie": "o=wrong"}).status == 401
    assert get(host, private + HEAD, cookie).status == 200
    moved = get(host, f"{private}/r/+/main~2?format=JSON", cookie)
    assert moved.headers["Location"].startswith(f"{private}/r/+/")


def test_a_host_can_refuse_old_ids_and_logs(host, repo):
    old, tip = repo.commits(2)
    host.refuse_old_ids = True
    assert get(host, f"/r/+/{old}?format=JSON").status == 404
    assert get(host, f"/r/+log/{old}?format=JSON").status == 404
    assert get(host, f"/r/+log/{tip}?format=JSON&s={old}").json["log"][0]["commit"] == old
    host.refuse_log = True
    assert get(host, "/r/+log/main?format=JSON").status == 403


def test_requests_are_recorded_before_they_are_answered(host):
    with connect(host) as connection:
        page = ask(connection, "/r/%2Blog/main?format=JSON&name-status=1&n=2", {"X-Who": "me"}).json
        ask(connection, "/r/+log/main?format=JSON")
    first, second = host.requests
    assert (first.path, first.query["n"], first.headers["X-WHO"]) == ("/r/+log/main", "2", "me")
    assert list(first.with_files) == [entry["commit"] for entry in page["log"]]
    assert (second.status, second.with_files, second.connection) == (200, (), first.connection)
    assert first.started <= first.ended <= second.started <= second.ended
    assert host.peak_in_flight == 1


def test_slow_requests_overlap(host):
    host.delay, host.delay_per_commit = 0.2, 0.01
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: whole_log(host, "main"), range(4)))
    assert host.peak_in_flight == 4
    assert min(request.ended - request.started for request in host.requests) >= 0.4


def test_a_walk_past_the_time_limit_answers_504(host):
    source = Generated(200)
    host.add("deep", source)
    host.delay_per_commit, host.time_limit = 0.0016, 0.01  # a hundred commits without files
    deep = f"/deep/+log/main?format=JSON&n=5&s={source.shas[150]}"
    assert get(host, deep).status == 200
    host.charges_for_walks = True
    assert get(host, deep).status == 504
    assert get(host, "/deep/+log/main?format=JSON&n=5").status == 200


def test_a_fault_strikes_matching_requests_as_often_as_asked(host):
    host.inject(faults.Status(429, {"Retry-After": "3"}), lambda r: "+log" in r.path, times=2)
    replies = [get(host, target) for target in [HEAD, *["/r/+log?format=JSON"] * 3]]
    assert [reply.status for reply in replies] == [200, 429, 429, 200]
    assert replies[1].headers["Retry-After"] == "3"
    host.inject(faults.Status(503), times=None)
    assert [get(host, HEAD).status for _ in range(3)] == [503] * 3
    host.clear_faults()
    assert get(host, HEAD).status == 200
    host.before = lambda request: faults.Status(409)
    assert get(host, HEAD).status == 409


def test_faults_can_replace_the_answer(host):
    whole = get(host, HEAD).body
    host.inject(faults.Truncated())
    assert get(host, HEAD, GZIP).plain == whole[: len(whole) // 2]
    host.inject(faults.Html())
    assert b"Sign in" in get(host, HEAD).body
    host.inject(faults.Redirect(f"{host.url}/login"))
    assert get(host, HEAD).headers["Location"] == f"{host.url}/login"
    host.inject(faults.Body(zlib.compress(b"[]", wbits=31), gzipped=True))
    assert get(host, HEAD).json == []
    host.inject(faults.Stall(0.05))
    assert get(host, HEAD).body == whole


@pytest.mark.parametrize(
    ("fault", "error"),
    [(faults.CutOff(), http.client.IncompleteRead), (faults.Reset(), ConnectionResetError)],
)
def test_faults_can_break_the_connection(host, fault, error):
    host.inject(fault)
    with pytest.raises(error) as raised:
        get(host, HEAD)
    assert raised.type is error


def test_a_hidden_ref_waits_for_a_listing_that_would_hold_it(host):
    host.inject(faults.HideRef("refs/heads/main"))
    get(host, HEAD)
    get(host, "/r/+refs/tags?format=JSON")
    assert [list(get(host, "/r/+refs/heads?format=JSON").json) for _ in range(2)] == [[], ["main"]]


@pytest.mark.parametrize("in_headers", [False, True])
def test_a_trickle_lasts_until_the_server_stops(in_headers):
    with Gitiles() as host:
        host.inject(faults.Trickle(headers=in_headers, interval=0.01))
        client = socket.create_connection(("127.0.0.1", urlsplit(host.url).port), timeout=5)
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        received = b"".join(client.recv(1000) for _ in range(5))
        assert (b"\r\n\r\n" in received) != in_headers
        assert host.requests[0].ended is None
    client.close()
    assert host.requests[0].ended is not None


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_host_can_speak_tls(tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    with Gitiles(tls=server) as host:
        address = host.url.removeprefix("https://")
        with closing(http.client.HTTPSConnection(address, context=trust)) as connection:
            assert ask(connection, "/?format=JSON").json == {}

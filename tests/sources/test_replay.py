"""The real server's recorded answers, sent over HTTP to the client and on to the parser."""

import base64
import gzip
import json
import re
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.support.gitiles import faults
from tests.support.shared import needs_shared, recordings
from worker import errors, formats, limits
from worker.sources.gitiles.api import GitilesRemote

pytestmark = needs_shared

ERROR_PAGE = b"<!DOCTYPE html><html><body>Error</body></html>"


def meaning_of(target: str) -> tuple:
    parts = urlsplit(target)
    return unquote(parts.path), frozenset(parse_qsl(parts.query))


def as_fault(recording) -> faults.Status:
    body = ERROR_PAGE if recording["body"] is None else recording["body"].encode()
    headers = recording["headers"] | {"Content-Encoding": "gzip"}
    headers.pop("Content-Length", None)
    return faults.Status(recording["status"], headers, gzip.compress(body, 1))


def document(recording):
    return json.loads(recording["body"].removeprefix(")]}'"))


def named(pattern: str) -> list[dict]:
    found = [r for name, r in recordings().items() if re.match(pattern, name)]
    assert found
    return found


@pytest.fixture
def client(connect, host):
    """Of a host that answers only what was recorded, so a URL of our own invention fails."""
    known = {meaning_of(r["request"]): r for r in named("(?!tz-)")}

    def answer(request):
        recording = known.get(meaning_of(request.target))
        return as_fault(recording) if recording else faults.Status(418)

    host.before = answer
    return connect()


def ask(client, host, recording):
    """Through the method of GitilesRemote that should make this request; None if there is none."""
    path, query = meaning_of(recording["request"])
    query = dict(query)
    repository, _, view = path.partition("/+")
    remote, format_ = (
        GitilesRemote(client, host.url + repository.rstrip("/")),
        query.pop("format", None),
    )
    if format_ == "TEXT" and not query and (match := re.fullmatch(r"/(\w{40})\^!/", view)):
        return remote.patch(match[1])
    if view.startswith("/") and not query and format_ in ("JSON", "TEXT"):
        return (remote.commit if format_ == "JSON" else remote.raw_commit)(view[1:])
    if format_ == "JSON" and view.startswith("refs") and not query:
        return remote.refs(view)
    if format_ == "JSON" and not view and path.endswith("/") and not query:
        return remote.index()
    files = query.get("name-status") == "1"
    plain = query.keys() - {"s"} == ({"n", "name-status"} if files else {"n"})
    plain = plain and query["n"].isdecimal()
    if format_ == "JSON" and view.startswith("log/") and plain:
        base, _, tip = view.removeprefix("log/").rpartition("..")
        return remote.log(tip, int(query["n"]), base=base, start=query.get("s"), files=files)
    return None


def test_every_answer_arrives_whole_or_as_the_error_that_it_stands_for(connect, host):
    client = connect()
    expected = {400: errors.PermanentError, 404: errors.NotFoundError, 500: errors.HostError}
    for recording in recordings().values():
        if recording["status"] == 302:
            continue
        host.inject(as_fault(recording))
        try:
            body = client.get(host.url, recording["request"], limit=limits.MIB * 9, wait=False)
        except errors.IngestError as error:
            assert type(error) is expected[recording["status"]], recording["name"]
            if recording["status"] == 404:
                assert error.reason == recording["headers"]["X-Gitiles-Error"]
        else:
            assert (recording["status"], body.read().decode()) == (200, recording["body"])


def test_commits_are_asked_for_and_read_as_recorded(client, host):
    for recording in named("(poison/)?commit-json/"):
        if recording["status"] == 200:
            commit, shown = formats.commit(ask(client, host, recording).read()), document(recording)
            assert (commit.sha, commit.parents) == (shown["commit"], shown["parents"])
            assert commit.message == shown["message"].replace("\0", "\ufffd")
            assert len(commit.files or []) == len(shown["tree_diff"])
    for recording in named("(poison/)?commit-text/"):
        assert formats.raw_commit(ask(client, host, recording).read()).sha in recording["request"]


def test_pages_are_asked_for_and_read_as_recorded(client, host):
    pages = 0
    for recording in named("log/|range/|poison/log-"):
        if recording["status"] == 200 and (body := ask(client, host, recording)):
            walk, shown = formats.walk(body.read()), document(recording)
            assert [node.sha for node in walk.nodes] == [entry["commit"] for entry in shown["log"]]
            assert walk.next == shown.get("next")
            pages += 1
    assert pages > 30


def test_refs_the_index_and_patches_are_asked_for_and_read_as_recorded(client, host):
    everything = document(recordings()["refs/all"])
    heads = formats.refs(
        GitilesRemote(client, f"{host.url}/awkward").refs("refs/heads").read(), "refs/heads"
    )
    assert heads == {n: ref["value"] for n, ref in everything.items() if "refs/heads/" in n}
    index = formats.index(GitilesRemote(client, host.url).index().read())
    assert sorted(index) == sorted(document(recordings()["host-index/json"]))
    recording = recordings()["patch/root"]
    files = base64.b64decode(recording["body"]).count(b"diff --git ")
    assert len(formats.patch(ask(client, host, recording).read())) == files > 0


def test_recorded_redirects_lead_to_the_commit_that_they_name(client, host):
    for recording in named("revision-json/(caret|tilde|second-parent)$"):
        commit = formats.commit(ask(client, host, recording).read())
        assert commit.sha in recording["headers"]["Location"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unknown-repo/commit", "no such repository"),
        ("unknown-repo/index", "no such repository"),
        ("revision-json/unknown-sha", "the repository has no such revision"),
        ("revision-json/blob-tag", "not a commit"),
    ],
)
def test_a_404_names_its_cause(client, host, name, words):
    with pytest.raises(errors.NotFoundError, match=words):
        ask(client, host, recordings()[name])

import pytest

from worker.errors import TargetError
from worker.targets import (
    authenticated_url,
    canonical_repository,
    child_repository,
    host_of,
    index_prefix,
    is_full_id,
    project_name,
)

HOST = "https://git.example.org"
GERRIT = f"{HOST}/r/plugins/gitiles"


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("HTTPS://GIT.example.org:443/a/Tools.git/", f"{HOST}/Tools"),
        (f"{HOST}/tools/+/main", f"{HOST}/tools"),
        (f"{HOST}/a", f"{HOST}/a"),
        (f"{HOST}/r/a/plugins/gitiles/a/core", f"{GERRIT}/a/core"),
        (f"{HOST}/libstdc%2B%2B", f"{HOST}/libstdc++"),
        (f"{HOST}/café%20au", f"{HOST}/caf%C3%A9%20au"),
        ("https://bücher.example/x", "https://xn--bcher-kva.example/x"),
        ("http://git.example.org:80/x", "http://git.example.org/x"),
        ("http://git.example.org:443/x", "http://git.example.org:443/x"),
        ("http://[0:0:0:0:0:0:0:1]:8080/x", "http://[::1]:8080/x"),
        ("[::1]:8080/x", "http://[::1]:8080/x"),
        ("localhost:8080/x", "http://localhost:8080/x"),
        ("127.0.0.1:8080/x", "http://127.0.0.1:8080/x"),
    ],
)
def test_a_repository_has_one_name(text: str, url: str) -> None:
    assert canonical_repository(text) == url
    assert canonical_repository(url) == url


def test_a_host_keeps_only_a_port_that_is_not_the_default() -> None:
    assert host_of("https://Git.example.org:443/x") == "git.example.org"
    assert host_of("https://git.example.org:8443/x") == "git.example.org:8443"
    assert host_of("http://[::1]:8080/x") == "[::1]:8080"


def test_a_project_is_named_as_gerrit_names_it() -> None:
    assert project_name(f"{HOST}/tools/caf%C3%A9") == "tools/café"
    assert project_name(f"{GERRIT}/wiki/core") == "wiki/core"


@pytest.mark.parametrize(
    ("url", "authenticated"),
    [
        (HOST, f"{HOST}/a"),
        (f"{HOST}/tools", f"{HOST}/a/tools"),
        (f"{GERRIT}/core", f"{HOST}/r/a/plugins/gitiles/core"),
        (f"{HOST}/x/+/main/plugins/gitiles?n=1", f"{HOST}/a/x/+/main/plugins/gitiles?n=1"),
    ],
)
def test_credentials_are_asked_for_before_the_repository(url: str, authenticated: str) -> None:
    assert authenticated_url(url) == authenticated


def test_an_index_entry_is_below_its_index() -> None:
    assert child_repository(f"{HOST}/tools/", "x/y z#1.git") == f"{HOST}/tools/x/y%20z%231"
    assert child_repository(HOST, "%2e%2e") == f"{HOST}/%252e%252e"


@pytest.mark.parametrize("name", ["", "..", "x/../..", "/x", "x/+log", "x\\y", "x\n", ".git"])
def test_an_index_entry_cannot_escape(name: str) -> None:
    with pytest.raises(TargetError):
        child_repository(HOST, name)


def test_a_full_id_is_forty_lower_case_digits() -> None:
    assert is_full_id("a1" * 20)
    assert not any(map(is_full_id, ["a1" * 19, "a1" * 20 + "\n", "A1" * 20, "g1" * 20]))


def test_a_repository_may_have_the_name_of_gerrits_plugin():
    url = f"{HOST}/plugins/gitiles"
    assert canonical_repository(f"{HOST}/a/plugins/gitiles.git/+/main") == url
    assert (project_name(url), index_prefix(url)) == ("plugins/gitiles", "")

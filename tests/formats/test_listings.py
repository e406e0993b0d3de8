import pytest

from tests.formats.samples import A, B, body, entry
from worker import formats
from worker.errors import WrongDocumentError


@pytest.mark.parametrize(
    ("prefix", "key", "name"),
    [
        ("refs/heads", "main", "refs/heads/main"),
        ("refs/heads/", "release/1", "refs/heads/release/1"),
        ("refs/heads/main", "refs/heads/main", "refs/heads/main"),
        ("refs/heads", "refs/heads/main", "refs/heads/refs/heads/main"),
        ("refs/heads", "refs/heads", "refs/heads/refs/heads"),
        ("refs/heads", "log", "refs/heads/log"),
        ("refs", "HEAD", "HEAD"),
        ("", "refs/tags/v1", "refs/tags/v1"),
    ],
)
def test_ref_names_become_full(prefix, key, name):
    assert formats.refs(body({key: {"value": A}}), prefix) == {name: A}


def test_a_tag_is_peeled_where_the_host_peeled_it():
    listing = {"v1": {"value": A, "peeled": B.upper()}}
    assert formats.refs(body(listing), "refs/tags") == {"refs/tags/v1": B}


def test_a_symbolic_ref_takes_its_target_if_that_is_listed():
    listing = {
        "master": {"target": "refs/heads/main"},
        "main": {"value": A},
        "lost": {"target": "refs/heads/gone"},
        "loop": {"target": "refs/heads/loop"},
    }
    assert list(formats.refs(body(listing), "refs/heads").values()) == [A, A, None, None]


def test_empty_listings():
    assert formats.refs(body({}), "refs/heads") == {}
    assert formats.index(body({})) == {}


@pytest.mark.parametrize(
    "document", [entry(), {"r": {"name": "r"}}, {"a": {"value": "x"}}, {"a": {"value": A}, "b": 1}]
)
def test_other_json_is_not_taken_for_refs(document):
    with pytest.raises(WrongDocumentError):
        formats.refs(body(document), "refs/heads")


def test_an_index_gives_its_keys():
    names = ["name", "clone_url", "tools/build"]
    assert list(formats.index(body({name: {"name": f"prefix/{name}"} for name in names}))) == names


def test_a_repository_is_no_index():
    with pytest.raises(WrongDocumentError, match="drop --all-repos"):
        formats.index(body({"name": "r", "clone_url": "https://example.com/r"}))


def test_refs_are_no_index():
    with pytest.raises(WrongDocumentError, match="refs"):
        formats.index(body({"main": {"value": A}}))

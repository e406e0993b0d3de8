"""A dependency's URL is followed only to hosts that the operator has named."""

import pytest

from worker.errors import TargetError, UsageError
from worker.settings import Settings
from worker.targets.following import followed

PARENT = "https://git.example.org/team/top"
SETTINGS = Settings.from_environment(
    {
        "GITILES_INGEST_ALLOWED_HOSTS": "allowed.example:8443",
        "GITILES_INGEST_MIRRORS": "https://github.com/=https://mirror.example/gh/, "
        "https://github.com/a/b=https://mirror.example/b,https://open=https://mirror.example",
    }
)
WATCHED = ["https://watched.example/x"]


@pytest.mark.parametrize(
    ("parent", "url", "asked"),
    [
        (PARENT, "https://GIT.example.org:443/x.git/", "https://git.example.org/x"),
        (PARENT, "http://git.example.org/x", "https://git.example.org/x"),
        (PARENT, "ssh://git.example.org:29418/x", "https://git.example.org/x"),
        (PARENT, "https://watched.example/y", "https://watched.example/y"),
        (PARENT, "https://allowed.example:8443/y", "https://allowed.example:8443/y"),
        (PARENT, "http://allowed.example:8443/y", "https://allowed.example:8443/y"),
        ("http://box/top", "http://allowed.example:8443/y", "http://allowed.example:8443/y"),
        (PARENT, "https://mirror.example/y", "https://mirror.example/y"),
        (PARENT, "git@github.com:c/d.git", "https://mirror.example/gh/c/d"),
        (PARENT, "https://github.com/a/b.git", "https://mirror.example/b"),
        (
            "https://a.googlesource.com/x",
            "https://b.googlesource.com/a/y.git",
            "https://b.googlesource.com/y",
        ),
        (
            "https://git.example.org/r/plugins/gitiles/top",
            "https://git.example.org/r/a/x",
            "https://git.example.org/r/plugins/gitiles/x",
        ),
        (
            "https://git.example.org/r/plugins/gitiles/top",
            "ssh://git.example.org:29418/x",
            "https://git.example.org/r/plugins/gitiles/x",
        ),
    ],
)
def test_a_url_is_followed_to_a_known_host(parent, url, asked):
    assert followed(url, parent, SETTINGS, WATCHED) == asked


@pytest.mark.parametrize(
    ("parent", "url"),
    [
        (PARENT, "https://other.example/x"),
        (PARENT, "https://git.example.org:8080/x"),
        (PARENT, "https://git.example.org.other.example/x"),
        (PARENT, "https://git.example.org@other.example/x"),
        (PARENT, "https://allowed.example/x"),
        (PARENT, "https://open.other.example/x"),
        (PARENT, "https://github.com/../x"),
        (PARENT, "file:///srv/x"),
        (PARENT, "https://b.googlesource.com/y"),
        ("https://a.googlesource.com/x", "https://notgooglesource.com/y"),
        ("https://a.googlesource.com/x", "https://b.googlesource.com:8080/y"),
    ],
)
def test_any_other_url_is_refused(parent, url):
    with pytest.raises(TargetError):
        followed(url, parent, SETTINGS, WATCHED)


def test_a_refusal_names_the_setting_that_mends_it():
    url = "https://github.com/KhronosGroup/glslang"
    with pytest.raises(TargetError, match=r"add github\.com to GITILES_INGEST_ALLOWED_HOSTS"):
        followed(url, PARENT, Settings.from_environment({}), [])
    allowed = Settings.from_environment({"GITILES_INGEST_ALLOWED_HOSTS": "github.com"})
    assert followed(f"{url}.git", PARENT, allowed, []) == url


@pytest.mark.parametrize("value", ["https://a/", "=https://a/", "a=b", "a=https://me:secret@b/"])
def test_a_malformed_mirror_is_refused_and_not_repeated(value):
    with pytest.raises(UsageError, match="FROM=TO") as refusal:
        Settings.from_environment({"GITILES_INGEST_MIRRORS": value})
    assert "secret" not in str(refusal.value)

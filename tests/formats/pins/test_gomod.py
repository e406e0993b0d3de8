"""go.mod, as Go reads it."""

import pytest

from tests.formats.pins.test_sources import pins_of, plainly

GO_MOD = """module example.org/top // a comment

go 1.22

require golang.org/x/mod v0.17.0
require (
\t// why
\t"golang.org/x/tools/gopls" v0.15.2
\tgolang.org/x/net v0.0.0-20240101120000-0123456789ab // indirect
\tgithub.com/a/major/v3 v3.1.0
\tgithub.com/a/nested/sub/v2 v2.0.1-rc.1.0.20240101120000-abcdefabcdef
\tgithub.com/a/old v4.0.0+incompatible
\tgit.example.org/team/lib.git/part v1.0.0
\tgithub.com/a/forked v1.0.0
\tgithub.com/a/spared v1.0.0
\tgithub.com/a/local v1.0.0
)
exclude golang.org/x/mod v0.16.0
replace github.com/a/forked => github.com/b/fork v1.1.0
replace (
\tgithub.com/a/spared v0.9.0 => github.com/b/fork v1.1.0
\tgithub.com/a/local => ../local
)
"""


@pytest.mark.parametrize("saved", [GO_MOD, GO_MOD.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_each_requirement_is_a_tag_or_a_commit_of_its_repository(saved):
    go, hub = "https://go.googlesource.com", "https://github.com"
    assert plainly(pins_of({"go.mod": saved})) == {
        "golang.org/x/mod": (f"{go}/mod", "refs/tags/v0.17.0"),
        "golang.org/x/tools/gopls": (f"{go}/tools", "refs/tags/gopls/v0.15.2"),
        "golang.org/x/net": (f"{go}/net", "0123456789ab"),
        "github.com/a/major/v3": (f"{hub}/a/major", "refs/tags/v3.1.0"),
        "github.com/a/nested/sub/v2": (f"{hub}/a/nested", "abcdefabcdef"),
        "github.com/a/old": (f"{hub}/a/old", "refs/tags/v4.0.0"),
        "git.example.org/team/lib.git/part": (
            "https://git.example.org/team/lib",
            "refs/tags/part/v1.0.0",
        ),
        "github.com/a/forked": (f"{hub}/b/fork", "refs/tags/v1.1.0"),
        "github.com/a/spared": (f"{hub}/a/spared", "refs/tags/v1.0.0"),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("module a\nrequire b\n", "malformed require at line 2"),
        ("require (\nb v1.0.0\n", "not closed"),
        ("<<<<<<< HEAD\nrequire b v1.0.0\n", "conflict at line 1"),
    ],
)
def test_a_broken_file_is_a_problem(text, cause):
    assert cause in pins_of({"go.mod": text}).problems["go.mod"]

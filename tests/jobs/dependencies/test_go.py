"""A range of a Go module opens the modules that it requires."""

import json


def test_tags_and_pseudo_versions_open_and_an_unknown_host_is_not_asked(cluster, host, project):
    top, lib = project("top"), project("lib")
    shas = lib.commits(3)
    lib.repo.tag("v1.0.0", shas[0], "Release")
    text = "require (\ngolang.org/x/lib %s\nvanity.invalid/moved %s\nvanity.invalid/same v1.0.0\n)"
    old, new = (
        top.repo.commit("Update", {"go.mod": text % (version, version)})
        for version in ("v1.0.0", f"v1.0.1-0.20240101120000-{shas[2][:12]}")
    )
    cluster.set(MIRRORS=f"https://go.googlesource.com/={host.url}/")
    answer = json.loads(cluster.run("log", top.span(old, new), "--deps", "--json", status=1).stdout)
    assert [(e["dependency"], e["sha"], e["rolled_by"]) for e in answer["entries"][1:]] == [
        ("golang.org/x/lib", shas[2], new),
        ("golang.org/x/lib", shas[1], new),
        ("vanity.invalid/moved", None, None),
    ]
    assert "names no known host" in answer["entries"][-1]["problem"]
